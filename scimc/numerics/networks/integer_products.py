"""Matrix products in 16-bit integers, for training on a CPU, which takes twice as many of them at a time as of float32.

Each row of a factor is rounded in a unit of its own, in which its length is under 2^15. So no entry or sum can
overflow, and a product is off by about 1e-5 of the two rows' lengths multiplied, much as on a GPU's tensor cores.
A factor is rounded once however often it is used, and chosen rows or terms of it are read where they lie.

    product(rounded(a), tiled(rounded(b)))  # a @ b.T
    product(rounded(a), tiled_columns(b))  # a @ b
"""

from typing import NamedTuple

import numpy as np

from scimc.arrays import Array
from scimc.numerics.networks.integer_lanes import LANES, add_products, no_sums, store_scaled
from scimc.numerics.vector_maths import HALF, ONE, ZERO, f32, kernel

LENGTH = f32(32_000)
u64 = np.uint64  # an unsigned index spares the test for counting from the end


class Rounded(NamedTuple):
    pairs: Array  # rows by pairs of neighbouring entries, each two int16 in one int32
    units: Array


class Tiled(NamedTuple):
    """A `Rounded` whose rows lie side by side, as a right factor's must. Rows of zeros fill the last tile."""

    pairs: Array  # tiles by pairs by lanes
    units: Array
    n_rows: int


@kernel
def _unit(squares: f32) -> f32:
    return max(np.sqrt(squares), f32(1e-15)) / LENGTH


@kernel
def _nearest(value: f32) -> np.int32:
    return np.int32(np.floor(value + HALF))


@kernel
def rounded(matrix: Array) -> Rounded:
    """Of a contiguous float32 matrix."""
    n_rows, n_columns = matrix.shape
    integers, units = np.empty((n_rows, n_columns + n_columns % 2), np.int16), np.empty(n_rows, f32)
    for row in range(n_rows):
        squares = ZERO
        for column in range(n_columns):
            squares += matrix[row, column] * matrix[row, column]
        units[row] = _unit(squares)
        per_unit = ONE / units[row]
        integers[row, -1] = 0
        for column in range(n_columns):
            integers[row, column] = _nearest(matrix[row, column] * per_unit)
    return Rounded(integers.view(np.int32), units)


@kernel
def tiled(matrix: Rounded) -> Tiled:
    n_rows, n_pairs = matrix.pairs.shape
    n_tiles = -(-n_rows // LANES)
    pairs, units = np.zeros((n_tiles, n_pairs, LANES), np.int32), np.zeros(n_tiles * LANES, f32)
    for row in range(n_rows):
        tile, lane = u64(row // LANES), u64(row % LANES)
        units[row] = matrix.units[row]
        for pair in range(n_pairs):
            pairs[tile, pair, lane] = matrix.pairs[row, pair]
    return Tiled(pairs, units, n_rows)


@kernel
def tiled_columns(matrix: Array) -> Tiled:
    """`tiled(rounded(matrix.T))`, reading a contiguous float32 matrix in its own order."""
    n_terms, n_columns = matrix.shape
    n_tiles = -(-n_columns // LANES)
    units, per_unit = np.zeros(n_tiles * LANES, f32), np.empty(n_columns, f32)
    for term in range(n_terms):
        for column in range(n_columns):
            units[column] += matrix[term, column] * matrix[term, column]
    for column in range(n_columns):
        units[column] = _unit(units[column])
        per_unit[column] = ONE / units[column]

    pairs, integers = np.empty((n_tiles, (n_terms + 1) // 2, LANES), np.int32), np.zeros(2 * len(units), np.int16)
    line = integers.view(np.int32).reshape(n_tiles, LANES)
    for pair in range(pairs.shape[1]):
        first, second = u64(2 * pair), u64(min(2 * pair + 1, n_terms - 1))
        of_second = ONE if second > first else ZERO
        for column in range(n_columns):
            integers[u64(2 * column)] = _nearest(matrix[first, column] * per_unit[column])
            integers[u64(2 * column + 1)] = _nearest(matrix[second, column] * per_unit[column] * of_second)
        for tile in range(n_tiles):
            for lane in range(LANES):
                pairs[tile, pair, lane] = line[tile, lane]
    return Tiled(pairs, units, n_columns)


@kernel
def product(left: Rounded, right: Tiled) -> Array:
    """`left @ right.T`, in float32."""
    if left.pairs.shape[1] != right.pairs.shape[1]:
        raise ValueError("The factors' rows differ in length.")
    return partial_product(left, np.arange(len(left.units)), right, None)


@kernel
def partial_product(left: Rounded, rows: Array, right: Tiled, terms: Array | None) -> Array:
    """Of these `rows` of the left. Its pairs meet those of the right that `terms` numbers, or else all in turn."""
    (n_tiles, n_terms, _), n_pairs = right.pairs.shape, left.pairs.shape[1]
    n_rows, n_columns, last = len(rows), right.n_rows, len(rows) - 1
    out = np.empty(n_rows * n_columns + LANES, f32)
    # The last tile's spare lanes run over into the next row, so it goes first and the others write over them.
    for tile in range(n_tiles - 1, -1, -1):
        column = tile * LANES
        # Four rows at a time fill the registers. The last row stands in for any beyond it.
        for first in range(0, n_rows, 4):
            second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
            a, b, c, d = u64(rows[first]), u64(rows[second]), u64(rows[third]), u64(rows[fourth])
            of_a = of_b = of_c = of_d = no_sums()
            for pair in range(n_pairs):
                start = (tile * n_terms + (pair if terms is None else terms[pair])) * LANES
                of_a = add_products(of_a, left.pairs[a, pair], right.pairs, start)
                of_b = add_products(of_b, left.pairs[b, pair], right.pairs, start)
                of_c = add_products(of_c, left.pairs[c, pair], right.pairs, start)
                of_d = add_products(of_d, left.pairs[d, pair], right.pairs, start)
            store_scaled(of_a, left.units[a], right.units, column, out, first * n_columns + column)
            store_scaled(of_b, left.units[b], right.units, column, out, second * n_columns + column)
            store_scaled(of_c, left.units[c], right.units, column, out, third * n_columns + column)
            store_scaled(of_d, left.units[d], right.units, column, out, fourth * n_columns + column)
    return out[:-LANES].reshape(n_rows, n_columns)
