"""A quick, coarse model of counts: negative binomial around cluster means, with one dropout curve for all genes.

It is too coarse to impute with. It serves to tell dropouts from the zeros that sampling gives.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.optimize import minimize

from scimc.arrays import Array, spans
from scimc.data.elementary import log1p
from scimc.numerics.clustering.kmeans import kmeans
from scimc.numerics.linalg.decomposition import randomised_svd
from scimc.numerics.threads import map_on_threads

ROUNDS = 6
CURVE_ENTRIES = 60_000
CACHED_ENTRIES = 130_000  # fitted at once, so that temporary arrays stay in the processor's cache
CELLS_A_CLUSTER = 40
MAX_CLUSTERS = 12
COMPONENTS = 10
# Strengths of the priors that tie a cluster to the gene's mean, and a gene to the typical dispersion.
PROFILE_PRIOR = 2
DISPERSION_PRIOR = 10
# Where sampling gives zeros more often than this, an excess cannot be told from a lower mean.
TELLING_ZERO_CHANCE = 0.25
# In very bursty genes the model may expect too few zeros by up to this share.
MISFIT = 1 / 3
SMALLEST_TILT = 0.3


class Curve(NamedTuple):
    """The log odds of a dropout are `intercept + slope * ln(mean)`."""

    intercept: float
    slope: float

    def tilt(self, dispersions: Any) -> Any:
        """The mean of the counts that were lost over that of those left, for an array or a tensor.

        Dropout selects on each cell's own level, which adds the slope to the shape of that level's gamma distribution.
        """
        return (1 + self.slope * dispersions).clip(min=SMALLEST_TILT)


@dataclass(frozen=True)
class CoarseModel:
    counts: Array  # cells by genes, dense
    sizes: Array  # a cell
    clusters: Array  # a cell
    profiles: Array  # clusters by genes
    dispersions: Array  # a gene; the variance is mean + dispersion * mean^2
    curve: Curve | None

    def of_cells(self, cells: slice) -> "CoarseModel":
        return replace(self, counts=self.counts[cells], sizes=self.sizes[cells], clusters=self.clusters[cells])

    @cached_property
    def means(self) -> Array:
        """Before any dropout."""
        return self.sizes[:, None] * self.profiles[self.clusters]

    @cached_property
    def zero_chance(self) -> Array:
        """From sampling alone."""
        return np.exp(log1p(self.means * self.dispersions) / -self.dispersions)

    @cached_property
    def dropout_odds(self) -> Array:
        if self.curve is None:
            return np.zeros_like(self.means)
        return np.exp(np.clip(self.curve.intercept + self.curve.slope * np.log(self.means), -25, 25))

    @cached_property
    def kept(self) -> Array:
        """The chance that each entry is no dropout, given its count."""
        if self.curve is None:
            return np.ones_like(self.means)
        return np.maximum(self.zero_chance / (self.zero_chance + self.dropout_odds), self.counts > 0)

    def residuals(self) -> Array:
        """Pearson's, without the dropouts, and capped so that no single entry makes a component."""
        spread = np.sqrt(self.means * (1 + self.dispersions * self.means))
        return np.minimum(self.kept * (self.counts - self.means) / spread, 4)

    def components(self, rng: np.random.Generator) -> Array:
        """The cells' scores on the residuals' leading principal components."""
        return randomised_svd(self.residuals(), COMPONENTS, rng, iterations=2, centre=True).scores

    def excess_zeros(self) -> float:
        """Zeros beyond the negative binomial's, as a share of all entries. Only a telling excess is extrapolated."""
        excess = (self.counts == 0) - self.zero_chance
        counted = excess if self.has_dropouts() else excess * self._telling
        return max(float(counted.mean(dtype=np.float64)), 0)

    def has_dropouts(self) -> bool:
        """Whether excess zeros cause more error on the log scale than sampling does, and not in a few genes alone."""
        damage = np.log(1 + self.means) ** 2 * self._telling
        from_expected = np.einsum("ij,ij->j", self.zero_chance, damage)
        from_excess = damage.sum(axis=0, where=self.counts == 0) - from_expected
        from_sampling = (self.means / (1 + self.means) ** 2).sum(where=self._telling)
        by_chance = from_excess.std() * np.sqrt(len(from_excess))
        return bool(from_excess.sum() > max(from_sampling, MISFIT * from_expected.sum(), 3 * by_chance))

    @cached_property
    def _telling(self) -> Array:
        return self.zero_chance < TELLING_ZERO_CHANCE


def fit_one_population(counts: Array, rng: np.random.Generator, *, dropouts: bool) -> CoarseModel:
    """All cells share one profile. `counts` is dense float32."""
    totals = counts.sum(axis=1)
    # Under heavy dropout a total says which genes survived, more than how deep the cell is.
    sizes = np.ones_like(totals) if dropouts else (totals + 1) / (totals + 1).mean()
    profile = counts.mean(axis=0) + 1e-3 / len(counts)
    if dropouts:
        # Dropouts leave this ratio of factorial moments as it is.
        profile = np.maximum(profile, ((counts**2).mean(axis=0) / profile - 1) / 1.5)
    dispersions = np.full_like(profile, 0.3)
    start = CoarseModel(counts, sizes, np.zeros(len(counts), np.intp), profile[None], dispersions, None)
    return _refined(replace(start, curve=Curve(0, 0)) if dropouts else start, rng)


