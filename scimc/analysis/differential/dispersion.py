"""Dispersions by conditional likelihood: one common to all genes, and each gene's own, shrunk towards a trend."""

import numpy as np
from scipy import optimize, special

from scimc.analysis.differential.interpolation import node_weights
from scimc.analysis.differential.stand_ins import StandIns
from scimc.arrays import Array

DOUBLINGS = np.linspace(-6, 6, 11)  # of the common dispersion, at which each gene's likelihood is tabulated
PRIOR_DEGREES = 10
TREND_SPAN = 0.3
NODE_STEP = 0.02


class CountGrid:
    """Nodes, even in log(count + origin), that stand in for pseudo-counts.

    Log-gammas are then needed at a thousand nodes, not at every entry. `origin` is the smallest 1 / dispersion.
    """

    def __init__(self, origin: float) -> None:
        self.origin = origin
        self.nodes = origin * np.expm1(NODE_STEP * np.arange(np.log1p(1e11 / origin) / NODE_STEP))

    def weights(self, cells: StandIns, pseudo_counts: Array) -> Array:
        """Runs by as many of the first nodes as are needed. Negative counts are taken as zero."""
        positions = np.log(1 + np.maximum(pseudo_counts, 0) * (1 / self.origin)) * (1 / NODE_STEP)
        return node_weights(positions, cells.weights, cells.bounds, min(int(positions.max()) + 4, len(self.nodes)))

    def terms(self, dispersions: Array) -> Array:
        """What a count at each node adds to the log-likelihood, for each dispersion."""
        return _log_rising(1 / dispersions, self.nodes[:, None])

    def log_likelihoods(self, cells: StandIns, pseudo_counts: Array, dispersions: Array, terms: Array) -> Array:
        """Runs by dispersions, given each run's sum."""
        weights = self.weights(cells, pseudo_counts)
        used = weights.shape[1]
        sums = weights @ self.nodes[:used]  # from the nodes too, so that the errors of interpolation cancel
        return weights @ terms[:used] - _log_rising(cells.sums(1)[:, None] / dispersions, sums[:, None])


class PooledLikelihood:
    """The conditional log-likelihood of all the genes and groups tallied, as a function of one dispersion."""

    def __init__(self) -> None:
        self.grid = CountGrid(origin=0.01)

    def tally(self, cells: StandIns, pseudo_counts: Array) -> tuple[Array, Array, Array]:
        """Each node's weight, and each run's sum and size."""
        weights = self.grid.weights(cells, pseudo_counts)
        used = weights.shape[1]
        of_nodes = np.pad(weights.sum(axis=0), (0, len(self.grid.nodes) - used))
        return of_nodes, weights @ self.grid.nodes[:used], cells.sums(1)

    def likeliest(self, tallies: list[tuple[Array, Array, Array]]) -> float:
        of_nodes, *of_runs = zip(*tallies, strict=True)
        weights, (sums, group_sizes) = np.sum(of_nodes, axis=0), map(np.concatenate, of_runs)

        def loss(share: float) -> float:
            size = 1 / share - 1
            return _log_rising(group_sizes * size, sums).sum() - weights @ _log_rising(size, self.grid.nodes)

        share = optimize.minimize_scalar(loss, bounds=(1e-4, 100 / 101), options={"xatol": 1e-6}).x
        return float(share / (1 - share))


def shrunken_doublings(log_likelihoods: Array, abundances: Array, residual_degrees: int) -> Array:
    """Where each gene's likelihood peaks, once that of the genes of like abundance has been mixed in."""
    n_genes = len(abundances)
    order = np.argsort(abundances, kind="stable")
    width = int(TREND_SPAN * n_genes)
    starts = np.maximum(np.arange(n_genes) - (width + 1) // 2 + 1, 0)
    stops = np.minimum(np.arange(n_genes) + width // 2 + 1, n_genes)
    heights = log_likelihoods - log_likelihoods.max(axis=1, keepdims=True)
    running = np.pad(heights[order], ((1, 0), (0, 0))).cumsum(axis=0)
    heights[order] += PRIOR_DEGREES / residual_degrees * (running[stops] - running[starts]) / (stops - starts)[:, None]
    return DOUBLINGS[0] + (DOUBLINGS[1] - DOUBLINGS[0]) * _spline_peaks(heights)


def _log_rising(start: Array | float, length: Array) -> Array:
    return special.gammaln(start + length) - special.gammaln(start)


def _spline_peaks(heights: Array) -> Array:
    """The position of each row's maximum on a cubic spline, sought on either side of its highest knot."""
    rows, n_knots = np.arange(len(heights)), heights.shape[1]
    bends = heights @ _second_derivatives(n_knots).T
    top = heights.argmax(axis=1)
    peaks, highest = top.astype(float), heights[rows, top]
    for start in (np.maximum(top - 1, 0), np.minimum(top, n_knots - 2)):
        quadratic, cubic = bends[rows, start] / 2, (bends[rows, start + 1] - bends[rows, start]) / 6
        linear = heights[rows, start + 1] - heights[rows, start] - quadratic - cubic
        with np.errstate(divide="ignore", invalid="ignore"):
            offset = linear / (np.sqrt(quadratic**2 - 3 * linear * cubic) - quadratic)
            height = heights[rows, start] + offset * (linear + offset * (quadratic + offset * cubic))
        better = (offset > 0) & (offset < 1) & (height > highest)
        peaks[better], highest[better] = (start + offset)[better], height[better]
    return peaks


def _second_derivatives(n_knots: int) -> Array:
    """The linear map from heights to a spline's second derivatives, with Forsythe, Malcolm and Moler's ends."""
    identity = np.eye(n_knots)
    first, second, third = (np.diff(identity, order, axis=0) for order in (1, 2, 3))
    ends = [0, -1]  # where the third derivative is that of the cubic through the last four knots
    return np.linalg.solve(np.vstack([identity[1:-1] + second / 6, first[ends]]), np.vstack([second, third[ends]]))
