"""Many products of one matrix with dense blocks."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from scimc.arrays import Array, Sparse

# The compiled product is two to three times as quick as scipy's on wide blocks. This many multiplications repay the
# half second that loading numba takes.
COMPILED_WORK = 1.5e9
COMPILED_WIDTH = 32


def multiplier(matrix: Array | Sparse, width: int, repeats: int) -> Callable[[Array], Array]:
    """The quickest `matrix @ block` for about `repeats` blocks of `width` columns."""
    if not sparse.issparse(matrix) or width < COMPILED_WIDTH or matrix.size * width * repeats < COMPILED_WORK:
        return lambda block: matrix @ block
    from scimc.numerics.product_kernel import add_product

    rows = sparse.csr_array(matrix)

    def multiply(block: Array) -> Array:
        product = np.zeros((rows.shape[0], block.shape[1]), np.result_type(rows.dtype, block.dtype))
        add_product(rows.indptr, rows.indices, rows.data, np.ascontiguousarray(block), product)
        return product

    return multiply
