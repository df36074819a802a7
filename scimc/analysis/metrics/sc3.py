"""How well SC3's consensus clusters match the labels, and how firm the consensus is."""

from collections.abc import Callable
from functools import partial

import numpy as np

from scimc.analysis import costs
from scimc.analysis.clusters import CONSENSUS_CELLS, number_of_clusters, numbered_by_size
from scimc.analysis.evaluation import Arrays, Evaluation, intermediate
from scimc.analysis.expression import hvgs, log_normalised, values_of
from scimc.analysis.metric import Measured, metric
from scimc.analysis.metrics.clustering import (
    ARI_MARGIN,
    ONE_CLUSTER,
    Clustered,
    against_labels,
    has_labels,
    purity_of,
)
from scimc.analysis.record import Analysis, OnRequest, declare
from scimc.analysis.resampling import resampled
from scimc.analysis.stored import stored
from scimc.arrays import Array
from scimc.data.roles import LABELS
from scimc.data.summary import Summary
from scimc.errors import NotApplicable
from scimc.numerics.clustering.agreement import adjusted_rand, mutual_information

FEWEST_CELLS = 25  # 4% of them is one dimension
DETECTED_PERCENT, FEWEST_GENES = (10, 90), 10
SHOWN_CELLS = 120


def _why_not(summary: Summary, n_groups: int | None) -> str | None:
    if summary.cells < FEWEST_CELLS:
        return f"it needs {FEWEST_CELLS} cells, and there are {summary.cells}"
    return "there is only one group to look for. Give a number of clusters, 2 or more" if n_groups == 1 else None


SC3 = declare(
    Analysis(
        id="sc3",
        title="SC3",
        place=2,
        cost=lambda workload: [costs.sc3_cost(workload.summary, workload.n_groups)],
        on_request=OnRequest(
            "Clusters from the consensus of up to 90 runs of k-means, scored against any labels.",
            "Kiselev et al. (2017), Nature Methods. doi:10.1038/nmeth.4236",
            _why_not,
        ),
    )
)
label_metric = partial(
    metric,
    analysis=SC3,
    better="higher",
    applies=lambda view: SC3.is_wanted(view) and has_labels(view),
    baseline=ONE_CLUSTER,
    against=LABELS.name,
)


@intermediate
def _consensus(view: Evaluation) -> Arrays:
    """`together` is the consensus among some cells, which are `shown` in the order of its tree."""
    from sklearn.metrics import silhouette_samples

    from scimc.analysis.consensus import consensus, predicted_clusters

    hvgs(view)  # refuses a matrix whose cells are all alike
    cells, genes, matrix = view.sample_of_cells(CONSENSUS_CELLS), _filtered_genes(view), log_normalised(view)
    found = consensus(values_of(matrix, cells, genes), number_of_clusters(view, len(cells)), view.rng("SC3"))
    if not found.clusters.any():
        raise NotApplicable("SC3 puts all cells in one cluster.")
    clusters = found.clusters
    if len(cells) < matrix.shape[0]:
        clusters = predicted_clusters(matrix, cells, genes, clusters)
    shown = found.order[np.linspace(0, len(cells) - 1, min(len(cells), SHOWN_CELLS)).round().astype(int)]
    return {
        "clusters": numbered_by_size(clusters).astype(np.int32),
        "widths": silhouette_samples(found.distances, found.clusters, metric="precomputed"),
        "cells": cells,
        "repeats": found.repeats.astype(np.int32),
        "shown": cells[shown],
        "together": found.together[np.ix_(shown, shown)].astype(np.float32),
    }


def _filtered_genes(view: Evaluation) -> Array:
    """By the zeros of the raw counts, since an imputed matrix may have none. All genes, if too few pass."""
    (n_cells, n_genes), (least, most) = view.study.counts.shape, DETECTED_PERCENT
    percent = 100 * np.bincount(view.study.counts.indices, minlength=n_genes) / n_cells
    genes = np.flatnonzero((percent > least) & (percent < most))
    return genes if len(genes) >= FEWEST_GENES else np.arange(n_genes)


stored_consensus = stored("sc3", applies=SC3.is_wanted)(_consensus)


def _measured(view: Evaluation, score: Callable[[Callable[[Evaluation], Clustered]], Measured]) -> Measured:
    """Of all cells' clusters, with the noise of the repeats."""
    found = _consensus(view)
    whole = score(lambda _: (np.arange(len(view.study.cells)), [found["clusters"]]))
    return score(lambda _: (found["cells"], list(found["repeats"])))._replace(value=whole.value)


@label_metric("ari_sc3", "ARI", margin=ARI_MARGIN)
def ari(view: Evaluation) -> Measured:
    """How well SC3's clusters match your labels (adjusted Rand index): 1 is perfect, 0 is chance."""
    return _measured(view, partial(against_labels, view, adjusted_rand))._replace(baseline=0)


@label_metric("nmi_sc3", "NMI")
def nmi(view: Evaluation) -> Measured:
    """How much SC3's clusters tell about your labels (normalised mutual information), from 0 to 1."""
    return _measured(view, partial(against_labels, view, mutual_information))._replace(baseline=0)


@label_metric("purity_sc3", "Purity")
def purity(view: Evaluation) -> Measured:
    """The share of the cells that carry the commonest label of their SC3 cluster."""
    return _measured(view, partial(purity_of, view))


@metric("silhouette_sc3", "Consensus silhouette", SC3, better="higher", applies=SC3.is_wanted)
def silhouette(view: Evaluation) -> Measured:
    """How well SC3's runs agree on its clusters, up to 1; firm clusters need not be real."""
    widths = _consensus(view)["widths"]
    return resampled(view, len(widths), lambda cells: widths[cells].mean())
