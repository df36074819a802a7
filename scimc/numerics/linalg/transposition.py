"""Turns a large sparse matrix around on all threads. scipy's own way has one, and writes all over the memory."""

import numpy as np
from scipy import sparse

from scimc.arrays import Array, Sparse
from scimc.data.sparse_rows import by_rows, index_type, room_beside, row_spans, rows_in
from scimc.numerics.threads import map_on_threads, run_on_threads

BAND_VALUES = 500_000  # a band is turned within the processor's cache
LEAST_RUN = 16  # of a band's values in one column, on average


def transposed(matrix: Sparse) -> Sparse:
    """`matrix.T`, stored by row."""
    n_rows, n_columns = matrix.shape
    bands = row_spans(matrix.indptr, max(BAND_VALUES, LEAST_RUN * n_columns))
    if len(bands) < 2 or room_beside(matrix):
        return by_rows(matrix.T)

    def lengths_in(band: slice) -> Array:
        return np.bincount(rows_in(matrix, band).indices, minlength=n_columns)

    lengths = np.array(list(map_on_threads(lengths_in, bands)))
    indptr: Array = np.append(0, lengths.sum(axis=0).cumsum()).astype(index_type(matrix.nnz))
    starts = indptr[:-1] + lengths.cumsum(axis=0) - lengths
    data, indices = np.empty(matrix.nnz, matrix.dtype), np.empty(matrix.nnz, indptr.dtype)

    def turn(number: int) -> None:
        band = rows_in(matrix, bands[number]).tocsc()
        places = np.repeat(starts[number] - band.indptr[:-1], lengths[number]) + np.arange(band.nnz)
        data[places], indices[places] = band.data, band.indices + bands[number].start

    run_on_threads(turn, range(len(bands)))
    return sparse.csr_array((data, indices, indptr), (n_columns, n_rows))
