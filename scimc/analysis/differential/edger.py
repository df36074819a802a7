"""edgeR's classic two-group test: TMM, common then tagwise dispersion, and the exact test, in blocks of genes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scimc.analysis.differential.dispersion import DOUBLINGS, CountGrid, PooledLikelihood, shrunken_doublings
from scimc.analysis.differential.negative_binomial import exact_p_values, fitted_rates, pseudo_counts
from scimc.analysis.differential.tmm import tmm_factors
from scimc.arrays import Array, spans
from scimc.errors import NotApplicable
from scimc.matrices.blocks import BlockMatrix

MIN_GENES = 10
MIN_GENE_TOTAL = 5  # only genes above it inform the common dispersion
# The common dispersion only centres each gene's own search, so a sample of a larger matrix's genes will do.
COMMON_ENTRIES = 1_000_000
MIN_COMMON_GENES = 500
CACHED_ENTRIES, CACHED_GENES = 24_000, 256  # worked on at once, so that temporary arrays stay in the cache


class ExactTest(NamedTuple):
    log_fold_changes: Array  # base 2, of the second group over the first
    log_cpm: Array
    p_values: Array
    dispersions: Array
    common_dispersion: float
    factors: Array  # TMM's, one a cell


@dataclass(frozen=True)
class _Design:
    groups: tuple[slice, slice]
    sizes: Array
    common_size: float

    def pseudo_counts_by_group(self, counts: Array, dispersion: float) -> Iterator[Array]:
        for group in self.groups:
            own = np.ascontiguousarray(counts[:, group])
            yield pseudo_counts(own, self.sizes[group], self.common_size, np.full(len(counts), dispersion))

    def log_rates(self, counts: Array, cells: slice, dispersions: Array, prior_count: float) -> Array:
        prior = prior_count / self.sizes.mean() * self.sizes[cells]
        return np.log2(fitted_rates(counts[:, cells], self.sizes[cells], dispersions, prior))


def exact_test(matrix: BlockMatrix, n_first: int, dispersion: float | None = None) -> ExactTest:
    """The first `n_first` rows against the rest; none may be empty. A `dispersion`, if given, is every gene's."""
    n_cells, n_genes = matrix.shape
    gene_totals = np.concatenate([block.sum(axis=0, dtype=np.float64) for _, block in matrix.blocks()])
    if (gene_totals > MIN_GENE_TOTAL).sum() < MIN_GENES:
        raise NotApplicable(f"edgeR needs {MIN_GENES} genes with more than {MIN_GENE_TOTAL} counts in the two groups.")
    factors = tmm_factors(matrix, np.flatnonzero(gene_totals))
    sizes = matrix.cell_totals * factors
    design = _Design((slice(0, n_first), slice(n_first, n_cells)), sizes, float(np.exp(np.log(sizes).mean())))

    common = dispersion or _common_dispersion(matrix, design, gene_totals)
    log_cpm, log_likelihoods = _abundances_and_likelihoods(matrix, design, common)
    dispersions = np.full(n_genes, common)
    if dispersion is None:
        dispersions *= np.exp2(shrunken_doublings(log_likelihoods, log_cpm, n_cells - 2))

    log_rates, sums = np.empty((2, n_genes)), np.empty((2, n_genes))
    for genes, counts in _pieces(matrix):
        equalised = pseudo_counts(counts, sizes, design.common_size, dispersions[genes])
        for side, group in enumerate(design.groups):
            log_rates[side, genes] = design.log_rates(counts, group, dispersions[genes], prior_count=0.125)
            sums[side, genes] = equalised[:, group].sum(axis=1)
    p_values = exact_p_values(sums[0], sums[1], n_first, n_cells - n_first, dispersions)
    return ExactTest(log_rates[1] - log_rates[0], log_cpm, p_values, dispersions, common, factors)


def _pieces(matrix: BlockMatrix) -> Iterator[tuple[slice, Array]]:
    """A few genes at a time, as genes by cells in double precision."""
    width = min(CACHED_ENTRIES // matrix.shape[0], CACHED_GENES)
    for genes, block in matrix.blocks():
        for piece in spans(block.shape[1], width):
            counts = np.ascontiguousarray(block[:, piece].T, np.float64)
            yield slice(genes.start + piece.start, genes.start + piece.stop), counts


def _common_dispersion(matrix: BlockMatrix, design: _Design, gene_totals: Array) -> float:
    by_total = np.argsort(gene_totals, kind="stable")
    informative = by_total[gene_totals[by_total] > MIN_GENE_TOTAL]
    n_sampled = min(max(COMMON_ENTRIES // matrix.shape[0], MIN_COMMON_GENES), len(informative))
    middles = (2 * np.arange(n_sampled) + 1) * len(informative) // (2 * n_sampled)  # of equal stretches
    sample = BlockMatrix.of(matrix.take(informative[middles]))
    dispersion = 0.01
    for _ in range(2):
        likelihood = PooledLikelihood()
        for _, counts in _pieces(sample):
            for equalised in design.pseudo_counts_by_group(counts, dispersion):
                likelihood.add(equalised)
        dispersion = likelihood.likeliest()
    return dispersion


def _abundances_and_likelihoods(matrix: BlockMatrix, design: _Design, common: float) -> tuple[Array, Array]:
    candidates = common * np.exp2(DOUBLINGS)
    grid = CountGrid(origin=min(1 / candidates.max(), 1))
    terms = grid.terms(candidates)
    log_rates, log_likelihoods = np.empty(matrix.shape[1]), np.zeros((matrix.shape[1], len(candidates)))
    for genes, counts in _pieces(matrix):
        log_rates[genes] = design.log_rates(counts, slice(None), np.full(len(counts), common), prior_count=2)
        for equalised in design.pseudo_counts_by_group(counts, common):
            log_likelihoods[genes] += grid.log_likelihoods(equalised, candidates, terms)
    return log_rates + np.log2(1e6), log_likelihoods
