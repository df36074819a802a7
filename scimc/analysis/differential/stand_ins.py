"""A few weighted cells that stand in for the many of a group, gene by gene.

All that edgeR needs of a gene are sums over cells of smooth functions of the count and the cell's size. So cells are
binned by size and by rate (count over size), and each bin is replaced by at most four points that have its means,
variances and covariance. The error is of third order in the bins' width, and the number of points hardly grows with
that of the cells.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from scimc.arrays import Array

MOST_REAL_CELLS = 500  # in both groups; up to here, every cell stands for itself
SIZE_BINS_A_DOUBLING = 2
RATE_SHIFT = 22  # leaves the exponent of a float32 and one more bit: two bins a doubling, and bin 0 for zero
RATE_BINS = 1 << (31 - RATE_SHIFT)
NEGLIGIBLE_VARIANCE = 1e-13  # as a share of the squared mean


class StandIns(NamedTuple):
    """Flat arrays, in runs: the first gene's first group, its second group, the next gene's first group..."""

    counts: Array
    sizes: Array
    weights: Array
    bounds: Array  # of the runs

    def pooled(self) -> "StandIns":
        """With one run a gene."""
        return self._replace(bounds=self.bounds[::2].copy())

    def spread(self, of_runs: Array) -> Array:
        """Each run's value, at all its places."""
        return np.repeat(of_runs, np.diff(self.bounds))

    def sums(self, values: Array | float) -> Array:
        """Over the cells of each run."""
        return np.add.reduceat(values * self.weights, self.bounds[:-1])


class Condenser:
    def __init__(self, sizes: Array, n_first: int) -> None:
        self._sizes, self._n_first = sizes, n_first
        # One edge lies at the geometric mean, where the pseudo-count of a zero turns negative and is cut off.
        steps = np.floor(SIZE_BINS_A_DOUBLING * (np.log2(sizes) - np.log2(sizes).mean()))
        self._size_bins = np.unique(steps, return_inverse=True)[1].astype(np.uint32)
        self._n_bins = RATE_BINS * (int(self._size_bins.max()) + 1)

    def stand_ins(self, counts: Array) -> StandIns:
        """For genes by cells."""
        n_genes, n_cells = counts.shape
        if n_cells <= MOST_REAL_CELLS:
            bounds = np.append(n_cells * np.arange(n_genes)[:, None] + [0, self._n_first], counts.size)
            return StandIns(counts.astype(float).ravel(), np.tile(self._sizes, n_genes), np.ones(counts.size), bounds)
        points = np.empty((3, n_genes * min(2 * n_cells, 8 * self._n_bins)))
        bounds = _condense(counts, self._n_first, self._sizes, self._size_bins, np.zeros((self._n_bins, 6)), points)
        counts, sizes, weights = points[:, : bounds[-1]]
        return StandIns(counts, sizes, weights, bounds)


@njit(cache=True, nogil=True, error_model="numpy")
def _condense(counts: Array, n_first: int, sizes: Array, size_bins: Array, moments: Array, points: Array) -> Array:
    """Fills `points` with counts, sizes and weights, and returns the bounds. `moments` is all zero before and after."""
    n_genes, n_cells = counts.shape
    n_size_bins, inverses = np.uint32(len(moments) // RATE_BINS), 1 / sizes
    rates, bins, occupied = np.empty(n_cells, np.float32), np.empty(n_cells, np.uint32), np.empty(n_cells, np.uint32)
    bits, bounds, n_points = rates.view(np.uint32), np.zeros(2 * n_genes + 1, np.int64), 0
    for gene in range(n_genes):
        for cell in range(n_cells):
            rates[cell] = abs(counts[gene, cell] * inverses[cell])
        for cell in range(n_cells):
            bins[cell] = (bits[cell] >> RATE_SHIFT) * n_size_bins + size_bins[cell]
        for group in range(2):
            n_occupied = 0
            for cell in range(np.uint32(group * n_first), np.uint32(n_cells if group else n_first)):
                at, rate, size = bins[cell], np.float64(rates[cell]), sizes[cell]
                before = moments[at, 0], moments[at, 1], moments[at, 2], moments[at, 3], moments[at, 4], moments[at, 5]
                moments[at, 0], moments[at, 1], moments[at, 2] = before[0] + 1, before[1] + rate, before[2] + size
                moments[at, 3], moments[at, 4] = before[3] + rate * rate, before[4] + rate * size
                moments[at, 5] = before[5] + size * size
                if before[0] == 0:
                    occupied[n_occupied] = at
                    n_occupied += 1
            for place in range(n_occupied):
                n_points = _replace_bin(moments[occupied[place]], points, n_points)
            bounds[2 * gene + group + 1] = n_points
    return bounds


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _replace_bin(sums: Array, points: Array, n_points: int) -> int:
    """One standard deviation either way along the sizes, and likewise along what they leave of the rates."""
    n_cells, share = sums[0], 1 / sums[0]
    rate, size = sums[1] * share, sums[2] * share
    size_variance = sums[5] * share - size * size
    n_along = 2 if size_variance > NEGLIGIBLE_VARIANCE * size * size else 1
    size_step = np.sqrt(size_variance) if n_along == 2 else 0.0
    rate_step = (sums[4] * share - rate * size) / size_step if n_along == 2 else 0.0
    rest = sums[3] * share - rate * rate - rate_step * rate_step
    n_across = 2 if rest > NEGLIGIBLE_VARIANCE * rate * rate else 1
    rest_step = np.sqrt(rest) if n_across == 2 else 0.0
    for along in range(-1, 2 * n_along - 1, 2):
        for across in range(-1, 2 * n_across - 1, 2):
            own_size = size + along * size_step
            # Only the bin of zeros, which denormal rates share, is wide enough to reach below zero.
            points[0, n_points] = max(rate + along * rate_step + across * rest_step, 0) * own_size
            points[1, n_points], points[2, n_points] = own_size, n_cells / (n_along * n_across)
            n_points += 1
    for moment in range(len(sums)):
        sums[moment] = 0
    return n_points