def fit_clusters(population: CoarseModel, rng: np.random.Generator) -> CoarseModel:
    """Split one population, so that genes which are off in some cells are not taken for dropouts."""
    counts = population.counts
    n_clusters = int(np.clip(len(counts) // CELLS_A_CLUSTER, 3, MAX_CLUSTERS))
    clusters = kmeans(population.components(rng), n_clusters, rng, starts=3).clusters
    members = _membership(clusters)
    # Starting from the rates of detection keeps a cluster's zeros from all passing as dropouts.
    expected = members @ ((1 - population.zero_chance) / (1 + population.dropout_odds))
    ratios = (members @ np.sign(counts) + 1) / (expected + 1)
    return _refined(replace(population, clusters=clusters, profiles=population.profiles * ratios), rng)


def fit_curve(start: Curve, is_zero: Array, log_means: Array, zero_chance: Array) -> Curve:
    """Maximum likelihood, with a faint pull to the origin for data that do not tell."""
    log_means, zero_chance = log_means.astype(np.float64), zero_chance.astype(np.float64) + 1e-30

    def loss(curve: Array) -> tuple[float, Array]:
        odds = np.exp(np.clip(curve[0] + curve[1] * log_means, -50, 50))
        of_zeros = odds + zero_chance
        by_logit = odds / (1 + odds) - is_zero * odds / of_zeros
        value = np.log(1 + odds).sum() - np.log(of_zeros) @ is_zero + 0.05 * curve @ curve
        return value, np.array([by_logit.sum(), by_logit @ log_means]) + 0.1 * curve

    fitted = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[(-20, 20), (-4, 4)], options={"ftol": 1e-6})
    return Curve(*fitted.x.tolist())


def _membership(clusters: Array) -> Array:
    return (np.arange(clusters.max() + 1)[:, None] == clusters).astype(np.float32)


def _pooled(values: Array, levels: Array) -> Array:
    """Each gene's mean over the genes nearest in level."""
    order, pooled = np.argsort(levels, kind="stable"), np.empty_like(values)
    pooled[order] = uniform_filter1d(values[order], max(len(values) // 10, 20))
    return np.maximum(pooled, 1e-9)


def _refined(model: CoarseModel, rng: np.random.Generator) -> CoarseModel:
    counts, members = model.counts, _membership(model.clusters)
    cells, genes = np.divmod(rng.choice(counts.size, min(counts.size, CURVE_ENTRIES), replace=False), counts.shape[1])
    unbiased = len(counts) / max(len(counts) - len(members), 1)
    parts = spans(len(counts), CACHED_ENTRIES // counts.shape[1])
    for _ in range(ROUNDS if model.curve else ROUNDS // 2):
        own_sizes, weights, sums = zip(*map_on_threads(partial(_weighed, model, members), parts), strict=True)
        sizes, (cluster_counts, exposures) = np.concatenate(own_sizes), np.sum(sums, axis=0) + 1e-4
        overall = cluster_counts.sum(axis=0) / exposures.sum(axis=0)
        profiles = (cluster_counts + PROFILE_PRIOR) / (exposures + PROFILE_PRIOR / overall)

        moved = partial(_spread, replace(model, sizes=sizes, profiles=profiles), unbiased)
        surplus, information = np.sum(list(map_on_threads(moved, zip(parts, weights, strict=True))), axis=0)
        information += 1e-6
        typical = np.clip(_pooled(surplus, overall) / _pooled(information, overall), 0.01, 5)
        dispersions = np.clip((surplus + DISPERSION_PRIOR * typical) / (information + DISPERSION_PRIOR), 1e-3, 20)

        curve = model.curve
        if curve:
            sampled, spread = sizes[cells] * profiles[model.clusters[cells], genes], dispersions[genes]
            curve = fit_curve(
                curve, counts[cells, genes] == 0, np.log(sampled), (1 + spread * sampled) ** (-1 / spread)
            )
        model = CoarseModel(counts, sizes, model.clusters, profiles, dispersions, curve)
    return model


def _weighed(model: CoarseModel, members: Array, cells: slice) -> tuple[Array, Array, Array]:
    """These cells' new sizes, their entries' weights for the dispersion, and the clusters' counts and exposures."""
    part, members = model.of_cells(cells), members[:, cells]
    damping = 1 / (1 + part.dispersions * part.means)
    weights = part.kept * damping
    observed, expected = part.counts * weights, part.means * weights
    sizes = part.sizes * (observed.sum(axis=1) + 1) / (expected.sum(axis=1) + 1)
    return sizes, weights * damping, np.stack([members @ observed, (members * sizes) @ weights])


def _spread(model: CoarseModel, unbiased: float, weighed: tuple[slice, Array]) -> Array:
    """For each gene, some cells' variance beyond Poisson's, and what they tell about it."""
    cells, weights = weighed
    counts, means = model.counts[cells], model.of_cells(cells).means
    surplus = np.einsum("ij,ij->j", weights, unbiased * (counts - means) ** 2 - counts)
    return np.stack([surplus, np.einsum("ij,ij,ij->j", weights, means, means)])
