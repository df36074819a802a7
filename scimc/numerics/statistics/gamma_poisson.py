"""SAVER's posterior: each count is Poisson around a gamma prior, whose mean is given and whose variance is fitted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy import sparse
from scipy.special import gammaln, softmax

from scimc.arrays import Array, Progress, Sparse, spans
from scimc.data.blocks import BlockMatrix
from scimc.numerics.linalg.transposition import transposed
from scimc.numerics.statistics.condensing import condensed
from scimc.numerics.statistics.correlation import row_moments
from scimc.numerics.statistics.ragged import Ragged
from scimc.numerics.threads import map_on_threads

# The prior's variance is a gene's dispersion times its mean to one of these powers.
CONSTANT_CV, CONSTANT_FANO, CONSTANT_VARIANCE = POWERS = (2, 1, 0)
NO_DISPERSION = 1e-5
GOLDEN = (5**0.5 - 1) / 2
SEARCH_STEPS = 12
QUADRATURE_POINTS = 10
CHUNK_ENTRIES, FEWEST_GENES = 1_000_000, 32
MOST_LISTED = 100  # beyond this count, two log-gammas at each try cost less than a term for each molecule once


def posterior_means(counts: Sparse, prior_means: Callable[[slice], Array], progress: Progress) -> BlockMatrix:
    """Expected counts, cells by genes like `counts`.

    `prior_means(genes)` is genes by cells, positive, and for cells of the mean depth. No gene may be all zero.
    """
    by_gene, size_factors = transposed(counts), size_factors_of(counts)
    n_genes, n_cells = by_gene.shape
    powers, dispersions = np.empty(n_genes), np.empty(n_genes, np.float32)
    chunks = spans(n_genes, max(FEWEST_GENES, CHUNK_ENTRIES // n_cells))
    fits = map_on_threads(lambda genes: fit_variances(by_gene[genes], size_factors, prior_means(genes)), chunks)
    for genes, fit in zip(chunks, fits, strict=True):
        powers[genes], dispersions[genes] = fit
        progress(genes.stop / n_genes)
    sizes = size_factors.astype(np.float32)

    def read(genes: slice) -> Array:
        means = prior_means(genes).astype(np.float32, copy=False)
        rates = np.ones_like(means)
        for power in (CONSTANT_CV, CONSTANT_VARIANCE):
            rates[powers[genes] == power] = means[powers[genes] == power] ** (1 - power)
        rates /= dispersions[genes, None]
        estimates = means * rates
        estimates += by_gene[genes].toarray()
        rates += sizes
        estimates /= rates
        estimates *= 1000
        np.ceil(estimates, out=estimates)
        estimates *= sizes / 1000
        return estimates.T

    return BlockMatrix(counts.shape, read)


def size_factors_of(counts: Sparse) -> Array:
    totals = counts.sum(axis=1, dtype=np.float64)
    return totals / totals.mean()


def fit_variances(counts: Sparse, size_factors: Array, means: Array) -> tuple[Array, Array]:
    """Each gene's likeliest power and its dispersion. Genes are rows."""
    normalised = sparse.csr_array(
        (counts.data / size_factors[counts.indices], counts.indices, counts.indptr), counts.shape
    )
    level, variance = row_moments(normalised)
    variance = np.maximum(variance, 1e-12 * level**2)
    varying = np.flatnonzero(np.ptp(means, axis=1) > 0)
    dispersions, likelihoods = np.ones((2, len(POWERS), len(means)))
    likelihoods[:] = -np.inf
    for model, power in enumerate(POWERS):
        # Around a constant mean the three models are one.
        genes = np.arange(len(means)) if power == CONSTANT_FANO else varying
        if len(genes):
            likelihood = _Likelihood.of(counts[genes], size_factors, means[genes], power)
            upper = variance[genes] / level[genes] ** power
            dispersions[model, genes], likelihoods[model, genes] = _fit_dispersions(likelihood, upper)
    best = likelihoods.argmax(axis=0)
    return np.array(POWERS)[best], dispersions[best, np.arange(len(means))]


