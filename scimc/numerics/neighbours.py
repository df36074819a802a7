"""Exact nearest neighbours, without a cells-by-cells matrix."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from scimc.arrays import Array, Sparse

# Up to this many points, all distances at once cost less than importing a search structure.
ALL_PAIRS_POINTS = 1500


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
    if len(points) > ALL_PAIRS_POINTS:
        from sklearn.neighbors import NearestNeighbors

        distances, indices = NearestNeighbors(n_neighbors=k).fit(points).kneighbors()
        return indices, distances.astype(points.dtype)
    precise = points.astype(np.float64)
    squared = squared_distances(precise, precise)
    np.fill_diagonal(squared, np.inf)
    nearest = np.argpartition(squared, k - 1, axis=1)[:, :k]
    squared = np.take_along_axis(squared, nearest, axis=1)
    order = np.lexsort((nearest, squared))
    distances = np.sqrt(np.take_along_axis(squared, order, axis=1))
    return np.take_along_axis(nearest, order, axis=1), distances.astype(points.dtype)
