"""AnnData's h5ad, in today's layout and in those from before version 0.7. Only what is needed is read."""

import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import h5py
import numpy as np
from anndata.io import read_elem
from scipy import sparse

from scimc.data.column import H5AD_INDEX, Column, columns_of
from scimc.data.original import COMBINED_KEY, INPUT_LAYER, UNS_KEY, AnnDataPart
from scimc.data.scale import are_counts
from scimc.data.titles import Titles
from scimc.reading.formats import choice
from scimc.reading.formats.hdf5_arrays import column_of, read_array, read_compressed, read_dense, texts_of
from scimc.reading.table import Axis, Layers, Table
from scimc.reading.upload import NoMatrix, Upload

BYTES_AN_ANNOTATION = 8
MAX_TABLE_DEPTH = 3
PANEL_NAMES = ("protein_names", "adt_names", "antibody_names")  # in uns
_ANTIBODY_COUNTS = Titles(
    r"(x|raw)?(surface)?(prot(eins?)?|adts?|antibod(y|ies)|cite(seq)?|abseq)(capture)?(raw)?(expression|counts?|umis?)?(raw)?"
)


def read(file: h5py.File, upload: Upload) -> Table:
    layers = layers_of(file, upload)
    if not layers:
        raise NoMatrix("It has no data: it has neither X, nor layers, nor raw.")
    uns = file.get("uns")
    aside = results_among(layers, uns if isinstance(uns, h5py.Group) else {}, upload)
    return with_antibodies(choice.choose_layer(upload, layers, "layer", aside), file, upload)


def layer_name(key: str) -> str:
    """What one of `layers` is called beside X and raw."""
    return f"layers/{key}" if key in ("X", "raw") else key


def results_among(layers: Collection[str], uns: Mapping[str, Any], upload: Upload) -> set[str]:
    """Those that scIMC itself made. Whatever their names and values, they never pass for the counts."""
    records = uns.get(UNS_KEY)
    if upload.results_named is not None or not isinstance(records, Mapping):
        return set()
    results = {
        layer_name(key) for key, record in records.items() if isinstance(record, Mapping) and "methods" in record
    }
    if COMBINED_KEY in results:
        return results | set(map(layer_name, records[COMBINED_KEY].get("layers", ())))
    is_download = "provenance" in uns and INPUT_LAYER in layers and not results <= set(layers)
    return results | {"X"} if is_download else results


def layers_of(file: h5py.Group, upload: Upload) -> Layers:
    @cache
    def axis(path: str) -> Axis:
        return axis_of(file, path, upload)

    def table(matrix_path: str, var_path: str) -> Table:
        element = file[matrix_path]
        if isinstance(element, h5py.Dataset):
            upload.check_raw_shape(*element.shape)
            values = read_dense(element, upload)
        else:
            shape = [int(length) for length in element.attrs.get("shape", element.attrs.get("h5sparse_shape"))]
            upload.check_raw_shape(*shape)
            encoding = texts_of([element.attrs.get("encoding-type", element.attrs.get("h5sparse_format"))])[0]
            is_by_cell = {"csr": True, "csc": False}[encoding.removesuffix("_matrix")]
            values = (
                read_compressed(element, upload, shape)
                if is_by_cell
                else read_compressed(element, upload, shape[::-1]).T
            )
        part: AnnDataPart = "raw" if var_path != "var" else "X" if matrix_path == "X" else "layers"
        return Table(values, axis("obs"), axis(var_path), "h5ad", "cells-by-genes", anndata_part=part)

    paths = {"X": ("X", "var")}
    paths |= {layer_name(name): (f"layers/{name}", "var") for name in file.get("layers", ())}
    paths["raw"] = ("raw.X", "raw.var") if "raw.X" in file else ("raw/X", "raw/var")
    return {name: partial(table, *pair) for name, pair in paths.items() if _holds_matrix(file, pair[0])}


