"""Gene-gene correlations of the expression behind the counts. docs/evidence-advice.md has the formulas.

Sampling noise is independent between genes. It adds to their variances but not to their covariances, so it weakens
plain correlations. Here it is taken out of the variances, and the test is of the covariance: no value is imputed.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special, stats

from scimc.analysis.verdict.diagnosis import has_umi_dropouts, size_of_one
from scimc.arrays import Array, Sparse
from scimc.data.scale import are_expected_counts
from scimc.data.units import cell_totals
from scimc.errors import NotApplicable
from scimc.numerics.statistics.dropout_model import fit_one_population

FEWEST_CELLS = 20
FEWEST_DETECTIONS = 10
BEYOND_NOISE = 2  # standard errors, by which an informative gene's variance exceeds that of sampling
DISPERSIONS = (0.01, 2)
DEPTH_TERMS = 4
TYPICAL_CORRELATION = 0.4  # the spread of a prior around 0, which holds back the estimates for genes with few counts
WEIGHTS = (0.1, 1)


class Coexpression(NamedTuple):
    """Both are genes by genes, with zeros on the diagonal."""

    correlations: Array
    z_scores: Array  # standard normal for unrelated genes


def informative_genes(counts: Sparse, limit: int) -> Array:
    """Those that vary most beyond depth and sampling, by Pearson's chi-squared, in ascending order."""
    n_cells, totals = counts.shape[0], cell_totals(counts)
    if n_cells < FEWEST_CELLS:
        raise NotApplicable(f"Correlations between genes need at least {FEWEST_CELLS} cells with counts.")
    sums = counts.sum(axis=0, dtype=np.float64)
    statistics = ((totals.sum() / totals) @ counts.power(2) / np.maximum(sums, 1e-30) - sums) / size_of_one(counts)
    varies = statistics > n_cells + BEYOND_NOISE * np.sqrt(2 * n_cells)
    genes = np.flatnonzero(varies & (counts.sign().sum(axis=0) >= FEWEST_DETECTIONS))
    if len(genes) < 2:
        raise NotApplicable("Fewer than two genes vary beyond sampling noise, so there is nothing to correlate.")
    return np.sort(genes[np.argsort(-statistics[genes], kind="stable")[:limit]])


def coexpression(counts: Sparse, genes: Array, rng: np.random.Generator) -> Coexpression:
    """Among cells of equal depth. `counts` holds all genes, and no empty cell."""
    values, totals = counts[:, genes].toarray() / size_of_one(counts), cell_totals(counts)
    # Normalising hides a cell's depth from its total, but not from the number of its genes.
    depths = [totals] if are_expected_counts(counts.data) else [totals, counts.sign().sum(axis=1)]
    if has_umi_dropouts(counts, rng):
        model = fit_one_population(values, rng, dropouts=True)
        means, dispersions, kept = model.means, model.dispersions, model.kept
        depths.append(model.sizes)  # here a total says which genes survived, more than how deep the cell is
    else:
        means = np.outer(totals / totals.sum(), values.sum(axis=0)).astype(np.float32)
        dispersions, kept = ((values - means) ** 2 - means).sum(axis=0) / (means**2).sum(axis=0), None

    # Nearly the posterior mean of the log expression: a cell with few counts of a gene has little say about it.
    prior = 1 / np.clip(dispersions, *DISPERSIONS)
    scores, noise = np.log((values + prior) / (means + prior)), _sampling_variances(values, prior)
    if kept is not None:
        scores = kept * (scores - np.average(scores, axis=0, weights=kept))
    trends = _trends(depths)
    scores -= trends @ (trends.T @ scores)

    products = scores.T @ scores
    np.fill_diagonal(products, 0)
    errors, skewness = _by_chance(scores, trends)
    spreads = np.sqrt(_real_variances(scores, noise, kept))
    scales = (len(scores) if kept is None else kept.T @ kept) * np.outer(spreads, spreads)
    correlations = products / scales / (1 + (errors / scales / TYPICAL_CORRELATION) ** 2)
    return Coexpression(np.clip(correlations, -1, 1), _without_skew(products / errors, skewness))


def _trends(depths: list[Array]) -> Array:
    """An orthonormal basis of the smooth functions of depth. Equal depths leave only the constant."""
    logs = [np.log(depth.astype(np.float64) / depth.mean()) for depth in depths]
    terms = np.hstack([np.vander(log / max(log.std(), 1e-3), DEPTH_TERMS) for log in logs])
    return linalg.orth(terms, rcond=1e-3).astype(np.float32)


def _sampling_variances(values: Array, prior: Array) -> Array:
    """Of ln(count + prior) for a Poisson count: two terms of the series in its differences, each without bias."""
    own, less_one, less_two = (np.log(np.maximum(values - step, 0) + prior) for step in range(3))
    return (
        values * (own - less_one) ** 2 - values * np.maximum(values - 1, 0) * (own - 2 * less_one + less_two) ** 2 / 2
    )


def _real_variances(scores: Array, noise: Array, kept: Array | None) -> Array:
    """Never under what could be told from none, or a gene that hardly varies would seem to correlate perfectly."""
    excess = scores**2 - noise
    floor = BEYOND_NOISE * excess.std(axis=0) / np.sqrt(len(scores)) + 1e-12
    return np.maximum(excess.mean(axis=0), floor) / (1 if kept is None else kept.mean(axis=0))


def _by_chance(scores: Array, trends: Array) -> tuple[Array, Array]:
    """The standard deviation and skewness of two unrelated genes' sum of products.

    Both scatter more at some depths, so each gene's moments are taken as functions of depth.
    """
    n_cells, n_trends = trends.shape
    squares = scores**2
    second, third = ((trends.T @ powers).astype(np.float64) for powers in (squares, squares * scores))
    sums = squares.sum(axis=0)
    variances = np.maximum(second.T @ second / (1 - n_trends / n_cells), np.outer(sums, sums) / (n_cells - n_trends))
    errors = np.sqrt(variances + 1e-30)
    return errors, third.T @ third / errors**3


def _without_skew(z_scores: Array, skewness: Array) -> Array:
    """Two rare genes now and then meet in one cell. Wilson and Hilferty's cube root shortens that long tail."""
    sizes, outwards = np.abs(z_scores), np.maximum(np.sign(z_scores) * skewness, 1e-6)
    return np.sign(z_scores) * np.minimum(sizes, 6 / outwards * (np.cbrt(1 + outwards * sizes / 2) - 1) + outwards / 6)


def p_values_and_fdr(z_scores: Array) -> tuple[Array, Array]:
    """Two-sided, and by Benjamini and Hochberg's rule with weights. Both are filled above the diagonal only.

    A pair weighs more if each of its genes has other partners. The pair's own score is no part of its weight.
    """
    n_genes, squares = len(z_scores), z_scores**2
    pairs = np.triu_indices(n_genes, 1)
    with_others = np.clip((squares.sum(axis=1, keepdims=True) - squares) / max(n_genes - 2, 1) - 1, *WEIGHTS)
    weights = (with_others * with_others.T)[pairs]
    p_values, fdr = np.ones(z_scores.shape), np.ones(z_scores.shape)
    p_values[pairs] = 2 * special.ndtr(-np.abs(z_scores[pairs]))
    fdr[pairs] = stats.false_discovery_control(np.minimum(p_values[pairs] * weights.mean() / weights, 1))
    return p_values, np.maximum(fdr, p_values)
