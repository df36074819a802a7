"""The design's terms in zinb-factor: a gene's multiplier in each level of a column, within each kind of cell.

A change in a few genes makes no factor, so the factors alone average it away. But once the noise of single cells is
gone, a level's chance deviations would tell its cells from the others. So a column gets terms only if the genes
together show that it matters, and then only in the genes that show signs of it. Those terms are hardly shrunk.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special
from torch import Tensor

from scimc.arrays import Array
from scimc.methods import Context, Input, Stream
from scimc.methods.zinb_factor.evidence import TINY, Changes, Sums, deviances, factor_evidence, gene_evidence
from scimc.methods.zinb_factor.fitting import Fit
from scimc.methods.zinb_factor.model import Predictors
from scimc.methods.zinb_factor.noise import Noise, within_range
from scimc.methods.zinb_factor.strata import Strata
from scimc.methods.zinb_factor.tuning import blocks_of
from scimc.numerics.linalg.transposition import transposed
from scimc.numerics.networks.rows import Rows
from scimc.numerics.networks.training import as_array, as_tensor
from scimc.numerics.threads import map_on_threads

FEWEST_CELLS = 5  # smaller levels count as one
COLUMN_EVIDENCE = 6  # a column of no effect reaches it less than once in 200
# In the order of fitting, the log odds at which a term has half its weight. Losing a change between conditions is
# worse than keeping some noise.
HALF_WEIGHT = {Input.BATCH: 0, Input.SAMPLE: 0, Input.CONDITION: -3}
PLAIN_EVIDENCE = 6  # or this, in the counts themselves, for a change that the factors have taken up in part
SMALLEST_WEIGHT = 0.05
# The counts by which a level's multiplier is drawn to 1, and a kind's to the level's if the kinds are unlike or alike.
LEVEL_PRIOR, UNLIKE_PRIOR, ALIKE_PRIOR = 0.3, 0.2, 100
UNLIKE_DEVIANCE = 0.8  # of a kind; chance gives less than 1, as the factors were fitted to the same counts


@dataclass(frozen=True)
class Design:
    strata: Strata
    weights: dict[Input, Array]  # for each column that matters, kinds by levels by genes: from 0 to 1 for a whole term

    def genes_changed(self, role: Input) -> int:
        return int(np.count_nonzero(self.weights[role].max(axis=(0, 1)) > 0.5)) if role in self.weights else 0

    def with_terms(self, genes: Array) -> Array:
        """Their places among these genes."""
        return np.flatnonzero(sum(weights[..., genes].any(axis=(0, 1)) for weights in self.weights.values()))

    def multipliers(self, genes: Array, observed: Tensor, expected: Tensor) -> Tensor:
        """What brings the expected values to the observed ones in each level. All are genes by cells."""
        strata = self.strata
        seen, foretold = strata.sums(observed.T), strata.sums(expected.T)
        product = np.ones_like(seen)
        for role, weights in self.weights.items():
            ratios = _ratios(strata.table(seen, role), strata.table(foretold * product, role), weights[..., genes])
            product *= ratios[strata.kinds, strata.levels[role]]
        return strata.for_cells(product).T


def _ratios(observed: Array, expected: Array, weights: Array) -> Array:
    """All are kinds by levels by genes."""
    of_level = ((weights * observed).sum(axis=0) + LEVEL_PRIOR) / ((weights * expected).sum(axis=0) + LEVEL_PRIOR)
    misfit = (weights * (deviances(observed, expected * of_level) - UNLIKE_DEVIANCE * (expected > 0))).sum(axis=0)
    prior = np.where(misfit > 0, UNLIKE_PRIOR, ALIKE_PRIOR).astype(np.float32)
    return ((observed + prior) / (expected + prior / of_level)) ** weights


def find_design(fit: Fit, stream: Stream, by_gene: Rows, context: Context) -> Design | None:
    """`by_gene` has the counts of the first cells. None if no column matters."""
    columns = {role: _without_tiny_levels(stream.design[role]) for role in HALF_WEIGHT if role in stream.design}
    columns = {role: levels for role, levels in columns.items() if levels.any()}
    if not columns:
        return None
    factors, strengths = as_array(fit.cells[:, 1:]), as_array(fit.genes[:, 1:].norm(dim=0))
    strata = Strata(factors * strengths, columns, context.rng, context.device)
    tested = _tested_cells(columns.values(), by_gene.shape[1])
    if len(tested) > by_gene.shape[1]:
        by_gene = Rows(transposed(stream.of_cells(tested)), context.device)
    among_tested = strata.among(tested)
    beyond_factors, plain = _evidence_by_gene(fit, by_gene, tested, stream.totals, among_tested, context)

    weights = {}
    for role, levels in columns.items():
        changes, branches = Changes.judged_from(beyond_factors[role]), among_tested.branches(role) > 0
        if max(changes.evidence, factor_evidence(factors, levels, branches[:, strata.cell_kinds])) < COLUMN_EVIDENCE:
            continue
        # However many genes change, a gene's own evidence must not speak against it.
        margins = np.minimum(changes.log_odds - HALF_WEIGHT[role], beyond_factors[role])
        if role is Input.CONDITION:
            margins = np.maximum(margins, np.dstack(plain) - PLAIN_EVIDENCE)
        of_kinds = special.expit([2 * margins[with_kind].max(axis=0) for with_kind in branches.T])
        weights[role] = of_kinds * (of_kinds > SMALLEST_WEIGHT)
    return Design(strata, weights) if weights else None


def _without_tiny_levels(levels: Array) -> Array:
    return np.unique(np.where(np.bincount(levels)[levels] < FEWEST_CELLS, -1, levels), return_inverse=True)[1]


def _tested_cells(columns: Iterable[Array], n_sampled: int) -> Array:
    """The sample, and enough further cells of each small level to give it an equal share of one."""
    are_wanted = [pd.Series(levels).groupby(levels).cumcount() < n_sampled // (levels.max() + 1) for levels in columns]
    return np.union1d(np.arange(n_sampled), np.flatnonzero(np.any(are_wanted, axis=0)))


def _evidence_by_gene(
    fit: Fit, by_gene: Rows, tested: Array, totals: Array, strata: Strata, context: Context
) -> tuple[dict[Input, Array], list[Array]]:
    """Each column's, beyond what the factors expect; and the condition's in the plain counts, in blocks of genes."""
    cells = Predictors.of(fit.cells[tested])
    depths, all_genes = as_tensor(totals[tested, None], context.device), by_gene.all()

    def evidence(genes: slice) -> tuple[dict[Input, Array], list[Array]]:
        counts = by_gene[all_genes[genes]].T.contiguous()
        log_means = within_range((cells.regressors @ fit.genes[genes].T).add_(cells.offsets[:, None]))
        sums = _sums(strata, *Noise(fit.dispersions[genes], fit.curve).weighted(counts, log_means))
        of_columns = {role: gene_evidence(sums, strata, role) for role in strata.levels}
        if Input.CONDITION not in strata.levels:
            return of_columns, []
        return of_columns, [gene_evidence(_plain_sums(strata, counts, depths), strata, Input.CONDITION)]

    blocks, found = blocks_of(len(all_genes), len(tested), context.device), []
    for genes, own in zip(blocks, map_on_threads(evidence, blocks), strict=True):
        found.append(own)
        context.progress(genes.stop / len(all_genes))
    beyond_factors = {role: np.dstack([of_columns[role] for of_columns, _ in found]) for role in strata.levels}
    return beyond_factors, [block for _, plain in found for block in plain]


def _sums(strata: Strata, observed: Tensor, expected: Tensor) -> Sums:
    return Sums(strata.sums(observed), strata.sums(expected), strata.sums((observed - expected).square_()))


def _plain_sums(strata: Strata, counts: Tensor, depths: Tensor) -> Sums:
    """Depth alone says what to expect, since the change may have shaped the kinds. The noise is that within kinds."""
    observed, exposures = strata.sums(counts), strata.sums(depths)
    rates = strata.by_kind @ observed / (strata.by_kind @ exposures + TINY)
    residuals = strata.for_cells(rates[strata.kinds]).mul_(depths).sub_(counts)
    return Sums(observed, exposures / exposures.sum() * observed.sum(axis=0), strata.sums(residuals.square_()))
