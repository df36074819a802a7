"""One method, from Python."""

from typing import Any

import numpy as np
import pandas as pd

from scimc.arrays import Array, Progress
from scimc.calls.layers import Layer, add_layer, check_can_add, check_key
from scimc.calls.request import is_anndata, request_for
from scimc.calls.session import Bar, check_device, comparison_of, dataset_of, remarks_on, tell
from scimc.comparison.costs import schedule_notice
from scimc.comparison.imputation import Workspace
from scimc.comparison.options import JobOptions
from scimc.comparison.plan import only_method
from scimc.data.blocks import BlockMatrix
from scimc.data.dataset import Dataset
from scimc.data.roles import FILE_ROLES
from scimc.errors import Refusal
from scimc.export.objects import as_anndata, genes_of_layers, restored_array
from scimc.jobs.machine import free_memory
from scimc.methods.core.choice import presets
from scimc.methods.core.registry import all_methods, get_method, split_settings
from scimc.quantities import size_in_words
from scimc.reading.objects import value_columns


def impute(
    data: Any,
    method: str = "zinb-factor",
    *,
    layer: str | None = None,
    key_added: str | None = None,
    sample: str | None = None,
    condition: str | None = None,
    batch: str | None = None,
    seed: int = 0,
    device: str = "cpu",
    progress: bool = True,
    **parameters: Any,
) -> Any:
    """Impute counts with one method.

    Nothing here says whether that is a good idea: `compare` does.

    Parameters
    ----------
    data
        An AnnData (sparse, dense, backed or a view), a DataFrame, an array of cells by genes, or a path.
    method
        An id from `list_methods`.
    layer
        The layer that holds the counts, ``"X"`` or ``"raw"``. By default they are looked for.
    key_added
        The name of the new layer; by default the method's id. Only with it is a layer of yours replaced.
    sample, condition, batch
        Columns of ``obs``, which some methods use. By default they are recognised by their titles; ``"none"``
        switches one off.
    seed
        The same seed gives the same result.
    device
        ``"cpu"`` or ``"cuda"``.
    progress
        Whether to show a progress bar, and notes on what was read.
    **parameters
        The method's own, such as ``t=2`` for MAGIC, and any further option of ``scimc impute``, such as
        ``clusters``, ``bulk`` or ``per_sample``. ``schedule="original"`` trains it as long as its authors do.

    Returns
    -------
    None for an AnnData, which gains ``layers[key_added]`` and its provenance in ``uns["scimc"][key_added]``.
    Otherwise the result: a DataFrame or an array like `data`, or for a path an AnnData with that layer.
    Values are on the scale of the input. With ``genes``, a list, only those genes are computed and returned, and
    an AnnData gains them as the table ``obsm[key_added]``.

    Raises
    ------
    Refusal
        If the data or an option cannot be used. The message names the cause.

    Examples
    --------
    >>> scimc.impute(adata, "magic", t=2)
    >>> adata.layers["magic"]
    """
    record = get_method(str(method).lower())
    key, is_own = key_added or record.id, is_anndata(data)
    check_key(key)
    if is_own:
        check_can_add(data, key, replace=bool(key_added), is_partial=parameters.get("genes") is not None)
    check_device(device)
    known = {*JobOptions.model_fields, *(role.name for role in FILE_ROLES)}
    known -= {*record.parameters.model_fields, "methods", "set", "no_verdict", "verdict_only", "results", "analyses"}
    options = {name: parameters.pop(name) for name in known & parameters.keys()}
    design = {"layer": layer, "sample": sample, "condition": condition, "batch": batch, "seed": seed}
    request = request_for(
        data,
        options
        | design
        | {"methods": [record.id], "set": {split_settings(record.id)[0]: parameters}, "no_verdict": True},
    )

    method_id = only_method(request.spec)

    with dataset_of(request) as dataset:
        if dataset.summary.layer == key and dataset.original.anndata_part not in ("X", "raw"):
            raise Refusal(f"The result would replace the counts in the layer {key!r}. Choose another key_added.")
        if is_own and dataset.summary.orientation == "genes-by-cells":
            raise Refusal("This AnnData has its genes in obs and its cells in var. Give its transpose, adata.T.")
        tell([*remarks_on(dataset.summary), *schedule_notice(request.spec, dataset.summary)], shown=progress)
        work, chosen, restored = comparison_of(request, dataset), dataset.original.chosen_genes, list[Array]()
        _check_result_fits(work.written)
        genes = genes_of_layers(dataset.original, data) if is_own and not chosen else None

        def keep(matrix: BlockMatrix, _: Progress) -> BlockMatrix:
            """Straight into the user's layout, so that the result is in memory only once."""
            restored.append(restored_array(work.written, matrix, genes))
            return matrix

        with Bar(record.label, shown=progress) as bar:
            findings = work.impute_alone(method_id, Workspace(keep, device, bar.move_to))
            if not restored:  # the baseline has nothing to keep
                keep(work.result(method_id), bar.move_to)
            bar.move_to(1)
        if isinstance(data, pd.DataFrame):
            return _like_frame(_with_genes(data, dataset), restored[0], dataset)
        if hasattr(data, "shape") and not is_own:
            return restored[0] if dataset.summary.orientation == "cells-by-genes" else restored[0].T
        adata = data if is_own else as_anndata(work.written)
        var = pd.DataFrame(index=work.written.original.genes.as_given) if is_own and chosen else adata.var[[]]
        add_layer(adata, key, Layer(restored[0], adata.obs_names, var, findings.provenance(method_id)))
        return None if is_own else adata


