"""How well two partitions agree, from their table of counts. Resampling asks for that thousands of times."""

import numpy as np
from scipy.special import entr

from scimc.arrays import Array


def contingency(classes: Array, clusters: Array) -> Array:
    """Rows are the classes that occur, and columns the clusters."""
    (rows, of_rows), (columns, of_columns) = (np.unique(codes, return_inverse=True) for codes in (classes, clusters))
    counts = np.bincount(of_rows * len(columns) + of_columns, minlength=len(rows) * len(columns))
    return counts.reshape(len(rows), len(columns)).astype(float)


def purity(table: Array) -> float:
    """The share of the points that belong to their cluster's commonest class."""
    return table.max(axis=0).sum() / table.sum()


def mutual_information(table: Array) -> float:
    """Over the mean of the two entropies."""
    joint, wanted, found = (entr(counts / table.sum()).sum() for counts in _with_margins(table))
    return max(2 * (1 - joint / (wanted + found)), 0) if joint else 1


def adjusted_rand(table: Array) -> float:
    both, wanted, found = ((counts * (counts - 1)).sum() for counts in _with_margins(table))
    if both == wanted == found:
        return 1
    by_chance = wanted * found / (table.sum() * (table.sum() - 1))
    return (both - by_chance) / ((wanted + found) / 2 - by_chance)


def _with_margins(table: Array) -> tuple[Array, Array, Array]:
    return table, table.sum(axis=1), table.sum(axis=0)
