"""The compiled product of a sparse and a dense matrix, apart from its callers so that small jobs do without numba."""

from numba import njit

from scimc.arrays import Array


@njit(cache=True, nogil=True, fastmath={"contract"})
def add_product(indptr: Array, indices: Array, weights: Array, block: Array, product: Array) -> None:
    """Takes a row's entries four at a time, since loading and storing the sums is what limits one at a time."""
    for row in range(len(product)):
        sums, start, stop = product[row], indptr[row], indptr[row + 1]
        rest = stop - (stop - start) % 4
        for place in range(start, rest, 4):
            row0, row1 = block[indices[place]], block[indices[place + 1]]
            row2, row3 = block[indices[place + 2]], block[indices[place + 3]]
            weight0, weight1 = weights[place], weights[place + 1]
            weight2, weight3 = weights[place + 2], weights[place + 3]
            for column in range(len(sums)):
                sums[column] += (
                    weight0 * row0[column] + weight1 * row1[column] + weight2 * row2[column] + weight3 * row3[column]
                )
        for place in range(rest, stop):
            row0, weight0 = block[indices[place]], weights[place]
            for column in range(len(sums)):
                sums[column] += weight0 * row0[column]
