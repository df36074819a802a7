"""Functions that numpy computes one value at a time on most processors, from others that use their vectors."""

import numpy as np

from scimc.arrays import Array, spans

CACHED_ENTRIES = 32_768


def log1p(values: Array) -> Array:
    """As exact as numpy's own: what adding 1 rounds off is put back. Of finite floats, which it may overwrite."""
    if not values.flags.forc:
        values = values.copy()
    flat = values.ravel(order="K")
    for span in spans(len(flat), CACHED_ENTRIES):
        piece = flat[span]
        sums = piece + 1
        piece -= sums - 1
        piece /= sums
        piece += np.log(sums, out=sums)
    return values


def expm1(values: Array) -> Array:
    """In place, and as exact near 0 as numpy's own."""
    plus_one = np.exp(values)
    plus_one += 1
    values *= 0.5
    return np.multiply(np.tanh(values, out=values), plus_one, out=values)
