"""What a method declares and what it is handed. The form, API, command line, manual and contract tests read this."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from scimc.arrays import Array, Progress, Sparse, within
from scimc.costs import Cost, Shape
from scimc.data.blocks import BlockMatrix
from scimc.data.units import COUNTS, Units
from scimc.methods.core.stream import Stream

_BOOLEAN = TypeAdapter(bool)


class Family(StrEnum):
    BASELINE = "No imputation"
    SMOOTHING = "Smoothing over similar cells or genes"
    STATISTICAL = "Statistical models"
    LOW_RANK = "Low-rank matrices"
    NEURAL = "Neural networks"


class Input(StrEnum):
    """What a method may be given beside the matrix. Never labels, times, protein or the truth."""

    N_GROUPS = "clusters"
    BULK = "bulk"
    NETWORK = "network"
    METHYLATION = "methylation"
    SAMPLE = "sample"
    CONDITION = "condition"
    BATCH = "batch"


DESIGN = frozenset({Input.SAMPLE, Input.CONDITION, Input.BATCH})  # their values name the study's column roles


class MethodParameters(BaseModel):
    """The only home of a method's defaults. Fields are numbers, booleans or `Literal`s; `None` means automatic."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True)
class Original:
    """Annotates a parameter whose default differs from its authors': `Annotated[int, Original(500)] = Field(30)`."""

    value: int | float | None


class ScheduledParameters(MethodParameters):
    """Of a method whose default training is cheaper than its authors'."""

    shortened: bool = Field(True, description="Off trains this method as its authors do, whatever the job's schedule.")

    @classmethod
    def authors_values(cls) -> dict[str, int | float | None]:
        marks = ((name, mark) for name, info in cls.model_fields.items() for mark in info.metadata)
        return {name: mark.value for name, mark in marks if isinstance(mark, Original)}

    @model_validator(mode="before")
    @classmethod
    def _default_to_authors_values(cls, given: dict[str, Any]) -> dict[str, Any]:
        with suppress(ValidationError):  # the field itself refuses what is no boolean
            if not _BOOLEAN.validate_python(given.get("shortened", True)):
                return cls.authors_values() | given
        return given

    def as_shortened(self) -> Self:
        return type(self)(**self.model_dump(exclude={"shortened", *self.authors_values()}))


@dataclass(frozen=True)
class Training:
    """How the default training departs from the authors', which `ScheduledParameters(shortened=False)` gives."""

    departure: str  # in sentences, with the figures
    # In any unit, such as cells seen, and under either schedule. Where training stops by itself, what is usual.
    work: Callable[[Shape, Any], float]
    # The least share at which `benchmarks.training` found it to predict as well. With less it is labelled.
    tested_share: float = 1

    def share(self, shape: Shape, parameters: Any) -> float:
        """Of the work that the authors' defaults do on data of this shape."""
        return self.work(shape, parameters) / self.work(shape, type(parameters)(shortened=False))


@dataclass(frozen=True)
class Data:
    """Read-only. Cells come in an order that depends on their counts alone, and no gene or cell is all zero."""

    matrix: Sparse  # cells by genes, float32, in the units that the method `takes`
    totals: Array  # each cell's total count
    genes: list[str]
    n_groups: int | None = None
    bulk: Array | None = None  # each gene's expected count in a cell of mean depth; the cells' mean where bulk lacks it
    in_bulk: Array | None = None  # whether the bulk has each gene
    network: Sparse | None = None
    methylation: Array | None = None
    # Each cell's level of a column, numbered from 0 as the levels first occur. Cells without a value share a level.
    sample: Array | None = None
    condition: Array | None = None
    batch: Array | None = None


@dataclass(frozen=True)
class Context:
    rng: np.random.Generator
    device: str  # "cpu" or "cuda"
    progress: Progress

    def seed(self) -> int:
        """A seed for a library that has a generator of its own."""
        return int(self.rng.integers(2**31 - 1))

    def part(self, start: float, stop: float) -> "Context":
        """The context of a stage that takes progress from `start` to `stop`."""
        return Context(self.rng, self.device, within(self.progress, start, stop))


@dataclass(frozen=True)
class Imputed:
    values: Array | Sparse | BlockMatrix  # in the units that the method `returns`
    genes: Array | None = None  # ascending indices of the genes in `values`, if not all; the rest pass through
    chosen: Mapping[str, int | float | str] = field(default_factory=dict)  # decided on the way, such as {"rank": 3}
    notes: tuple[str, ...] = ()  # sentences for the user


@dataclass(frozen=True, kw_only=True)
class Method:
    id: str
    label: str
    family: Family
    summary: str  # the idea, in one sentence for a biologist
    citation: str
    # Raises NotApplicable for data that it cannot handle.
    run: Callable[[Data, Any, Context], Imputed] | Callable[[Stream, Any, Context], Imputed]
    cost: Callable[[Shape, Any], Cost]  # of its own work; `estimate.py` adds what every method costs
    parameters: type[MethodParameters] = MethodParameters
    takes: Units = COUNTS
    returns: Units = COUNTS
    needs: frozenset[Input] = frozenset()  # it cannot run without these
    uses: frozenset[Input] = frozenset()  # it is given these where there are any
    keeps_observed: bool = False  # only zeros change
    stochastic: bool = True  # the seed matters
    streams: bool = False  # it is given a `Stream` in place of `Data`, so the counts need not fit the memory
    gpu: bool = False  # it honours `Context.device`
    max_cells: int | None = None  # for a method whose definition does not scale
    departures: tuple[str, ...] = ()  # from the original, as sentences; these hold under either schedule
    training: Training | None = None  # goes with `ScheduledParameters`
    caveat: str | None = None  # a few words that go wherever the label does, such as "rebuilt from the paper"
    version: int = 1

    @property
    def is_baseline(self) -> bool:
        """Its result is the counts themselves: nothing is run, and nothing need be stored."""
        return self.family is Family.BASELINE

    def training_share(self, shape: Shape, parameters: Mapping[str, Any]) -> float | None:
        """None where these parameters ask for the authors' training, or the method has no other."""
        given = self.parameters(**parameters)
        if self.training and isinstance(given, ScheduledParameters) and given.shortened:
            return self.training.share(shape, given)
        return None

    def is_shortened(self, shape: Shape, parameters: Mapping[str, Any]) -> bool:
        """Whether it trains less on such data than is known to be enough."""
        share = self.training_share(shape, parameters)
        return bool(self.training and share is not None and share < self.training.tested_share)

    def ranked_label(self, shape: Shape, parameters: Mapping[str, Any]) -> str:
        return titled(self.label, "shortened" if self.is_shortened(shape, parameters) else None)


def titled(label: str, caveat: str | None) -> str:
    if not caveat:
        return label
    return f"{label[:-1]}, {caveat})" if label.endswith(")") else f"{label} ({caveat})"
