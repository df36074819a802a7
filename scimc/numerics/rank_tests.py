"""Wilcoxon's rank-sum test for many genes at once, and the false discovery rate."""

from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import special

from scimc.arrays import Array
from scimc.matrices.blocks import BlockMatrix


class RankTest(NamedTuple):
    p_values: Array  # two-sided; 1 for a constant gene
    auc: Array  # the chance that a cell of the second group exceeds one of the first, ties counting half


def wilcoxon(first: Array, second: Array) -> RankTest:
    """Compare two non-empty, finite groups of cells by genes: the normal form, corrected for ties and continuity."""
    precision = np.result_type(first, second, np.float32)
    by_gene = [np.array(group.T, precision, order="C") for group in (first, second)]
    for group in by_gene:
        group.sort(axis=1)
    wins, ties = _wins_and_ties(*by_gene)
    n_cells, n_pairs = float(len(first) + len(second)), len(first) * len(second)
    variance = n_pairs / 12 * (n_cells**3 - n_cells - ties) / (n_cells * (n_cells - 1))
    excess = np.maximum(np.abs(wins - n_pairs / 2) - 0.5, 0)
    return RankTest(2 * special.ndtr(-excess / np.sqrt(np.where(variance > 0, variance, np.inf))), wins / n_pairs)


def wilcoxon_in_blocks(matrix: BlockMatrix, first: Array | slice, second: Array | slice) -> RankTest:
    """Compare two sets of a matrix's cells, a block of genes at a time."""
    tests = [wilcoxon(block[first], block[second]) for _, block in matrix.blocks()]
    return RankTest(*(np.concatenate(part) for part in zip(*tests, strict=True)))


def benjamini_hochberg(p_values: Array) -> Array:
    from scipy.stats import false_discovery_control

    return false_discovery_control(p_values)


@njit(cache=True, nogil=True)
def _wins_and_ties(first: Array, second: Array) -> tuple[Array, Array]:
    """Merge each gene's sorted values: Mann and Whitney's U of the second group, and the sum of t^3 - t over ties."""
    n_genes, n_first, n_second = len(first), first.shape[1], second.shape[1]
    wins, ties = np.zeros(n_genes), np.zeros(n_genes)
    for gene in range(n_genes):
        i = j = 0
        while i < n_first or j < n_second:
            from_first = j == n_second or (i < n_first and first[gene, i] <= second[gene, j])
            value = first[gene, i] if from_first else second[gene, j]
            first_below, second_below = i, j
            while i < n_first and not first[gene, i] > value:
                i += 1
            while j < n_second and not second[gene, j] > value:
                j += 1
            tied = float(i - first_below + j - second_below)
            wins[gene] += (j - second_below) * (first_below + i) / 2
            ties[gene] += tied * tied * tied - tied
    return wins, ties