def _check_result_fits(dataset: Dataset) -> None:
    original = dataset.original
    if (needed := 4 * len(original.cells.names) * len(original.genes.names)) > (free := free_memory()):
        raise Refusal(
            f"The result would take {size_in_words(needed)} of memory, and {size_in_words(free)} are free. Choose "
            "fewer genes with genes=, or have the command scimc impute write it to a file."
        )


def _with_genes(frame: pd.DataFrame, dataset: Dataset) -> pd.DataFrame:
    """Without the genes that were not chosen."""
    if (chosen := dataset.original.chosen_genes) is None:
        return frame
    if dataset.summary.orientation == "genes-by-cells":
        return frame.iloc[chosen]
    is_numeric = value_columns(frame)
    return frame.iloc[:, np.union1d(np.flatnonzero(is_numeric)[chosen], np.flatnonzero(~is_numeric))]


def _like_frame(frame: pd.DataFrame, values: Array, dataset: Dataset) -> pd.DataFrame:
    """Its columns that are not numbers come back as they were."""
    is_numeric = value_columns(frame)
    numbers = pd.DataFrame(values if dataset.summary.orientation == "cells-by-genes" else values.T, copy=False)
    if not is_numeric.all():
        together = pd.concat([numbers, frame.loc[:, ~is_numeric].reset_index(drop=True)], axis=1)
        numbers = together.iloc[:, np.argsort(np.argsort(~is_numeric, kind="stable"))]
    return numbers.set_axis(frame.index).set_axis(frame.columns, axis=1)


def list_methods() -> pd.DataFrame:
    """List the imputation methods.

    Returns
    -------
    A row for each, indexed by its id: its label, family and idea, its parameters with their defaults (None is
    automatic), the inputs that it needs, the most cells that it takes, its presets and its citation.
    """
    rows = {
        method.id: {
            "label": method.label,
            "family": method.family.value,
            "summary": method.summary,
            "parameters": method.parameters().model_dump(),
            "needs": sorted(map(str, method.needs)),
            "gpu": method.gpu,
            "max_cells": method.max_cells,
            "presets": [name for name, members in presets().items() if method.id in members],
            "citation": method.citation,
        }
        for method in all_methods()
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("id").astype({"max_cells": "Int64"})
