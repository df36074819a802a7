"""VIPER's filling of zeros from weighted neighbours."""

import math

import numpy as np
from numba import njit
from scipy import sparse

from scimc.arrays import Array, Progress, Sparse, spans
from scimc.numerics.threads import map_on_threads
from scimc.numerics.vector_maths import kernel

PSEUDOCOUNT = 0.1
BLOCK_ENTRIES = 500_000
# Beyond this mean count a real zero is so unlikely that the neighbours' zeros count as 1, whatever the EM finds.
CERTAIN_MEAN = 15


def fills(counts: Sparse, weights: Sparse, em: bool, decimals: int, progress: Progress) -> Sparse:
    """What the zeros become, cells by genes."""
    by_gene, by_neighbour, blocks = sparse.csr_array(counts.T), sparse.csc_array(weights), []
    by_cell, to_cells = ((each.indptr, each.indices, each.data) for each in (weights, by_neighbour))

    def fill(genes: slice) -> Sparse:
        return sparse.csr_array(_fill(by_gene[genes].toarray(), by_cell, to_cells, em, 10.0**decimals))

    parts = spans(counts.shape[1], BLOCK_ENTRIES // counts.shape[0])
    for block in map_on_threads(fill, parts):
        blocks.append(block)
        progress(len(blocks) / len(parts))
    return sparse.csr_array(sparse.vstack(blocks).T)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _fill(counts: Array, by_cell: tuple[Array, ...], by_neighbour: tuple[Array, ...], em: bool, scale: float) -> Array:
    """Genes by cells, rounded to multiples of 1 / `scale`. The EM runs only where it could change the rounded value."""
    bounds, neighbours, _ = by_cell
    filled, seen = np.zeros(counts.shape, np.float32), np.empty(counts.shape[1])
    for gene, own in enumerate(counts):
        sums = _sums_over_neighbours(own, by_neighbour)
        for cell in range(len(own)):
            n_seen, total, weight_seen, rise = sums[cell, 0], sums[cell, 1], sums[cell, 2], sums[cell, 3]
            if own[cell] > 0 or n_seen == 0:
                continue
            n_all = bounds[cell + 1] - bounds[cell]
            if n_seen == n_all or 10 * n_seen <= n_all:
                filled[gene, cell] = _rounded_count(math.log(PSEUDOCOUNT) + rise, scale)
                continue
            value, weight_of_zeros = rise + weight_seen * math.log(PSEUDOCOUNT), max(1 - weight_seen, 0)
            lowest, highest = range_of_zeros(total / n_seen, 1 - n_seen / n_all)
            count = _rounded_count(value + weight_of_zeros * lowest, scale)
            if count != _rounded_count(value + weight_of_zeros * highest, scale):
                size = 0
                for neighbour in neighbours[bounds[cell] : bounds[cell + 1]]:
                    seen[size] = own[neighbour]
                    size += own[neighbour] > 0
                count = _rounded_count(
                    value + weight_of_zeros * log_value_of_zeros(seen[:size], n_all - size, em), scale
                )
            filled[gene, cell] = count
    return filled


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _sums_over_neighbours(counts: Array, by_neighbour: tuple[Array, ...]) -> Array:
    """Of each cell's neighbours that have a count: their number, total, weight, and weighted logs above a zero's."""
    bounds, cells, weights = by_neighbour
    sums = np.zeros((len(counts), 4))
    for neighbour, count in enumerate(counts):
        if count > 0:
            rise = math.log1p(count / PSEUDOCOUNT)
            for link in range(bounds[neighbour], bounds[neighbour + 1]):
                cell = np.uint64(cells[link])  # unsigned, to spare the check for a negative index
                sums[cell, 0] += 1
                sums[cell, 1] += count
                sums[cell, 2] += weights[link]
                sums[cell, 3] += weights[link] * rise
    return sums


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _rounded_count(log_value: float, scale: float) -> float:
    return max(np.rint((math.exp(log_value) - PSEUDOCOUNT) * scale) / scale, 0.0)


@kernel
def range_of_zeros(mean: float, zero_share: float) -> tuple[float, float]:
    """Bounds of `log_value_of_zeros`, whose EM only raises the mean, and never takes the size below 5."""
    odds = zero_share / (1 + (5 / (5 + mean)) ** 5) * math.exp(min(mean, 100))
    log_mean = math.log(mean + PSEUDOCOUNT)
    return min(log_mean, 0), max(log_mean, 0) / (1 + odds) + 1 / ((mean + PSEUDOCOUNT) * math.e * odds)


@kernel
def log_value_of_zeros(seen: Array, n_zeros: int, em: bool) -> float:
    """What stands in for the neighbours' zeros, given their other counts.

    As in the original, the steps lead down the likelihood, and each round starts afresh.
    """
    n_all, total = len(seen) + n_zeros, seen.sum()
    mean = start = total / len(seen)
    dropout_share = n_zeros / n_all
    if em and start < CERTAIN_MEAN:
        zero_chance = (10 / (10 + start)) ** 10
        weight, kept_share = zero_chance / (1 + zero_chance), 0.5
        for _ in range(10):
            mean, size, n_weighted = start, 10.0, len(seen) + weight * n_zeros
            for _ in range(10):
                excess = (total - n_weighted * mean) / (mean + size)
                size_slope = _digamma_gaps(seen, size) - n_weighted * math.log(1 + mean / size) - excess
                mean *= math.exp(-min(max(0.02 * size * excess, -0.25), 0.25))
                size -= min(max(0.02 * size_slope, -0.5), 0.5)
            odds = kept_share * (size / (size + mean)) ** size
            before, weight = (weight, kept_share), odds / (1 + odds)
            dropout_share = n_zeros * (1 - weight) / n_all
            kept_share = 1 - dropout_share
            if abs(weight - before[0]) < 1e-3 and abs(kept_share - before[1]) < 1e-3:
                break
    real_zero = math.exp(-mean)
    return real_zero / (dropout_share + real_zero) * math.log(mean + PSEUDOCOUNT)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy", inline="always")
def _digamma_gaps(counts: Array, size: float) -> float:
    """The sum of digamma(count + size) - digamma(size). For sizes from 5, ln(x - 1/2) + 1/(24 x (x - 1)) will do."""
    total, product = 0.0, 1.0
    for count in counts:
        product *= 1 + count / (size - 0.5)
        total += 1 / (24 * (count + size) * (count + size - 1))
        if product > 1e200:
            total, product = total + math.log(product), 1.0
    return total + math.log(product) - len(counts) / (24 * size * (size - 1))
