"""A study's counts in parts, wherever they are kept: by cell for a method, and by gene for its result."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from scipy import sparse

from scimc.arrays import Array, Sparse
from scimc.data.sparse_rows import column_totals, rows_in, spans_among, stacked, take, take_rows
from scimc.data.units import COUNTS, Units
from scimc.numerics.linalg.transposition import transposed
from scimc.numerics.threads import map_on_threads


class Observed:
    """The counts of the genes whose results are wanted. They are sorted by gene only once a block is read."""

    def __init__(self, counts: Sparse, genes: Array | None) -> None:
        self.genes = np.arange(counts.shape[1]) if genes is None else genes  # their places in the study
        self.shape, self._counts = (counts.shape[0], len(self.genes)), counts
        self._by_gene: Sparse | None = None

    @property
    def nonzeros(self) -> int:
        return self._counts.nnz if self.shape == self._counts.shape else self.by_gene().nnz

    def by_gene(self) -> Sparse:
        """Call it once before several threads read."""
        if self._by_gene is None:
            counts = self._counts if self.shape == self._counts.shape else take(self._counts, columns=self.genes)
            self._by_gene = transposed(counts)
        return self._by_gene

    def read(self, genes: slice) -> sparse.csc_array:
        return rows_in(self.by_gene(), genes).T


class Stream:
    """What a method that `streams` is given in place of `Data`: the same cells and genes, but never all in memory."""

    def __init__(
        self,
        counts: Sparse,
        cells: Array,
        genes: Array,
        totals: Array,
        units: Units,
        design: Mapping[str, Array],
        observed: Observed,
    ) -> None:
        self.shape, self.totals = (len(cells), len(genes)), totals
        self.design = design  # each cell's level of each column, as in `Data`
        # The genes whose results are wanted. Those of the others need not be computed.
        self.wanted = np.flatnonzero(np.isin(genes, observed.genes))
        self._counts, self._cells, self._genes, self._observed = counts, cells, genes, observed
        self._units, self._factors = units, units.factors(totals)

    def of_cells(self, cells: Array) -> Sparse:
        """A copy in memory, cells by genes, in the units that the method takes."""

        def converted(some: Array) -> Sparse:
            counts = self._counts_of(some)
            return counts if self._units == COUNTS else self._units.apply(counts, self._factors[some])

        return stacked(map_on_threads(converted, self._in_blocks(cells)), self.shape[1], None)

    def of_wanted(self, span: slice) -> Array:
        """The counts of `wanted[span]`: dense, genes by cells."""
        places = np.searchsorted(self._observed.genes, self._genes[self.wanted[span]])
        rows = take_rows(self._observed.by_gene(), places)
        rows = sparse.csr_array((rows.data, self._rank_of_cell.take(rows.indices), rows.indptr), rows.shape)
        return rows.astype(np.float32, copy=False).toarray()[:, : self.shape[0]]

    def gene_totals(self) -> Array:
        return np.sum(
            [column_totals(self._counts_of(some)) for some in self._in_blocks(np.arange(self.shape[0]))], axis=0
        )

    @cached_property
    def _rank_of_cell(self) -> Array:
        """Cells without counts come last."""
        ranks = np.full(self._counts.shape[0], self._counts.shape[0] - 1, np.int32)
        ranks[self._cells] = np.arange(len(self._cells))
        return ranks

    def _in_blocks(self, cells: Array) -> list[Array]:
        return [cells[span] for span in spans_among(self._counts, self._cells[cells])]

    def _counts_of(self, cells: Array) -> Sparse:
        counts = take_rows(self._counts, self._cells[cells]).astype(np.float32, copy=False)
        if len(self._genes) < counts.shape[1]:
            counts = counts[:, self._genes]
        if not counts.data.all():
            counts.eliminate_zeros()
        counts.sort_indices()
        return counts
