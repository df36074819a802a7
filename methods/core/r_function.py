"""Makes a method of an R function: ID.R defines `impute`, and ID.toml beside it describes it."""

import importlib.util
import tomllib
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from scimc.costs import Cost, Shape
from scimc.data.units import COUNTS, LOG_NORMALISED, NORMALISED
from scimc.errors import Refusal
from scimc.methods.core.record import Context, Data, Family, Imputed, Input, Method, MethodParameters

UNITS = {"counts": COUNTS, "normalised": NORMALISED, "log-normalised": LOG_NORMALISED}
UnitsName = Literal["counts", "normalised", "log-normalised"]


class _Parameter(BaseModel):
    model_config = ConfigDict(extra="forbid")

    default: bool | int | float | str
    description: str
    minimum: float | None = None
    maximum: float | None = None
    choices: list[str] = []

    def as_field(self) -> tuple[Any, Any]:
        # Never free text: it comes from strangers, and the function might evaluate it or open it as a file.
        kind: Any = Literal[(self.default, *self.choices)] if isinstance(self.default, str) else type(self.default)
        if kind is int and any(bound % 1 for bound in (self.minimum, self.maximum) if bound):
            kind = float
        return kind, Field(self.default, ge=self.minimum, le=self.maximum, description=self.description)


class _Description(BaseModel):
    model_config = ConfigDict(extra="forbid")

    label: str
    summary: str
    citation: str
    family: Family = Family.STATISTICAL
    takes: UnitsName = "counts"
    returns: UnitsName = "counts"
    needs: frozenset[Literal["clusters", "bulk"]] = frozenset()
    keeps_observed: bool = False
    seconds_per_million_values: float = 10
    copies_in_memory: float = 6
    parameters: dict[str, _Parameter] = {}

    def cost(self, shape: Shape, parameters: MethodParameters) -> Cost:
        return Cost(
            1 + self.seconds_per_million_values * shape.entries / 1e6, 8 * self.copies_in_memory * shape.entries
        )


def r_methods_in(folder: Path) -> list[Method]:
    if not folder.is_dir():
        raise Refusal(f"There is no folder {folder} of R methods.")
    return [_method(path) for path in sorted(folder.absolute().glob("*.toml"))]


def _method(path: Path) -> Method:
    try:
        described = _Description(**tomllib.loads(path.read_text(encoding="utf-8")))
    except (tomllib.TOMLDecodeError, ValidationError) as error:
        raise Refusal(f"{path} does not describe a method: {error}") from None
    fields: dict[str, Any] = {name: parameter.as_field() for name, parameter in described.parameters.items()}
    return Method(
        id=path.stem,
        label=described.label,
        family=described.family,
        summary=described.summary,
        citation=described.citation,
        run=partial(_call, path.with_suffix(".R")),
        cost=described.cost,
        parameters=create_model("Parameters", __base__=MethodParameters, **fields),
        takes=UNITS[described.takes],
        returns=UNITS[described.returns],
        needs=frozenset(map(Input, described.needs)),
        keeps_observed=described.keeps_observed,
        caveat="in R",
    )


def _call(script: Path, data: Data, parameters: MethodParameters, context: Context) -> Imputed:
    if importlib.util.find_spec("rpy2") is None:
        raise Refusal('This method needs R and rpy2 on the worker: install scIMC with its extra, as ".[r]".')
    from rpy2 import robjects
    from rpy2.rinterface_lib.embedded import RRuntimeError

    n_cells, n_genes = data.matrix.shape
    # R's genes-by-cells matrix has the same layout in memory as our cells-by-genes one.
    values = robjects.FloatVector.from_memoryview(data.matrix.astype(np.float64).toarray().ravel().data)
    names = [robjects.StrVector(data.genes), robjects.StrVector([f"cell{number}" for number in range(1, n_cells + 1)])]
    matrix = robjects.r["matrix"](values, nrow=n_genes, dimnames=robjects.r["list"](*names))
    arguments = parameters.model_dump()
    if data.n_groups is not None:
        arguments["clusters"] = data.n_groups
    if data.bulk is not None:
        arguments["bulk"] = robjects.FloatVector(data.bulk)
    context.progress(0.05)
    try:
        robjects.r["set.seed"](context.seed())
        scope = robjects.r["new.env"]()
        robjects.r["source"](str(script), local=scope)
        result = robjects.r["as.matrix"](scope["impute"](matrix, **arguments))
    except RRuntimeError as error:
        raise Refusal(f"R stopped: {' '.join(str(error).replace(str(script.parent), '').split())}") from None
    if tuple(result.dim) != (n_genes, n_cells):
        raise Refusal(f"The R function returned {tuple(result.dim)} values for {n_genes} genes by {n_cells} cells.")
    return Imputed(np.array(robjects.r["as.double"](result), np.float32).reshape(n_cells, n_genes))
