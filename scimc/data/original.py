"""The matrix as the user gave it: what it takes to hand a result back in that layout."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
from pydantic import BaseModel
from scipy import sparse

from scimc.arrays import Array, Sparse
from scimc.data.blocks import BlockMatrix
from scimc.data.column import Column
from scimc.data.genes import identities
from scimc.data.sparse_rows import Compressed, by_rows, rows_in, take

if TYPE_CHECKING:
    from anndata import AnnData

# Where scIMC leaves its marks in an AnnData.
UNS_KEY = "scimc"  # each result's provenance, under its name
COMBINED_KEY = "comparison"  # there, for a file with several results
INPUT_LAYER = "input"  # keeps the user's X, where something else has taken its place

AnnDataPart: TypeAlias = Literal["X", "layers", "raw"]  # raw is the one that has genes of its own


class Names(BaseModel):
    """The cells or the genes, in the user's order."""

    names: list[str]  # distinct; the study's are among them
    set_aside: list[int]  # the places of those that are not analysed
    spelt: list[str] | None = None  # the user's own, where those differ: with repeats, or identifiers for symbols

    @cached_property
    def kept(self) -> Array:
        """The place of each of the study's cells or genes."""
        return np.delete(np.arange(len(self.names)), self.set_aside)

    @property
    def kept_names(self) -> list[str]:
        return [self.names[place] for place in self.kept.tolist()]

    @property
    def as_given(self) -> list[str]:
        return self.spelt or self.names


@dataclass(frozen=True)
class AsRead:
    """All genes by all cells, on the input's scale, stored either way round, in memory or on disk.

    They may be the user's own arrays, or the study's, so callers must not change what they are given.
    """

    matrix: Compressed
    has_row: Array | None = None  # for each gene, if the matrix leaves out those without counts

    @cached_property
    def by_gene(self) -> Sparse:
        rows = by_rows(self.matrix)
        if self.has_row is None:
            return rows
        indptr = rows.indptr[np.append(0, np.cumsum(self.has_row))]
        return sparse.csr_array((rows.data, rows.indices, indptr), shape=(len(self.has_row), rows.shape[1]))

    def genes(self, span: slice) -> Sparse:
        return rows_in(self.by_gene, span)

    def of_genes(self, places: Array) -> "AsRead":
        if self.has_row is None:
            return AsRead(take(self.matrix, places))
        has_row = self.has_row[places]
        return AsRead(take(self.matrix, np.cumsum(self.has_row)[places[has_row]] - 1), has_row)


@dataclass(frozen=True)
class Original:
    """For an object, and a file with `anndata`, its cells and genes are exactly the user's, by position.

    Other files lose what has no place in a download: empty droplets, peaks, tallies and rows about the cells.
    """

    cells: Names
    genes: Names  # with the antibodies and spike-ins
    values: AsRead
    log_base: float | None  # if the values are log(1 + x)
    cell_annotations: Mapping[str, Column]  # the matrix's own as they were read, then the labels file's
    gene_annotations: Mapping[str, Column]
    roles: Mapping[str, Column]  # for each `ColumnRole` that is filled, its tidied values
    anndata: "Path | AnnData | None" = None  # the user's whole object, or a stand-alone h5ad of it
    chosen_genes: list[int] | None = None  # the ascending places in `genes` of those to write, if not all are
    anndata_part: AnnDataPart | None = None  # where the values were, if they come from an AnnData

    @property
    def gene_ids(self) -> list[str]:
        """The empty text for a row that has none."""
        return self._identities[0]

    @property
    def gene_symbols(self) -> list[str]:
        return self._identities[1]

    @cached_property
    def _identities(self) -> tuple[list[str], list[str]]:
        return identities(self.genes.names, self.gene_annotations)

    def restored(self, result: BlockMatrix, span: slice) -> Array:
        """A span of these genes by these cells, on the input's scale. What was set aside is as it was read."""
        first, stop = np.searchsorted(self.genes.kept, (span.start, span.stop)).tolist()
        block = result.read(slice(first, stop)).T if first < stop else np.zeros((0, result.shape[0]), np.float32)
        if self.log_base is not None:
            block = np.log1p(block) / math.log(self.log_base)
        if block.shape == (span.stop - span.start, len(self.cells.names)):
            return block
        whole, rows = self.values.genes(span).astype(np.float32).toarray(), self.genes.kept[first:stop] - span.start
        whole[np.ix_(rows, self.cells.kept) if self.cells.set_aside else rows] = block
        return whole
