"""Exact nearest neighbours among the rows of a wide sparse matrix, with no reduction of its dimensions."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from scimc.arrays import Array, Progress, Sparse, no_progress, spans

BLOCK_ENTRIES = 2_000_000
# A column that is non-zero in more of the rows than this is multiplied faster as a dense one.
DENSE_SHARE = 0.06


def row_products(points: Sparse) -> Iterator[tuple[slice, Array]]:
    """Some rows at a time, with their dot products with all rows."""
    n_points = points.shape[0]
    common = np.bincount(points.indices, minlength=points.shape[1]) > DENSE_SHARE * n_points
    # Double precision, because the rows' norms can be far larger than their differences.
    dense, rare = points[:, common].astype(np.float64).toarray(), points[:, ~common].astype(np.float64)
    rare_by_column = sparse.csr_array(rare.T)
    for rows in spans(n_points, max(BLOCK_ENTRIES // n_points, 256)):
        products = dense[rows] @ dense.T
        products += (rare[rows] @ rare_by_column).toarray()
        yield rows, products


def nearest_rows(points: Sparse, k: int, progress: Progress = no_progress) -> Array:
    """The indices of each row's k nearest others by Euclidean distance, in no order; or of all others, if fewer."""
    n_points = points.shape[0]
    k = min(k, n_points - 1)
    nearest = np.empty((n_points, k), np.intp)
    half_norms = (points.astype(np.float64) ** 2).sum(axis=1) / 2
    for rows, products in row_products(points):
        remoteness = np.subtract(half_norms, products, out=products)
        np.fill_diagonal(remoteness[:, rows], np.inf)
        nearest[rows] = np.argpartition(remoteness, k - 1, axis=1)[:, :k]
        progress(rows.stop / n_points)
    return nearest
