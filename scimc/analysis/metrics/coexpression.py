"""Each informative gene's closest partners in the raw counts, and what every matrix makes of those pairs."""

import numpy as np

from scimc.analysis.evaluation import Arrays, Evaluation, shared_intermediate
from scimc.analysis.expression import common_units, values_of
from scimc.analysis.stored import stored
from scimc.costs import Cost
from scimc.data.study import RAW
from scimc.data.summary import Summary
from scimc.data.units import cell_totals

MOST_CELLS, MOST_GENES = 4000, 2000
PARTNERS = 15


def coexpression_cost(summary: Summary, is_sparse: bool) -> Cost:
    """The first matrix to be scored, usually the raw counts, pays for the estimates."""
    genes = min(summary.genes, MOST_GENES)
    values = min(summary.cells, MOST_CELLS) * genes
    plain = Cost(0.02 + 1e-8 * values + 6e-12 * values * genes + 1e-9 * summary.shape.entries, 20 * values)
    return Cost(plain.seconds + 0.2 + 1e-7 * (values + genes**2), 56 * (values + genes**2)) if is_sparse else plain


@shared_intermediate
def partner_pairs(view: Evaluation) -> Arrays:
    """The surest first. `pairs` holds places in `genes`, and the FDR is over all pairs of those."""
    from scimc.analysis.coexpression import coexpression, informative_genes, p_values_and_fdr

    cells = view.sample_of_cells(MOST_CELLS)
    counts = view.study.counts[cells]
    has_counts = cell_totals(counts) > 0
    cells, counts = cells[has_counts], counts[has_counts]
    counts.eliminate_zeros()
    genes = informative_genes(counts, MOST_GENES)
    correlations, z_scores = coexpression(counts, genes, view.rng("coexpression"))
    p_values, fdr = p_values_and_fdr(z_scores)

    sureness, n_partners = np.abs(z_scores) - np.eye(len(genes)), min(PARTNERS, len(genes) - 1)
    is_listed = np.zeros(sureness.shape, bool)
    np.put_along_axis(is_listed, np.argpartition(-sureness, n_partners - 1)[:, :n_partners], True, axis=1)
    pairs = np.argwhere(np.triu(is_listed | is_listed.T))
    pairs = pairs[np.argsort(-sureness[tuple(pairs.T)], kind="stable")]
    numbers = {"correlation": correlations, "p_value": p_values, "fdr": fdr}
    return {"cells": cells, "genes": genes, "pairs": pairs} | {name: of[tuple(pairs.T)] for name, of in numbers.items()}


# The estimates are the same for every matrix, so they are kept only with the raw counts.
PARTNER_PAIRS = stored("coexpression", applies=lambda view: view.name in (RAW, None))(partner_pairs)


@stored("coexpression-plain")
def plain_correlations(view: Evaluation) -> Arrays:
    """Pearson's, of the log-normalised values."""
    from scimc.numerics.statistics.correlation import correlations

    found = partner_pairs(view)
    cells, genes, matrix = found["cells"], found["genes"], view.matrix
    logs = common_units(view).apply_to_block(values_of(matrix, cells, genes), matrix.cell_totals[cells])
    return {"correlation": correlations(logs.T)[tuple(found["pairs"].T)]}
