"""The two groups that a job compares, and both tests of them on one matrix."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from scimc.analysis.evaluation import AnalysisOptions, Arrays, Evaluation, intermediate
from scimc.arrays import Array
from scimc.errors import NotApplicable
from scimc.matrices.blocks import BlockMatrix
from scimc.matrices.study import Study
from scimc.matrices.units import cell_totals

LEVEL = 0.05
MIN_GROUP_CELLS = 2


class Compared(NamedTuple):
    cells: Array  # the first group's, then the second's
    n_first: int


def compared_groups(study: Study, options: AnalysisOptions) -> tuple[str, str]:
    """Changes are those of the second over the first. By default the first is the largest group."""
    if len(groups := study.groups) < 2:
        raise NotApplicable("Differential expression needs labels with two groups or more.")
    if options.compare is None:
        sizes = Counter(np.asarray(study.labels).tolist())
        first, second = sorted(groups, key=lambda group: -sizes[group])[:2]
        return first, second
    if len(set(options.compare) & set(groups)) < 2:
        raise NotApplicable("Differential expression needs two different groups from the labels.")
    return options.compare


def calls(test: Arrays) -> Array:
    """-1 for a gene that is down at P < 0.05, 1 for one that is up, and 0 for the rest."""
    return np.where(test["p_values"] < LEVEL, np.where(test["changes"] < 0, -1, 1), 0)


def call_counts(test: Arrays) -> list[int]:
    """How many of the tested genes are down, not significant and up."""
    return np.bincount(calls(test)[~np.isnan(test["p_values"])] + 1, minlength=3).tolist()


def strongest_first(test: Arrays) -> Array:
    """P-values that have underflowed are told apart by the size of the change."""
    return np.lexsort((-np.abs(test["changes"]), test["p_values"]))


def edger_of(matrix: BlockMatrix, n_first: int, dispersion: float | None = None) -> Arrays:
    """Like every test here, it gives each gene's `p_values`, `fdr` and log2 fold `changes`."""
    from scimc.analysis.differential.edger import exact_test
    from scimc.numerics.rank_tests import benjamini_hochberg

    test = exact_test(matrix, n_first, dispersion)
    if not np.isfinite(test.p_values).all():
        raise NotApplicable("edgeR's model does not fit these values: some P-values are undefined.")
    return {
        "changes": test.log_fold_changes,
        "p_values": test.p_values,
        "fdr": benjamini_hochberg(test.p_values),
        "log_cpm": test.log_cpm,
        "dispersions": test.dispersions,
    }


@intermediate
def edger_test(view: Evaluation) -> Arrays:
    """Each cell is scaled to its raw total: the test takes values for counts, so a larger scale would seem surer."""
    cells, n_first = _compared(view)
    return edger_of(_with_totals(view, cells, cell_totals(view.study.counts)[cells]), n_first)


@intermediate
def wilcoxon_test(view: Evaluation) -> Arrays:
    """On cells scaled to a total of 10,000. A pseudo-count of about 1 a group keeps the fold changes finite."""
    from scimc.numerics.rank_tests import benjamini_hochberg, wilcoxon_in_blocks

    cells, n_first = _compared(view)
    matrix, groups = _with_totals(view, cells, 1e4), (slice(n_first), slice(n_first, None))
    p_values, auc = wilcoxon_in_blocks(matrix, *groups)
    means = np.hstack([[block[group].mean(axis=0) for group in groups] for _, block in matrix.blocks()])
    first, second = np.log2(means.astype(np.float64) + 2 / len(cells))
    return {"changes": second - first, "p_values": p_values, "fdr": benjamini_hochberg(p_values), "auc": auc}


@intermediate
def _compared(view: Evaluation) -> Compared:
    members = []
    for group in compared_groups(view.study, view.options):
        members.append(np.flatnonzero((view.study.labels == group) & (view.matrix.cell_totals > 0)))
        if len(members[-1]) < MIN_GROUP_CELLS:
            raise NotApplicable(
                f"A test needs {MIN_GROUP_CELLS} cells with counts in each group; {group} has {len(members[-1])}."
            )
    compared = Compared(np.concatenate(members), len(members[0]))
    # Rounding alone would rank the cells of such a matrix, and its ranks follow their depth.
    blocks = _with_totals(view, compared.cells, 1).blocks()
    if all(np.allclose(block, block[0], rtol=1e-6, atol=0) for _, block in blocks):
        raise NotApplicable("All cells of the two groups are alike once their totals are made equal.")
    return compared


def _with_totals(view: Evaluation, cells: Array, totals: Array | float) -> BlockMatrix:
    factors = totals / view.matrix.cell_totals[cells]

    def read(genes: slice) -> Array:
        # Scaled in double precision, so that values which are equal shares of their cells stay tied.
        by_gene = view.matrix.read(genes).T.take(cells, axis=1)
        return np.multiply(by_gene, factors, out=by_gene).T

    return BlockMatrix((len(cells), view.matrix.shape[1]), read)
