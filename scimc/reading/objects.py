"""Matrices that a Python caller holds in memory, as tables. They are never changed, and copied only if need be."""

import sys
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from scimc.arrays import Array
from scimc.data.column import H5AD_INDEX, Column, columns_of
from scimc.data.original import AnnDataPart
from scimc.errors import Refusal
from scimc.reading.formats.choice import check_layer, choose_layer
from scimc.reading.table import Axis, Table, Values, compact, from_dense, named_axis
from scimc.reading.upload import NoMatrix, Upload, damage_refused


def table_of_object(source: Any, upload: Upload) -> Table:
    check_layer(table := _table(source, upload), upload.layer)
    return table


def _table(source: Any, upload: Upload) -> Table:
    anndata = sys.modules.get("anndata")  # whoever has an AnnData has imported it
    if anndata and isinstance(source, anndata.AnnData):
        return _of_anndata(source, upload)
    if isinstance(source, pd.DataFrame):
        return _of_frame(source, upload)
    check_matrix(source)
    return Table(_values(source, upload), Axis(None), Axis(None), "array")


def check_matrix(source: Any) -> None:
    if len(getattr(source, "shape", ())) != 2 or not hasattr(source, "dtype"):
        raise Refusal(
            f"It is of type {type(source).__name__}. Give a path, an AnnData, a DataFrame, or a dense or sparse array "
            "of cells by genes."
        )


def _of_anndata(adata: Any, upload: Upload) -> Table:
    from scimc.reading.formats import h5ad  # it imports anndata

    cells = _axis(adata.obs)

    def table(holder: Any, layer: str | None = None) -> Table:
        matrix = holder.X if layer is None else holder.layers[layer]
        if matrix is None:
            raise NoMatrix("It has no data: its X is empty.")
        part: AnnDataPart = "raw" if holder is not adata else "X" if layer is None else "layers"
        return Table(_values(matrix, upload), cells, _axis(holder.var), "AnnData", "cells-by-genes", anndata_part=part)

    if adata.isbacked and not adata.file.is_open:  # as after to_memory(); AnnData reopens it likewise
        adata.file.open()
    has_x = "X" in adata.file if adata.isbacked else adata.is_view or adata.X is not None
    layers = {"X": partial(table, adata)} if has_x else {}
    layers |= {h5ad.layer_name(name): partial(table, adata, name) for name in adata.layers if name is not None}
    if adata.raw is not None:
        layers["raw"] = partial(table, adata.raw)
    if not layers:
        raise NoMatrix("It has no data: it has neither X, nor layers, nor raw.")
    panel = next((adata.uns[key] for key in h5ad.PANEL_NAMES if key in adata.uns), ())
    obsm = {key: partial(adata.obsm.__getitem__, key) for key in adata.obsm}
    chosen = choose_layer(upload, layers, "layer", h5ad.results_among(layers, adata.uns, upload))
    return replace(chosen, antibodies=h5ad.antibodies_in_obsm(obsm, panel, cells))


def _axis(frame: pd.DataFrame) -> Axis:
    return Axis(frame.index.astype(str).tolist(), columns_of(frame), H5AD_INDEX)


def _of_index(index: pd.Index) -> Axis:
    if isinstance(index, pd.MultiIndex):
        levels = (Column.of_series(index.get_level_values(level).to_series()) for level in range(index.nlevels))
        return named_axis([(str(title or ""), level.texts()) for title, level in zip(index.names, levels, strict=True)])
    return Axis(None if index.equals(pd.RangeIndex(len(index))) else list(map(str, index)), title=str(index.name or ""))


def value_columns(frame: pd.DataFrame) -> Array:
    """Flags those that hold numbers. The others, True and False among them, annotate the rows."""
    dtypes = frame.infer_objects().dtypes if (frame.dtypes == np.dtype(object)).any() else frame.dtypes
    return np.array([dtype.kind in "iuf" for dtype in dtypes], bool)


def _of_frame(frame: pd.DataFrame, upload: Upload) -> Table:
    is_numeric = value_columns(frame)
    numbers = frame if is_numeric.all() else frame.loc[:, is_numeric]
    if not numbers.size:
        raise NoMatrix("It has no data: none of its columns holds numbers.")
    if all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in numbers.dtypes):
        values = _values(numbers.sparse.to_coo(), upload)
    else:
        is_plain = all(isinstance(dtype, np.dtype) and dtype.kind != "O" for dtype in numbers.dtypes)
        values = _values(numbers.to_numpy() if is_plain else numbers.to_numpy(float, na_value=np.nan), upload)
    rows = _of_index(frame.index)
    rows = replace(rows, annotations=rows.annotations | columns_of(frame.loc[:, ~is_numeric]))
    if rows.names is None and rows.annotations:
        (title, first), *others = rows.annotations.items()
        if 2 * len(first.levels or ()) > len(frame):  # as read_csv gives it without index_col
            rows = Axis(first.texts(), dict(others), title)
    return Table(values, rows, _of_index(numbers.columns), "DataFrame")


def _values(matrix: Any, upload: Upload) -> Values:
    if matrix.dtype.kind not in "biuf":
        raise NoMatrix(f"It has no data: its values are of type {matrix.dtype}, not numbers.")
    if hasattr(matrix, "group"):  # a backed sparse one
        from scimc.reading.formats.hdf5_arrays import read_compressed  # it imports h5py

        with damage_refused():
            if matrix.format == "csr":
                return read_compressed(matrix.group, upload, matrix.shape)
            return read_compressed(matrix.group, upload, matrix.shape[::-1]).T
    if not sparse.issparse(matrix):
        if isinstance(matrix, np.ndarray) and matrix.flags.f_contiguous and not matrix.flags.c_contiguous:
            return _values(matrix.T, upload).T
        return from_dense(matrix.shape, lambda rows: np.asarray(matrix[rows]), upload)
    if matrix.format == "csc":
        return _values(matrix.T, upload).T
    by_row = matrix.tocsr()
    shared = sparse.csr_array((compact(by_row.data), by_row.indices, by_row.indptr), shape=by_row.shape)
    if shared.has_canonical_format and shared.data.all():
        return shared
    tidy = shared.copy()
    tidy.sum_duplicates()
    tidy.eliminate_zeros()
    return tidy
