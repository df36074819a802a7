"""Pearson and Spearman correlations between the rows of dense or sparse matrices. Sparse input stays sparse."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from scimc.arrays import Array, Sparse, densified, spans
from scimc.data.sparse_rows import row_spans

BLOCK_ENTRIES = 4_000_000
RANKED_VALUES = 500_000  # at a time
TILE_ROWS, TILE_ENTRIES = 1024, 50_000_000


class Moments(NamedTuple):
    means: Array
    variances: Array  # over n - 1; exactly 0 for a constant row


def row_moments(matrix: Array | Sparse) -> Moments:
    length = matrix.shape[1]
    if sparse.issparse(matrix):
        stored = sparse.csr_array(matrix)
        n_stored = np.diff(stored.indptr)

        def totals(terms: Array) -> Array:
            return sparse.csr_array((terms, stored.indices, stored.indptr), stored.shape) @ np.ones(length)

        means = totals(stored.data) / length
        offsets = np.repeat(means, n_stored)
        offsets -= stored.data
        squares = totals(np.square(offsets, out=offsets)) + (length - n_stored) * means**2
    else:
        means = matrix.mean(axis=1, dtype=np.float64)
        squares = matrix.var(axis=1, dtype=np.float64) * length
    return Moments(means, np.where(squares > 1e-20 * length * means**2, squares, 0) / max(length - 1, 1))


def inverse_spreads(moments: Moments, length: int) -> Array:
    """What gives each centred row unit length; 0 for a constant row, which thus correlates with nothing."""
    return 1 / np.sqrt(np.where(moments.variances > 0, moments.variances * (length - 1), np.inf))


def unit_rows(matrix: Array | Sparse) -> Array:
    """Dense rows, centred and of unit length, so that their products are correlations."""
    moments = row_moments(matrix)
    rows = densified(matrix) - moments.means.astype(np.result_type(matrix.dtype, np.float32))[:, None]
    rows *= inverse_spreads(moments, matrix.shape[1]).astype(rows.dtype)[:, None]
    return rows


def correlations(matrix: Array | Sparse) -> Array:
    """Pearson's, between all rows. Long rows are made dense a piece at a time."""
    n_rows, length = matrix.shape
    dtype = np.result_type(matrix.dtype, np.float32)
    moments = row_moments(matrix)
    means, scales = (part.astype(dtype)[:, None] for part in (moments.means, inverse_spreads(moments, length)))
    by_column = sparse.csc_array(matrix) if sparse.issparse(matrix) else matrix
    total = np.zeros((n_rows, n_rows), dtype)
    for columns in spans(length, max(BLOCK_ENTRIES // max(n_rows, 1), 2048)):
        piece = (densified(by_column[:, columns]) - means) * scales
        total += piece @ piece.T
    return np.clip(total, -1, 1, out=total)


def most_correlated(matrix: Array | Sparse, k: int) -> tuple[Array, Array]:
    """Each row's k most correlated other rows, best first and ties to the lower index, and those correlations."""
    n_rows, length = matrix.shape
    k = min(k, n_rows - 1)
    indices, values = np.zeros((n_rows, k), np.intp), np.full((n_rows, k), -np.inf, np.result_type(matrix.dtype, "f"))

    def offer(rows: slice, others: slice, block: Array) -> None:
        held, candidates, places = indices[rows].copy(), np.hstack([values[rows], block]), np.arange(len(block))
        for rank in range(k):
            best = candidates.argmax(axis=1)
            indices[rows, rank] = np.where(best < k, held[places, best % k], others.start + best - k)
            values[rows, rank], candidates[places, best] = candidates[places, best], -np.inf

    # Each pair of tiles is multiplied once, and serves the rows of both.
    tiles = spans(n_rows, min(TILE_ROWS, TILE_ENTRIES // length))
    for place, rows in enumerate(tiles):
        own = unit_rows(matrix[rows])
        block = own @ own.T
        np.fill_diagonal(block, -np.inf)
        offer(rows, rows, block)
        for others in tiles[place + 1 :]:
            block = own @ unit_rows(matrix[others]).T
            offer(rows, others, block)
            offer(others, rows, block.T)
    return indices, values


def row_ranks(matrix: Sparse) -> Sparse:
    """Average ranks within each row of a non-negative matrix, less the rank that the row's zeros share.

    The shift keeps zeros zero and changes no correlation: Pearson's on these is Spearman's on the matrix.
    """
    ranks = matrix.astype(np.float32)
    ranks.eliminate_zeros()
    for rows in row_spans(ranks.indptr, RANKED_VALUES):
        ranks.data[ranks.indptr[rows.start] : ranks.indptr[rows.stop]] = _stored_ranks(ranks[rows])
    return ranks


def _stored_ranks(matrix: Sparse) -> Array:
    n_stored = np.diff(matrix.indptr)
    rows = np.repeat(np.arange(matrix.shape[0], dtype=np.int64), n_stored)
    # Positive floats sort as their bits do, so one sort of integers orders every row.
    keys = rows << 32 | matrix.data.view(np.int32)
    _, runs, lengths = np.unique(keys, return_inverse=True, return_counts=True)
    middles = np.cumsum(lengths) - (lengths - 1) / 2
    offsets = (matrix.shape[1] - n_stored - 1) / 2 - matrix.indptr[:-1]
    return middles[runs] + offsets[rows]
