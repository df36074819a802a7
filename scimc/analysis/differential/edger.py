"""edgeR's classic two-group test: TMM, common then tagwise dispersion, and the exact test, in blocks of genes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from scimc.analysis.differential.dispersion import DOUBLINGS, CountGrid, PooledLikelihood, shrunken_doublings
from scimc.analysis.differential.negative_binomial import exact_p_values, fitted_rates, pseudo_counts
from scimc.analysis.differential.stand_ins import MOST_REAL_CELLS, Condenser, StandIns
from scimc.analysis.differential.tmm import tmm_factors
from scimc.analysis.differential.two_groups import TwoGroups
from scimc.arrays import Array, spans
from scimc.errors import NotApplicable
from scimc.numerics.threads import map_on_threads

MIN_GENES = 10
MIN_GENE_TOTAL = 5  # only genes above it inform the common dispersion
# The common dispersion only centres each gene's own search, so a sample of a larger matrix's genes will do.
COMMON_ENTRIES = 1_000_000
MIN_COMMON_GENES = 500
CACHED_ENTRIES, CACHED_GENES = 24_000, 256  # worked on at once, so that temporary arrays stay in the cache
# edgeR's defaults: what is added to a cell of average size before a log is taken.
ABUNDANCE_PRIOR, CHANGE_PRIOR = 2, 0.125

Done = TypeVar("Done")


class ExactTest(NamedTuple):
    log_fold_changes: Array  # base 2, of the second group over the first
    log_cpm: Array
    p_values: Array
    dispersions: Array
    common_dispersion: float
    factors: Array  # TMM's, one a cell


@dataclass(frozen=True)
class _Design:
    groups: TwoGroups
    condenser: Condenser
    mean_size: float
    common_size: float  # the geometric mean

    def map(self, work: Callable[[slice, StandIns], Done], blocks: Iterable[tuple[slice, Array]]) -> list[Done]:
        """On a few genes of these blocks at a time."""
        width = min(CACHED_ENTRIES // min(len(self.groups.cells), MOST_REAL_CELLS), CACHED_GENES)
        pieces = (
            (slice(genes.start + piece.start, genes.start + piece.stop), block[piece])
            for genes, block in blocks
            for piece in spans(len(block), width)
        )
        return list(map_on_threads(lambda piece: work(piece[0], self.condenser.stand_ins(piece[1])), pieces))

    def log_rates(self, cells: StandIns, dispersions: Array | float, prior_count: float) -> Array:
        prior = prior_count / self.mean_size * cells.sizes
        return np.log2(
            fitted_rates(cells._replace(counts=cells.counts + prior, sizes=cells.sizes + 2 * prior), dispersions)
        )


def exact_test(groups: TwoGroups, dispersion: float | None = None) -> ExactTest:
    """No cell may be empty. A `dispersion`, if given, is every gene's."""
    n_cells, n_genes, n_first = len(groups.cells), groups.matrix.shape[1], groups.n_first
    if (groups.margins.gene_totals > MIN_GENE_TOTAL).sum() < MIN_GENES:
        raise NotApplicable(f"edgeR needs {MIN_GENES} genes with more than {MIN_GENE_TOTAL} counts in the two groups.")
    factors = tmm_factors(groups)
    sizes = groups.margins.cell_totals * factors
    design = _Design(groups, Condenser(sizes, n_first), sizes.mean(), float(np.exp(np.log(sizes).mean())))

    common = dispersion or _common_dispersion(design)
    log_cpm, log_likelihoods = _abundances_and_likelihoods(design, common)
    dispersions = np.full(n_genes, common)
    if dispersion is None:
        dispersions *= np.exp2(shrunken_doublings(log_likelihoods, log_cpm, n_cells - 2))

    log_rates, sums = np.empty((n_genes, 2)), np.empty((n_genes, 2))

    def of_groups(genes: slice, cells: StandIns) -> None:
        log_rates[genes] = design.log_rates(cells, dispersions[genes].repeat(2), CHANGE_PRIOR).reshape(-1, 2)
        sums[genes] = cells.sums(pseudo_counts(cells.pooled(), design.common_size, dispersions[genes])).reshape(-1, 2)

    design.map(of_groups, groups.blocks())
    p_values = exact_p_values(sums[:, 0], sums[:, 1], n_first, n_cells - n_first, dispersions)
    return ExactTest(log_rates[:, 1] - log_rates[:, 0], log_cpm, p_values, dispersions, common, factors)


def _common_dispersion(design: _Design) -> float:
    gene_totals = design.groups.margins.gene_totals
    by_total = np.argsort(gene_totals, kind="stable")
    informative = by_total[gene_totals[by_total] > MIN_GENE_TOTAL]
    n_sampled = min(max(COMMON_ENTRIES // len(design.groups.cells), MIN_COMMON_GENES), len(informative))
    middles = (2 * np.arange(n_sampled) + 1) * len(informative) // (2 * n_sampled)  # of equal stretches
    sampled = np.isin(np.arange(len(gene_totals)), informative[middles])
    sample = np.concatenate([block[sampled[genes]] for genes, block in design.groups.blocks()])

    def improved(guess: float) -> float:
        likelihood = PooledLikelihood()
        return likelihood.likeliest(
            design.map(
                lambda _, cells: likelihood.tally(cells, pseudo_counts(cells, design.common_size, guess)),
                [(slice(0, len(sample)), sample)],
            )
        )

    return improved(improved(0.01))  # as edgeR does


def _abundances_and_likelihoods(design: _Design, common: float) -> tuple[Array, Array]:
    n_genes, candidates = design.groups.matrix.shape[1], common * np.exp2(DOUBLINGS)
    grid = CountGrid(origin=min(1 / candidates.max(), 1))
    terms = grid.terms(candidates)
    log_rates, log_likelihoods = np.empty(n_genes), np.empty((n_genes, len(candidates)))

    def of_genes(genes: slice, cells: StandIns) -> None:
        log_rates[genes] = design.log_rates(cells.pooled(), common, ABUNDANCE_PRIOR)
        of_groups = grid.log_likelihoods(cells, pseudo_counts(cells, design.common_size, common), candidates, terms)
        log_likelihoods[genes] = of_groups[::2] + of_groups[1::2]

    design.map(of_genes, design.groups.blocks())
    return log_rates + np.log2(1e6), log_likelihoods
