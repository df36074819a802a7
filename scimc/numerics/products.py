"""Many products of one matrix with dense blocks."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from scimc.arrays import Array, Sparse

# The compiled product is two to three times as quick as scipy's on wide blocks. This many multiplications repay the
# half second that loading numba takes.
COMPILED_WORK = 1.5e9
COMPILED_WIDTH = 32
CACHE_LINE_BYTES = 64


def multiplier(matrix: Array | Sparse, width: int, repeats: int) -> Callable[[Array], Array]:
    """The quickest `matrix @ block` for about `repeats` blocks of `width` columns, of the matrix's precision."""
    if not sparse.issparse(matrix) or width < COMPILED_WIDTH or matrix.size * width * repeats < COMPILED_WORK:
        return lambda block: matrix @ block
    from scimc.numerics.product_kernel import add_product

    rows = sparse.csr_array(matrix)

    def multiply(block: Array) -> Array:
        if block.ctypes.data % CACHE_LINE_BYTES or block.strides[0] % CACHE_LINE_BYTES or not block.flags.c_contiguous:
            source = _aligned_zeros(block.shape, block.dtype)
            source[:, : block.shape[1]] = block
        else:
            source = block
        product = _aligned_zeros((rows.shape[0], block.shape[1]), block.dtype)
        add_product(rows.indptr, rows.indices, rows.data, source, product)
        return product[:, : block.shape[1]]

    return multiply


def _aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> Array:
    """With spare columns, so that every row starts a cache line. That saves a third of the product's time."""
    per_line = CACHE_LINE_BYTES // dtype.itemsize
    n_rows, width = shape[0], shape[1] + -shape[1] % per_line
    zeros = np.zeros(n_rows * width + per_line, dtype)
    first = -zeros.ctypes.data % CACHE_LINE_BYTES // dtype.itemsize
    return zeros[first : first + n_rows * width].reshape(n_rows, width)
