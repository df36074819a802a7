"""The negative binomial model of edgeR, on arrays of genes by cells. The variance is mean + dispersion mean^2."""

import math

import numpy as np
from numba import njit
from scipy import special

from scimc.analysis.differential.gamma_map import same_quantile
from scimc.arrays import Array

LARGE_SUM = 900


def fitted_rates(counts: Array, sizes: Array, dispersions: Array, prior: Array | None = None) -> Array:
    """Each gene's likeliest mean per unit of size. `prior` is added to each cell's counts, and twice to its size."""
    added = np.zeros(len(sizes)) if prior is None else prior
    return _newton_rates(np.ascontiguousarray(counts), added, sizes + 2 * added, dispersions)


def pseudo_counts(counts: Array, sizes: Array, common_size: float, dispersions: Array) -> Array:
    """The counts, had all cells been of one size: the average of a normal and a gamma map of quantiles."""
    rates, dispersion = fitted_rates(counts, sizes, dispersions)[:, None], dispersions[:, None]
    lift = 0.25 * (rates * min(sizes.min(), common_size) < 1e-14)
    means, new_means = rates * sizes + lift, rates * common_size + lift
    scales, new_scales = 1 + dispersion * means, 1 + dispersion * new_means
    moved = new_means + (counts - means) * np.sqrt(new_means * new_scales / (means * scales))

    positive = slice(None) if counts.all() else np.flatnonzero(counts > 0)
    new_shapes, new_scales = (np.repeat(part, len(sizes))[positive] for part in (new_means / new_scales, new_scales))
    values, means, scales = counts.ravel()[positive], means.ravel()[positive], scales.ravel()[positive]
    flat = moved.ravel()
    flat[positive] += new_scales * same_quantile(values / scales, means / scales, new_shapes)
    return 0.5 * flat.reshape(counts.shape)


def exact_p_values(first_sums: Array, second_sums: Array, n_first: int, n_second: int, dispersions: Array) -> Array:
    """Twice the smaller tail of the first group's sum of pseudo-counts, given both groups' total."""
    totals = np.maximum(first_sums.round() + second_sums.round(), 0)
    firsts = np.clip(first_sums.round(), 0, totals)
    large = np.minimum(firsts, totals - firsts) > LARGE_SUM
    tails = np.empty(len(totals))
    tails[~large] = _beta_binomial_tails(firsts[~large], totals[~large], n_first, n_second, dispersions[~large])
    tails[large] = _beta_tails(first_sums[large], second_sums[large], n_first, n_second, dispersions[large])
    return np.minimum(2 * tails, 1)


def _beta_tails(first_sums: Array, second_sums: Array, n_first: int, n_second: int, dispersions: Array) -> Array:
    totals = first_sums + second_sums
    means = totals / (n_first + n_second)
    shapes = means / (1 + dispersions * means)
    return np.minimum(
        special.betainc(n_first * shapes, n_second * shapes, (first_sums + 0.5) / totals),
        special.betainc(n_second * shapes, n_first * shapes, (second_sums + 0.5) / totals),
    )


@njit(cache=True, nogil=True, error_model="numpy")
def _beta_binomial_tails(firsts: Array, totals: Array, n_first: int, n_second: int, dispersions: Array) -> Array:
    """The chance of at most the sum seen, in the group that has less than its share."""
    tails = np.ones(len(totals))
    for gene in range(len(totals)):
        seen, total = firsts[gene], totals[gene]
        own, other = n_first / dispersions[gene], n_second / dispersions[gene]
        excess = seen * (n_first + n_second) - total * n_first
        if excess == 0:
            continue
        if excess > 0:
            seen, own, other = total - seen, other, own
        log_chance = _log_ways(seen, own) + _log_ways(total - seen, other) - _log_ways(total, own + other)
        term = relative_tail = 1.0
        while seen > 0 and term > 1e-17 * relative_tail:
            term *= seen * (total - seen + other) / ((seen - 1 + own) * (total - seen + 1))
            relative_tail += term
            seen -= 1
        tails[gene] = math.exp(log_chance + math.log(relative_tail))
    return tails


@njit(cache=True, nogil=True, inline="always")
def _log_ways(count: float, size: float) -> float:
    return math.lgamma(count + size) - math.lgamma(count + 1) - math.lgamma(size)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _newton_rates(counts: Array, added: Array, sizes: Array, dispersions: Array) -> Array:
    rates = np.zeros(len(counts))
    for gene in range(len(counts)):
        rate, dispersion = 0.0, dispersions[gene]
        for cell in range(len(sizes)):
            rate += (counts[gene, cell] + added[cell]) / sizes[cell]
        rate /= len(sizes)
        for _ in range(50 if rate > 0 else 0):
            slope = curvature = 0.0
            for cell in range(len(sizes)):
                count, mean = counts[gene, cell] + added[cell], rate * sizes[cell]
                weight = 1 / (1 + dispersion * mean)
                slope += (count - mean) * weight
                curvature += mean * (1 + dispersion * count) * weight * weight
            # Steps of at most 1 in the log always gain, and the error after a step is about its square.
            step = min(max(slope / curvature, -1.0), 1.0)
            rate *= math.exp(step)
            if abs(step) < 1e-5:
                break
        rates[gene] = rate
    return rates
