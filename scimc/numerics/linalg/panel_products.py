"""Products of a large sparse matrix with wide blocks, a panel of its columns and a strip of the block's at a time.

A panel reads so little of the block that it stays in the processor's cache. Otherwise each product grows slower,
value for value, as cells are added.
"""

from collections.abc import Callable
from functools import reduce
from operator import iadd

import numpy as np
from scipy import sparse

from scimc.arrays import Array, Sparse, spans
from scimc.numerics.threads import map_on_threads, run_on_threads

# This many multiplications, with blocks at least this wide, repay the half second that loading numba takes.
COMPILED_WORK, COMPILED_WIDTH = 1.5e9, 32
CACHE_LINE_BYTES = 64
PANEL_COLUMNS = 2000
FEWEST_PANELS = 2.5  # that repay the cutting
# With fewer entries in a panel's row, going over the sums once for each panel costs more than the cache saves.
FEWEST_ROW_ENTRIES = 32
BAND_ENTRIES = 1_000_000  # of the matrix, for one thread at a time


def panel_multiplier(matrix: Array | Sparse, width: int, repeats: int) -> Callable[[Array], Array]:
    """The quickest `matrix @ block` for about `repeats` blocks of `width` columns, in the block's precision."""
    if not sparse.issparse(matrix):
        return lambda block: matrix @ block
    if width < COMPILED_WIDTH or matrix.size * width * repeats < COMPILED_WORK:
        return _banded_multiplier(matrix) if matrix.size > 2 * BAND_ENTRIES else lambda block: matrix @ block
    from scimc.numerics.linalg.strip_kernel import STRIP_COLUMNS, strip_product

    n_rows, n_columns = matrix.shape
    panel_width = max(PANEL_COLUMNS, -(-n_columns // max(matrix.size // (n_rows * FEWEST_ROW_ENTRIES), 1)))
    if n_columns <= FEWEST_PANELS * panel_width:
        panels = [(slice(0, n_columns), sparse.csr_array(matrix))]
    else:
        cuts = spans(n_columns, panel_width)
        panels = list(map_on_threads(lambda columns: (columns, sparse.csr_array(matrix[:, columns])), cuts))
    bands = spans(n_rows, max(PANEL_COLUMNS, BAND_ENTRIES * n_rows // matrix.size))

    def times_strip(strip: Array) -> Array:
        sums = _aligned_zeros(n_rows, STRIP_COLUMNS, strip.dtype)
        parts = [(panel, _padded(strip[columns], STRIP_COLUMNS)) for columns, panel in panels]

        def add_band(rows: slice) -> None:
            for panel, part in parts:
                strip_product(panel.indptr[rows.start : rows.stop + 1], panel.indices, panel.data, part, sums[rows])

        run_on_threads(add_band, bands)
        return sums[:, : strip.shape[1]]

    def multiply(block: Array) -> Array:
        if len(block) != n_columns:
            raise ValueError(f"A matrix of {n_columns} columns cannot multiply a block of {len(block)} rows.")
        if block.shape[1] <= STRIP_COLUMNS:
            return times_strip(block)
        product = np.empty((n_rows, block.shape[1]), block.dtype)
        for columns in spans(block.shape[1], STRIP_COLUMNS):
            product[:, columns] = times_strip(block[:, columns])
        return product

    return multiply


def _banded_multiplier(matrix: Sparse | sparse.csc_array) -> Callable[[Array], Array]:
    """By scipy's own product, on bands that share the matrix's memory."""
    by_row = matrix if matrix.format == "csr" else matrix.T
    cuts = spans(by_row.shape[0], BAND_ENTRIES * by_row.shape[0] // by_row.nnz)
    bands = [(rows, _view_of_rows(by_row, rows, transposed=by_row is not matrix)) for rows in cuts]
    if by_row is matrix:
        return lambda block: np.vstack(list(map_on_threads(lambda band: band[1] @ block, bands)))
    return lambda block: reduce(iadd, map_on_threads(lambda band: band[1] @ block[band[0]], bands))


def _view_of_rows(matrix: Sparse, rows: slice, *, transposed: bool) -> Sparse | sparse.csc_array:
    """Slicing and scipy's constructors would copy."""
    shape, bounds = (rows.stop - rows.start, matrix.shape[1]), matrix.indptr[rows.start : rows.stop + 1]
    view = sparse.csc_array(shape[::-1]) if transposed else sparse.csr_array(shape)
    view.data, view.indices = matrix.data[bounds[0] : bounds[-1]], matrix.indices[bounds[0] : bounds[-1]]
    view.indptr = bounds - bounds[0]
    return view


def _padded(part: Array, width: int) -> Array:
    """As the kernel reads it: contiguous, of this width, and with each row starting a cache line."""
    if part.shape[1] == width and part.flags.c_contiguous and not part.ctypes.data % CACHE_LINE_BYTES:
        return part
    padded = _aligned_zeros(len(part), width, part.dtype)
    padded[:, : part.shape[1]] = part
    return padded


def _aligned_zeros(n_rows: int, width: int, dtype: np.dtype) -> Array:
    values = np.zeros(n_rows * width + CACHE_LINE_BYTES // dtype.itemsize, dtype)
    first = -values.ctypes.data % CACHE_LINE_BYTES // dtype.itemsize
    return values[first : first + n_rows * width].reshape(n_rows, width)
