"""Clusters as mclust finds them: Gaussian mixtures with full covariances, the number chosen by BIC."""

from typing import NamedTuple

import numpy as np

from scimc.analysis.trajectory.agglomeration import agglomerate
from scimc.arrays import Array
from scimc.errors import NotApplicable

CLUSTER_COUNTS = range(2, 10)
MAX_START_POINTS = 2000
TOLERANCE, MAX_ROUNDS = 1e-5, 1000
SINGULAR = 1e-12  # a cluster's variance in some direction, as a share of the points' largest


class _Fit(NamedTuple):
    bic: float
    clusters: Array


def mixture_clusters(points: Array, rng: np.random.Generator) -> Array:
    """Each point's cluster, numbered from 0 without gaps."""
    n_points = len(points)
    starters = np.sort(rng.permutation(n_points)[:MAX_START_POINTS])
    # With each point's powers up to 2 laid out once, either step of EM is one matrix product.
    extended = np.vstack([np.ones(n_points), points.T])
    rows, columns = np.triu_indices(len(extended))
    powers = extended[rows] * extended[columns]
    fits = []
    for partition in agglomerate(points[starters], CLUSTER_COUNTS):
        shares = np.zeros((partition.max() + 1, n_points))
        shares[partition, starters] = 1
        if fit := _expectation_maximisation(powers, shares, len(extended), SINGULAR * points.var(axis=0).max()):
            fits.append(fit)
    if not fits:
        raise NotApplicable("TSCAN finds no clusters here: in every mixture, one collapses onto a few cells.")
    return np.unique(max(fits, key=lambda fit: fit.bic).clusters, return_inverse=True)[1]


def _expectation_maximisation(powers: Array, shares: Array, side: int, least_variance: float) -> _Fit | None:
    """None if a covariance turns singular.

    The Cholesky factor of a cluster's moments of (1, x) holds that of its covariance, and their inverse gives
    1 + the squared Mahalanobis distance.
    """
    rows, columns = np.triu_indices(side)
    moments = np.empty((len(shares), side, side))
    previous = -np.inf
    for _ in range(MAX_ROUNDS):
        sums = shares @ powers.T
        sizes = sums[:, 0]
        moments[:, rows, columns] = moments[:, columns, rows] = sums / sizes[:, None]
        try:
            deviations = np.linalg.cholesky(moments).diagonal(axis1=1, axis2=2)[:, 1:]
        except np.linalg.LinAlgError:
            return None
        if deviations.min() ** 2 <= least_variance:
            return None
        coefficients = np.linalg.inv(moments)[:, rows, columns] * np.where(rows == columns, -0.5, -1)
        normaliser = np.log(deviations).sum(axis=1) + (side - 1) / 2 * np.log(2 * np.pi)
        coefficients[:, 0] += 0.5 + np.log(sizes / sizes.sum()) - normaliser
        shares = coefficients @ powers
        peaks = shares.max(axis=0)
        shares -= peaks
        np.exp(np.maximum(shares, -200, out=shares), out=shares)
        densities = shares.sum(axis=0)
        shares /= densities
        log_likelihood = float(np.log(densities).sum() + peaks.sum())
        if abs(log_likelihood - previous) < TOLERANCE * (1 + abs(log_likelihood)):
            break
        previous = log_likelihood
    n_parameters = len(shares) * len(powers) - 1
    return _Fit(2 * log_likelihood - n_parameters * np.log(shares.shape[1]), shares.argmax(axis=0))
