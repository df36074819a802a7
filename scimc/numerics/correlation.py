"""Pearson and Spearman correlations between the rows of dense or sparse matrices. Sparse input stays sparse."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from scimc.arrays import Array, Sparse, densified, spans
from scimc.numerics.sparse_neighbours import row_products

BLOCK_ENTRIES = 4_000_000


class Moments(NamedTuple):
    means: Array
    variances: Array  # over n - 1; exactly 0 for a constant row


def row_moments(matrix: Array | Sparse) -> Moments:
    n_rows, length = matrix.shape
    if sparse.issparse(matrix):
        stored = sparse.csr_array(matrix)
        n_stored = np.diff(stored.indptr)
        rows = np.repeat(np.arange(n_rows), n_stored)
        means = np.bincount(rows, stored.data, n_rows) / length
        squares = np.bincount(rows, (stored.data - means[rows]) ** 2, n_rows) + (length - n_stored) * means**2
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
    moments = row_moments(matrix)
    scales = inverse_spreads(moments, length)
    k = min(k, n_rows - 1)
    indices, values = np.empty((n_rows, k), np.intp), np.empty((n_rows, k), np.result_type(matrix.dtype, np.float32))
    for span, block in row_products(sparse.csr_array(matrix)):
        block -= length * moments.means[span, None] * moments.means
        block *= scales[span, None] * scales
        places = np.arange(len(block))
        block[places, places + span.start] = -np.inf
        for rank in range(k):
            best = indices[span, rank] = block.argmax(axis=1)
            values[span, rank] = block[places, best]
            block[places, best] = -np.inf
    return indices, values


def row_ranks(matrix: Sparse) -> Sparse:
    """Average ranks within each row of a non-negative matrix, less the rank that the row's zeros share.

    The shift keeps zeros zero and changes no correlation: Pearson's on these is Spearman's on the matrix.
    """
    ranks = matrix.astype(np.float32)
    ranks.eliminate_zeros()
    n_stored = np.diff(ranks.indptr)
    rows = np.repeat(np.arange(ranks.shape[0], dtype=np.int64), n_stored)
    # Positive floats sort as their bits do, so one sort of integers orders every row.
    keys = rows << 32 | ranks.data.view(np.int32)
    _, runs, lengths = np.unique(keys, return_inverse=True, return_counts=True)
    middles = np.cumsum(lengths) - (lengths - 1) / 2
    offsets = (ranks.shape[1] - n_stored - 1) / 2 - ranks.indptr[:-1]
    ranks.data = (middles[runs] + offsets[rows]).astype(np.float32)
    return ranks
