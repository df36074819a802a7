"""The values at a few places of a sorted array, without sorting it."""

import numpy as np
from numba import njit
from numba.extending import register_jitable

from scimc.arrays import Array

VALUES_A_BIN = 8


@njit(cache=True, nogil=True)
def order_statistics(values: Array, places: Array) -> tuple[Array, Array]:
    """For finite values; and for each one found, the mean place of its ties.

    A histogram shows which bin holds a place, and the search goes on in that bin alone. numpy's `partition` takes
    three times as long, and up to forty times where most values are equal.
    """
    found, mean_places = np.empty(len(places)), np.empty(len(places))
    all_bins, all_counts = _histogram(values)
    for which in range(len(places)):
        members, bins, counts, n_below = values, all_bins, all_counts, 0
        while len(counts):
            wanted = 0
            while n_below + counts[wanted] <= places[which]:
                n_below += counts[wanted]
                wanted += 1
            inside, n_inside = np.empty(counts[wanted]), 0
            for member in range(len(members)):
                if bins[member] == wanted:
                    inside[n_inside] = members[member]
                    n_inside += 1
            members = inside
            bins, counts = _histogram(members)
        found[which], mean_places[which] = members[0], n_below + (len(members) - 1) / 2
    return found, mean_places


@register_jitable(fastmath={"nnan", "nsz"}, error_model="numpy")
def _histogram(values: Array) -> tuple[Array, Array]:
    """Each value's bin, and each bin's count; no bins if the values are all equal."""
    low = high = values[0]
    for place in range(len(values)):
        low, high = min(low, values[place]), max(high, values[place])
    n_steps = len(values) // VALUES_A_BIN + 1
    bins, counts = np.empty(len(values), np.uint32), np.zeros(n_steps + 1 if high > low else 0, np.int64)
    if high > low:
        for place in range(len(values)):
            bins[place] = np.int32((values[place] - low) / (high - low) * n_steps)
        for place in range(len(values)):
            counts[bins[place]] += 1
    return bins, counts
