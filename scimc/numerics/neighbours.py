"""Exact nearest neighbours, without a cells-by-cells matrix."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from scimc.arrays import Array, Sparse, spans
from scimc.numerics.selection import smallest

# A tree beats comparing all pairs only for many points in few dimensions.
TREE_POINTS = 5000
TREE_DIMENSIONS = 5
BLOCK_POINTS = 256
BLOCK_ENTRIES = 1_000_000
SPARE_CANDIDATES = 4
# A generous bound on what single precision does to a squared distance, as a share of the points' squared norms.
ROUNDING = 1e-5


class Neighbours(NamedTuple):
    """Each point's neighbours, nearest first."""

    indices: Array
    distances: Array

    def graph(self, weights: Array | None = None) -> Sparse:
        """Row i holds point i's weights on its neighbours; ones by default."""
        n_points, k = self.indices.shape
        values = np.ones(n_points * k, np.float32) if weights is None else weights.flatten()
        row_starts = np.arange(n_points + 1, dtype=np.int32) * k
        return sparse.csr_array((values, self.indices.astype(np.int32).ravel(), row_starts), (n_points, n_points))


def squared_distances(points: Array, others: Array) -> Array:
    squared = points @ others.T
    squared *= -2
    squared += np.einsum("ij,ij->i", points, points)[:, None]
    squared += np.einsum("ij,ij->i", others, others)
    return np.maximum(squared, 0, out=squared)


def nearest_neighbours(points: Array, k: int, *, include_self: bool = True) -> Neighbours:
    """The k nearest by Euclidean distance, or all there are. With `include_self`, each point is its own first."""
    n_points = len(points)
    n_others = min(k - include_self, n_points - 1)
    indices, distances = _nearest_others(points, n_others)
    if not include_self:
        return Neighbours(indices, distances)
    own_distance = np.zeros((n_points, 1), distances.dtype)
    return Neighbours(np.column_stack([np.arange(n_points), indices]), np.hstack([own_distance, distances]))


def _nearest_others(points: Array, k: int) -> tuple[Array, Array]:
    if k == 0:
        return np.empty((len(points), 0), np.intp), np.empty((len(points), 0), points.dtype)
    if len(points) > TREE_POINTS and points.shape[1] <= TREE_DIMENSIONS:
        from sklearn.neighbors import NearestNeighbors

        distances, indices = NearestNeighbors(n_neighbors=k).fit(points).kneighbors()
        return indices, distances.astype(points.dtype)
    centred = points - points.mean(axis=0, dtype=np.float64)
    norms = np.einsum("ij,ij->i", centred, centred)
    n_candidates = min(k + SPARE_CANDIDATES, len(points) - 1)
    indices, squared = _search(centred, norms, np.arange(len(points)), n_candidates, np.float32)
    # Where even the last spare is within rounding of the kth, single precision may have missed a nearer point.
    unsure = np.flatnonzero(squared[:, -1] - squared[:, k - 1] <= ROUNDING * (norms + squared[:, -1]))
    if len(unsure):
        indices[unsure], squared[unsure] = _search(centred, norms, unsure, n_candidates, np.float64)
    return np.ascontiguousarray(indices[:, :k]), np.sqrt(squared[:, :k]).astype(points.dtype)


def _search(points: Array, norms: Array, queries: Array, k: int, precision: type) -> tuple[Array, Array]:
    """The others that seem nearest in the given precision, with their true squared distances and in their order."""
    # With the norms as one more coordinate, a single product ranks all points by their distance from a query.
    targets: Array = np.column_stack([-2 * points, norms]).astype(precision)
    indices, squared = np.empty((len(queries), k), np.intp), np.empty((len(queries), k))
    for part in spans(len(queries), min(BLOCK_POINTS, BLOCK_ENTRIES // (k * targets.shape[1]))):
        own = queries[part]
        remoteness: Array = np.column_stack([points[own], np.ones(len(own))]).astype(precision) @ targets.T
        remoteness[np.arange(len(own)), own] = np.inf
        indices[part] = smallest(remoteness, k)
        offsets = points[indices[part]]
        offsets -= points[own, None]
        squared[part] = np.einsum("ijk,ijk->ij", offsets, offsets)
    order = np.lexsort((indices, squared))
    return np.take_along_axis(indices, order, axis=1), np.take_along_axis(squared, order, axis=1)
