"""How far apart the groups of a partition lie."""

import numpy as np
from scipy import sparse

from scimc.arrays import Array, spans
from scimc.numerics.neighbours.dense import squared_distances

DISTANCES_AT_ONCE = 500_000


def silhouette(points: Array, groups: Array, among: Array | None = None) -> float:
    return float(silhouette_widths(points, groups, among).mean())


def silhouette_widths(points: Array, groups: Array, among: Array | None = None) -> Array:
    """Of the points `among`, each measured against all points, so the cost is linear."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    membership = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    points = points - points.mean(axis=0, dtype=np.float64)
    among = np.arange(len(points)) if among is None else among
    found = np.empty(len(among))
    for span in spans(len(among), max(DISTANCES_AT_ONCE // len(points), 64)):
        squared = squared_distances(points, points[among[span]])
        sums = (membership @ np.sqrt(squared, out=squared)).T
        rows, own = np.arange(len(sums)), codes[among[span]]
        within = sums[rows, own] / np.maximum(sizes[own] - 1, 1)
        sums[rows, own] = np.inf
        nearest = (sums / sizes).min(axis=1)
        widths = (nearest - within) / np.maximum(np.maximum(nearest, within), np.finfo(float).tiny)
        found[span] = np.where(sizes[own] > 1, widths, 0)
    return found
