"""A matrix as a file holds it, before anything is known about what its rows and columns are."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
from scipy import sparse

from scimc.arrays import Array, Sparse, spans
from scimc.data.column import Column
from scimc.data.original import AnnDataPart
from scimc.data.sparse_rows import GrowingRows, index_type, take
from scimc.data.summary import Orientation
from scimc.errors import Refusal
from scimc.reading import vocabulary
from scimc.reading.names import made_unique
from scimc.reading.on_disk import DiskMatrix, DiskRows
from scimc.reading.upload import Upload, check_memory

BLOCK_ENTRIES = 2_000_000
# What the genes' annotations are called, where the file itself gives them no titles.
GENE_ID, GENE_SYMBOL, FEATURE_TYPE = "gene_id", "gene_symbol", "feature_type"
GENE_EXPRESSION, ANTIBODY_CAPTURE = "Gene Expression", "Antibody Capture"  # Cell Ranger's types of feature
Values: TypeAlias = Sparse | sparse.csc_array | DiskMatrix  # the last only if the upload is `to_disk`


@dataclass(frozen=True)
class Axis:
    names: list[str] | None  # None if the file gives none
    annotations: dict[str, Column] = field(default_factory=dict)
    title: str = ""  # of the names

    def take(self, places: Array) -> "Axis":
        names = None if self.names is None else [self.names[place] for place in places.tolist()]
        return Axis(names, {title: column.take(places) for title, column in self.annotations.items()}, self.title)

    def matched(self, names: list[str]) -> "Axis | None":
        """The entries with these names, if it has them all."""
        if names == self.names:
            return self
        places = {name: place for place, name in enumerate(self.names or [])}
        return self.take(np.array([places[name] for name in names], int)) if places.keys() >= set(names) else None


@dataclass(frozen=True)
class Table:
    values: Values  # NaN where a value is missing
    rows: Axis
    columns: Axis
    format: str
    orientation: Orientation | None = None  # where the format fixes it
    notes: tuple[str, ...] = ()
    layer: str | None = None
    layers: tuple[str, ...] = ()
    producer: str | None = None  # the program that wrote it, where the file shows which
    sample: str = ""  # its name among the several tables of one upload
    identities: str | None = None  # the annotation that the file itself marks as the cells' groups
    antibodies: "Table | None" = None  # antibodies by cells, where they are kept apart from the genes
    anndata: Path | None = None  # the user's whole object as an h5ad file, which lasts as long as the upload's scratch
    anndata_part: AnnDataPart | None = None

    def __post_init__(self) -> None:
        for axis, length, noun in zip((self.rows, self.columns), self.values.shape, ("rows", "columns"), strict=True):
            lengths = {len(column.values) for column in axis.annotations.values()}
            for found in lengths if axis.names is None else {len(axis.names), *lengths}:
                if found != length:
                    raise Refusal(f"It is damaged: it has {found:,} names for {length:,} {noun}. Export it again.")

    def transposed(self) -> "Table":
        orientations: dict[Orientation | None, Orientation] = {
            "genes-by-cells": "cells-by-genes",
            "cells-by-genes": "genes-by-cells",
        }
        orientation = orientations.get(self.orientation)
        return replace(self, values=self.values.T, rows=self.columns, columns=self.rows, orientation=orientation)


Layers: TypeAlias = Mapping[str, Callable[[], Table]]  # each is read only if it is needed


class SparseRows(GrowingRows):
    """From dense blocks, in float32 for as long as that loses nothing."""

    def add(self, places: Array, values: Array, n_rows: int) -> None:
        """`places` ascend, and count along the block's rows."""
        row_starts = np.arange(n_rows + 1) * self.n_columns
        row_lengths = np.diff(np.searchsorted(places, row_starts))
        self.append(compact(values), places - np.repeat(row_starts[:-1], row_lengths), row_lengths)
        if len(self.row_lengths) % 64 == 0:
            check_memory(self.data.held_bytes + self.indices.held_bytes)  # transposing will take as much again

    def add_dense(self, block: Array) -> None:
        places = np.flatnonzero(block)
        self.add(places, block.ravel()[places], len(block))


def growing_rows(n_columns: int, upload: Upload) -> SparseRows | DiskRows:
    return DiskRows(n_columns, upload) if upload.to_disk else SparseRows(n_columns, upload.room)


def named_axis(columns: list[tuple[str, list[str]]]) -> Axis:
    """From titled columns of text. The first with distinct names gives the names; row numbers are the last resort."""
    filled = [(title, texts) for title, texts in columns if any(texts)]

    def unfitness(place: int) -> tuple[bool, bool, bool]:
        title, texts = filled[place]
        is_annotation = title in vocabulary.CELL_ANNOTATION or title in vocabulary.GENE_ANNOTATION
        return (
            is_annotation,
            2 * len(set(texts)) < len(texts),
            vocabulary.are_row_numbers(texts) or (not title and all(map(str.isdigit, texts))),
        )

    chosen = min(range(len(filled)), key=unfitness, default=None)
    title, names = (
        filled.pop(chosen) if chosen is not None and filled[chosen][0] not in vocabulary.CELL_ANNOTATION else ("", None)
    )
    kept = [
        (title, texts) for title, texts in filled if title not in vocabulary.INDEX or not all(map(str.isdigit, texts))
    ]
    unique = made_unique([title or "annotation" for title, _ in kept])
    return Axis(names, {title: Column.of_texts(texts) for title, (_, texts) in zip(unique, kept, strict=True)}, title)


def from_dense(
    shape: Sequence[int], read_rows: Callable[[slice], Array], upload: Upload, row_multiple: int = 1
) -> Values:
    rows = growing_rows(shape[1], upload)
    for span in spans(shape[0], max(BLOCK_ENTRIES // max(shape[1], 1) // row_multiple, 1) * row_multiple):
        rows.add_dense(np.ascontiguousarray(read_rows(span)))
    return rows.matrix()


def from_compressed(data: Array, indices: Array, indptr: Array, shape: Sequence[int]) -> Sparse:
    """A CSR matrix from a file's arrays, checked first because scipy's compiled code trusts them."""
    if indices.dtype.kind not in "iu" or indptr.dtype.kind not in "iu" or data.dtype.kind not in "biuf":
        raise ValueError("not the arrays of a sparse matrix")
    indptr = indptr.astype(np.int64)
    if indptr[-1] != len(data) or (np.diff(indptr) < 0).any() or indices.max(initial=0) >= max(shape[1], 1):
        raise ValueError("the arrays do not fit together")
    narrowest = index_type(len(data))
    parts: tuple[Array, ...] = compact(data), indices.astype(narrowest, copy=False), indptr.astype(narrowest)
    matrix = sparse.csr_array(parts, shape=tuple(map(int, shape)))
    matrix.check_format(full_check=True)
    matrix.sum_duplicates()
    return matrix


def rows_of(values: Values, places: Array) -> Values:
    return values[places] if isinstance(values, DiskMatrix) else take(values, places)


def sparse_values(values: Values) -> Sparse | sparse.csc_array:
    """The values of an upload that was not expected to be dense."""
    assert not isinstance(values, DiskMatrix)
    return values


def compact(values: Array) -> Array:
    return values.astype(np.float32 if _fits_float32(values) else np.float64, copy=False)


def _fits_float32(values: Array) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        return values.dtype == np.float32 or np.array_equal(values.astype(np.float32), values, equal_nan=True)
