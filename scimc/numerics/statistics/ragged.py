"""Many short samples at once: the stored entries of a sparse matrix's rows. Sums need rows that are not empty."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from scimc.arrays import Array, Sparse


class Ragged(NamedTuple):
    """Row i holds `values[bounds[i]:bounds[i + 1]]`, each as many times as `repeats` says."""

    values: Array
    repeats: Array
    bounds: Array

    @classmethod
    def of(cls, rows: Sparse) -> Self:
        """The entries in their stored order."""
        return cls(rows.data.astype(np.float64), np.ones(rows.nnz), rows.indptr)

    @classmethod
    def histograms(cls, rows: Sparse) -> Self:
        """Each row's distinct values, ascending. For counts that is far shorter than the row."""
        distinct = np.unique(rows.data)
        columns = np.searchsorted(distinct, rows.data).astype(rows.indptr.dtype)
        tally = sparse.csr_array((np.ones(rows.nnz), columns, rows.indptr.copy()), (rows.shape[0], len(distinct)))
        tally.sum_duplicates()
        return cls(distinct[tally.indices].astype(np.float64), tally.data, tally.indptr)

    @property
    def lengths(self) -> Array:
        """How many values each row holds, counting repeats."""
        return np.add.reduceat(self.repeats, self.bounds[:-1])

    def sum(self, terms: Array) -> Array:
        """Each row's total of one term for each of its values, counting repeats."""
        return np.add.reduceat(terms * self.repeats, self.bounds[:-1])

    def spread(self, per_row: Array) -> Array:
        """Each row's number beside each of its values."""
        return np.repeat(per_row, np.diff(self.bounds))

    def take(self, rows: Array) -> "Ragged":
        """The rows with these ascending indices."""
        if len(rows) == len(self.bounds) - 1:
            return self
        widths = self.bounds[rows + 1] - self.bounds[rows]
        bounds = np.concatenate([[0], np.cumsum(widths)])
        places = np.repeat(self.bounds[rows] - bounds[:-1], widths) + np.arange(bounds[-1])
        return Ragged(self.values[places], self.repeats[places], bounds)