def with_antibodies(table: Table, file: h5py.Group, upload: Upload) -> Table:
    """With those that scvi-tools and others keep in obsm."""
    obsm = file.get("obsm")
    if table.antibodies or upload.results_named is not None or not isinstance(obsm, h5py.Group):
        return table

    def element(key: str) -> Any:
        upload.check_array(_weigh(file[key]))
        return read_elem(file[key])

    readers = {name: partial(element, f"obsm/{name}") for name in obsm}
    names = next((key for key in PANEL_NAMES if isinstance(file.get(f"uns/{key}"), h5py.Dataset)), None)
    return replace(table, antibodies=antibodies_in_obsm(readers, element(f"uns/{names}") if names else (), table.rows))


def antibodies_in_obsm(obsm: Mapping[str, Callable[[], Any]], names: Sequence[str], cells: Axis) -> Table | None:
    """The first entry that is named for antibodies and holds counts. An array takes `names`, if they fit."""
    for key in filter(_ANTIBODY_COUNTS.__contains__, obsm):
        entry = obsm[key]()
        is_frame = hasattr(entry, "columns")
        values = entry.select_dtypes("number") if is_frame else entry
        if len(getattr(values, "shape", ())) != 2 or not (is_frame or values.dtype.kind in "iuf"):
            continue
        titles = texts_of(values.columns if is_frame else names)
        titles = titles if len(titles) == values.shape[1] else [f"{key} {n + 1}" for n in range(values.shape[1])]
        counts = sparse.csr_array(values.to_numpy(float, na_value=np.nan) if is_frame else values, dtype=np.float32)
        if counts.shape[0] == len(cells.names or ()) and counts.nnz and are_counts(counts.data[~np.isnan(counts.data)]):
            return Table(counts.T, Axis(titles), Axis(None), "obsm", "genes-by-cells")
    return None


def _holds_matrix(file: h5py.Group, path: str) -> bool:
    parent = path.rpartition("/")[0]
    if (parent and not isinstance(file.get(parent), h5py.Group)) or path not in file:
        return False
    return file[path].attrs.get("encoding-type") != "null"


def axis_of(file: h5py.Group, path: str, upload: Upload) -> Axis:
    element, longest = file[path], upload.max_barcodes
    if isinstance(element, h5py.Dataset):
        return _axis_of_records(read_array(element, upload, longest), file.get("uns", {}), upload)
    upload.check_array(_weigh(element))
    with warnings.catch_warnings(action="ignore"):
        frame = read_elem(element)
    return Axis(texts_of(frame.index), columns_of(frame), H5AD_INDEX)


def _weigh(element: h5py.Group | h5py.Dataset, depth: int = 0) -> int:
    """The bytes that a table or an array claims to take. anndata would read any number of them."""
    if isinstance(element, h5py.Dataset):
        return int(element.size or 0) * max(int(element.dtype.itemsize), BYTES_AN_ANNOTATION)
    titles = texts_of([*element.attrs.get("column-order", ()), element.attrs.get("_index", "")])
    if depth > MAX_TABLE_DEPTH or any(title.startswith("/") for title in titles):
        raise ValueError("not a table")
    return sum(_weigh(part, depth + 1) for part in element.values())


def _axis_of_records(records: Any, uns: h5py.Group, upload: Upload) -> Axis:
    """The old layout has a table as an array of records, and the names of its categories in uns."""
    index, *titles = records.dtype.names
    columns = {title: column_of(records[title]) for title in titles if records[title].ndim == 1}
    for title, column in columns.items():
        if f"{title}_categories" in uns and column.values.dtype.kind == "i" and column.levels is None:
            levels = texts_of(np.atleast_1d(read_array(uns[f"{title}_categories"], upload, upload.max_barcodes)))
            if column.values.min(initial=0) >= -1 and column.values.max(initial=0) < len(levels):
                columns[title] = Column(column.values, levels, "category")
    return Axis(texts_of(records[index]), columns, H5AD_INDEX)
