"""How well two sets of calls agree, from their table of counts, which makes resampling the genes cheap."""

import numpy as np

from scimc.arrays import Array


def contingency(wanted: Array, found: Array) -> Array:
    """Rows are the reference's calls and columns the matrix's: no, then yes."""
    return np.bincount(2 * wanted + found, minlength=4).reshape(2, 2).astype(float)


def jaccard(table: Array) -> float:
    return table[1, 1] / max(table.sum() - table[0, 0], 1)


def f1(table: Array) -> float:
    return 2 * table[1, 1] / max(table[1].sum() + table[:, 1].sum(), 1)
