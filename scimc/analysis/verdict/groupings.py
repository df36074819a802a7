"""The columns that sort the cells into groups, whatever their role, and each group's expression."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from scimc.arrays import Array, Sparse
from scimc.data.blocks import BlockMatrix
from scimc.data.roles import CONDITION
from scimc.data.study import Study
from scimc.data.units import cell_totals
from scimc.numerics.neighbours.sparse_kernels import add_product

SMALLEST_LEVEL = 10  # cells
MOST_LEVELS = 100  # the smaller ones of a screen count among the rest
MOST_NUMERIC_LEVELS = 20  # a column with more different numbers is a measurement
MEAN_RANGE = (1e-4, 1e7)  # of a gene in a cell


@dataclass(frozen=True)
class Grouping:
    title: str
    levels: Array  # their names
    codes: Array  # each cell's place in `levels`; one past the last in a level too small to judge, and -1 in none


def groupings_of(study: Study) -> list[Grouping]:
    """Of columns that sort them alike, only the first, and the condition comes first."""
    found: dict[bytes, Grouping] = {}
    with_a_role = [study.columns[role] for role in sorted(study.columns, key=lambda role: role != CONDITION.name)]
    for title in dict.fromkeys([*with_a_role, *study.obs.columns]):
        column = study.obs[title]
        most = MOST_NUMERIC_LEVELS if column.dtype.kind in "iuf" else len(column) // 2
        if column.nunique() <= most and (grouping := _grouping(title, study.texts(title))):
            found.setdefault(grouping.codes.tobytes(), grouping)
    return list(found.values())


def _grouping(title: str, texts: Array) -> Grouping | None:
    names, firsts, places, sizes = np.unique(texts, return_index=True, return_inverse=True, return_counts=True)
    largest = np.lexsort((firsts, -sizes))
    judged = largest[(sizes[largest] >= SMALLEST_LEVEL) & (names[largest] != "")][:MOST_LEVELS]
    codes = np.where(names == "", -1, len(judged))
    codes[judged] = np.arange(len(judged))
    # One named level is enough where the other cells have no value, as in a column that marks the treated ones.
    if len(judged) == 1:
        codes[codes < 0] = 1
    has_a_rest = len(judged) and np.count_nonzero(codes[places] > 0) >= SMALLEST_LEVEL
    return Grouping(title, names[judged], codes[places]) if has_a_rest else None


def membership(codes: Array, n_groups: int) -> Sparse:
    """Groups by cells; a cell with a negative code is in none."""
    cells = np.flatnonzero(codes >= 0)
    return sparse.csr_array((np.ones(len(cells), np.float32), (codes[cells], cells)), shape=(n_groups, len(codes)))


class Pseudobulk(NamedTuple):
    """Sums over each group's cells, from which follow a gene's share of the group's counts, and that share's error."""

    counts: Array  # groups by genes
    squares: Array  # of the counts
    products: Array  # of the counts and their cells' totals
    totals: Array  # groups by 1
    total_squares: Array

    def take(self, groups: Array) -> "Pseudobulk":
        return Pseudobulk(*(part[groups] for part in self))

    def others(self) -> "Pseudobulk":
        """For each group, all the other groups together."""
        return Pseudobulk(*(np.maximum(part.sum(axis=0) - part, 0) for part in self))

    @property
    def shares(self) -> Array:
        return self.counts / np.maximum(self.totals, 1e-12)

    @property
    def cells_behind(self) -> Array:
        """How many cells each sum in effect rests on (Kish's number)."""
        return self.counts**2 / np.maximum(self.squares, 1e-12)

    @property
    def variances(self) -> Array:
        """Of the shares, from the spread of the cells (the ratio estimator's); never under Poisson's for one count."""
        shares = self.shares
        spread = self.squares - 2 * shares * self.products + shares**2 * self.total_squares
        return np.maximum(spread, self.counts + 1) / np.maximum(self.totals, 1e-12) ** 2


@dataclass(frozen=True)
class RawCounts:
    """Counts of the trial's cells, in units of one count."""

    counts: Sparse
    dropout_curve: Array  # the intercept and slope of the log odds of a dropout; empty where there are none

    @cached_property
    def totals(self) -> Array:
        return cell_totals(self.counts)

    @cached_property
    def _squares(self) -> Sparse:
        return self.counts.power(2)

    def pseudobulk(self, members: Sparse) -> Pseudobulk:
        by_total = members.multiply(self.totals.astype(np.float32)).tocsr()
        counts, squares, products = (
            add_product(weights, values, np.zeros((members.shape[0], values.shape[1])))
            for weights, values in ((members, self.counts), (members, self._squares), (by_total, self.counts))
        )
        totals, total_squares = ((members @ self.totals**power)[:, None] for power in (1, 2))
        return Pseudobulk(counts, squares, products, totals, total_squares)

    def before_dropout(self, shares: Array) -> Array:
        """Dropouts that strike low counts most widen every contrast. A method that fills them is right to undo that."""
        if not len(self.dropout_curve):
            return shares
        intercept, slope = self.dropout_curve
        true = np.geomspace(*MEAN_RANGE, 500)
        seen = np.maximum.accumulate(true * special.expit(-intercept - slope * np.log(true)))
        return np.interp(shares * self.totals.mean(), seen, true, left=0) / self.totals.mean()

    def group_sums(self, members: Sparse, result: BlockMatrix) -> Array:
        """Groups by genes, with each of the result's cells scaled to its raw total, so that no rescaling matters."""
        factors = (self.totals / np.maximum(result.cell_totals, 1e-12)).astype(np.float32)
        weighted = members.multiply(factors).tocsr()
        weighted = weighted.toarray() if weighted.nnz > weighted.shape[0] * weighted.shape[1] / 30 else weighted
        return np.hstack([weighted @ block for _, block in result.blocks()])
