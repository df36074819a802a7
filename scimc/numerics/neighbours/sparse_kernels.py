"""Compiled loops over sparse rows, apart from `sparse.py` so that importing it does not load numba."""

import numpy as np
from numba import njit

from scimc.arrays import Array, Sparse


def add_product(left: Sparse, right: Sparse, sums: Array) -> Array:
    """`sums + left @ right`, in place. Where the product is dense, scipy takes several times as long."""
    columns = right.indptr[:-1], right.indptr[1:], right.indices, right.data
    add_sparse_products((left.indptr, left.indices, left.data), columns, 0, sums)
    return sums


@njit(cache=True, nogil=True)
def add_sparse_products(
    rows: tuple[Array, Array, Array], columns: tuple[Array, Array, Array, Array], first: int, products: Array
) -> None:
    """Add the rows' products with the points from `first` on, whose entries in each column lie from start to stop."""
    row_starts, row_columns, row_values = rows
    starts, stops, points, values = columns
    for row in range(len(products)):
        sums = products[row]
        for entry in range(row_starts[row], row_starts[row + 1]):
            column, value = row_columns[entry], np.float64(row_values[entry])
            # Unsigned indices spare the test for counting from the end.
            for other in range(np.uint64(starts[column]), np.uint64(stops[column])):
                sums[np.uint64(points[other] - first)] += value * values[other]


@njit(cache=True, nogil=True)
def keep_nearest(products: Array, first: int, norms: Array, nearest: Array, squared: Array, farthest: Array) -> None:
    """Offer each pair to the sorted lists of both its points. Rows and columns of the products begin at `first`."""
    for row in range(len(products)):
        one = first + row
        for other in range(one + 1, len(norms)):
            distance = norms[one] + norms[other] - 2 * products[row, other - first]
            if distance < farthest[one]:
                farthest[one] = _insert(nearest[one], squared[one], other, distance)
            if distance < farthest[other]:
                farthest[other] = _insert(nearest[other], squared[other], one, distance)


@njit(cache=True, nogil=True)
def _insert(nearest: Array, squared: Array, point: int, distance: float) -> float:
    place = len(nearest) - 1
    while place and squared[place - 1] > distance:
        nearest[place], squared[place] = nearest[place - 1], squared[place - 1]
        place -= 1
    nearest[place], squared[place] = point, distance
    return squared[-1]