@dataclass(frozen=True)
class _Likelihood:
    """Of each gene's dispersion d, up to a constant that the three models share.

    With a cell's shape a and scale s at d = 1, a count y adds log(1 + kd/a) for each k below y, less
    (y + a/d) log(1 + sd). All three are sums of log(1 + cd), so each is condensed once, and a try costs little.
    """

    molecules: Ragged  # k/a
    seen: Ragged  # s, y times
    everywhere: Ragged  # s, a times
    unlisted: Ragged  # a, with y for its repeats, where y is large or a fraction

    @classmethod
    def of(cls, counts: Sparse, size_factors: Array, means: Array, power: int) -> Self:
        means = means.astype(np.float64, copy=False)
        shapes, scales = means ** (2 - power), size_factors * means ** (power - 1)
        seen = Ragged.of(counts)
        at_seen = seen.spread(np.arange(len(means))), counts.indices
        is_unlisted = (seen.values > MOST_LISTED) | (seen.values % 1 > 0)
        n_terms = np.where(is_unlisted, 0, seen.values - 1).astype(np.intp)
        starts = np.append(0, np.cumsum(n_terms))
        ks = np.arange(1, starts[-1] + 1) - np.repeat(starts[:-1], n_terms)
        unlisted = np.flatnonzero(is_unlisted)
        return cls(
            condensed(Ragged(ks / np.repeat(shapes[at_seen], n_terms), np.ones(len(ks)), starts[seen.bounds])),
            condensed(Ragged(scales[at_seen], seen.values, seen.bounds)),
            condensed(Ragged(scales.ravel(), shapes.ravel(), np.arange(len(means) + 1) * len(size_factors))),
            Ragged(shapes[at_seen][unlisted], seen.values[unlisted], np.searchsorted(unlisted, seen.bounds)),
        )

    def __call__(self, dispersions: Array) -> Array:
        def logs(rows: Ragged) -> Array:
            return _row_sums(rows, rows.repeats * np.log1p(rows.values * rows.spread(dispersions)))

        shapes, counts = self.unlisted.values / self.unlisted.spread(dispersions), self.unlisted.repeats
        rising = _row_sums(self.unlisted, gammaln(shapes + counts) - gammaln(shapes) - counts * np.log(shapes))
        return logs(self.molecules) + rising - logs(self.seen) - logs(self.everywhere) / dispersions

    def of_genes(self, genes: Array) -> "_Likelihood":
        return _Likelihood(*(rows.take(genes) for rows in vars(self).values()))


def _row_sums(rows: Ragged, terms: Array) -> Array:
    """Rows may be empty."""
    return np.add.reduceat(np.append(terms, 0), rows.bounds[:-1]) * (rows.bounds[1:] > rows.bounds[:-1])


def _fit_dispersions(likelihood: _Likelihood, upper: Array) -> tuple[Array, Array]:
    """The dispersions and their likelihoods. One that is hardly likelier than none becomes a weighted mean."""
    lower = np.minimum(NO_DISPERSION, upper / 100)
    dispersions, peaks = _golden_section(likelihood, np.maximum(lower, upper / 10_000), upper)
    flat = np.flatnonzero(peaks - likelihood(lower) < 0.5)
    if len(flat):
        likelihood = likelihood.of_genes(flat)
        reach = _falls_to(likelihood, peaks[flat] - 10, dispersions[flat], upper[flat])
        nodes, weights = leggauss(QUADRATURE_POINTS)
        grid = np.expm1(np.expm1((nodes + 1) / 2) / 2)[:, None] * reach
        shares = softmax(np.array([likelihood(point) for point in grid]) + np.log(weights)[:, None], axis=0)
        dispersions[flat] = (shares * grid).sum(axis=0)
        peaks[flat] = likelihood(dispersions[flat])
    return dispersions, peaks


def _golden_section(likelihood: _Likelihood, lower: Array, upper: Array) -> tuple[Array, Array]:
    """The highest points and their heights, searched on the log scale."""
    near, far = np.log(lower), np.log(upper)
    best = far + GOLDEN * (near - far)
    peaks = likelihood(np.exp(best))
    for _ in range(SEARCH_STEPS):
        trial = near + GOLDEN * (far - near)
        heights = likelihood(np.exp(trial))
        better = heights > peaks
        near, far = np.where(better, best, trial), np.where(better, far, near)
        best, peaks = np.where(better, trial, best), np.maximum(heights, peaks)
    return np.exp(best), peaks


def _falls_to(likelihood: _Likelihood, floor: Array, start: Array, upper: Array) -> Array:
    """Where the likelihood falls to `floor` beyond `start`, roughly; `upper` if it never does."""
    reach = upper.copy()
    steep = np.flatnonzero(likelihood(upper) < floor)
    if len(steep):
        likelihood, low, high = likelihood.of_genes(steep), start[steep], upper[steep]
        for _ in range(6):
            middle = np.sqrt(low * high)
            above = likelihood(middle) > floor[steep]
            low, high = np.where(above, middle, low), np.where(above, high, middle)
        reach[steep] = np.sqrt(low * high)
    return reach
