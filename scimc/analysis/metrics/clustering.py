"""How well a matrix's cells fall into their groups."""

from collections.abc import Callable
from functools import partial
from itertools import cycle

import numpy as np

from scimc.analysis import costs
from scimc.analysis.clusters import (
    STARTS_A_SEED,
    clusterings,
    clusters,
    graph_clusters,
    kmeans_runs,
    label_codes,
    number_of_clusters,
)
from scimc.analysis.declarations import always
from scimc.analysis.embeddings import tsne, umap
from scimc.analysis.evaluation import Arrays, Evaluation, intermediate
from scimc.analysis.expression import common_units, gene_variances, picture_cells, principal_components
from scimc.analysis.metric import Measured, metric
from scimc.analysis.metrics.coexpression import coexpression_cost
from scimc.analysis.record import Analysis, Workload, declare
from scimc.analysis.resampling import bootstrap, resampled
from scimc.analysis.stored import stored
from scimc.arrays import Array
from scimc.costs import Cost
from scimc.data.roles import LABELS
from scimc.errors import NotApplicable
from scimc.numerics.clustering import partitions
from scimc.numerics.clustering.agreement import adjusted_rand, contingency, mutual_information, purity

SILHOUETTE_CELLS = 3000
ARI_MARGIN = 0.05  # a few cells on the clusters' borders move it by less
STABILITY_ROUNDS = 10
STABILITY_SHARE = 0.5
ONE_CLUSTER = "one cluster for all cells"

Agreement = Callable[[Array], float]  # of a table of counts
Clustered = tuple[Array, list[Array]]  # cells, and one or more clusterings of them


def _cost(workload: Workload) -> list[Cost]:
    summary = workload.summary
    pictures = [costs.embed_cost(summary, with_tsne=True)] if summary.groups and workload.embedding_clusters else []
    return [costs.clustering_cost(summary), coexpression_cost(summary, workload.is_sparse), *pictures]


CLUSTERING = declare(
    Analysis(id="clustering", title="Clustering", place=2, missing="The cells have not been clustered.", cost=_cost)
)
clustering_metric = partial(metric, analysis=CLUSTERING, better="higher", against=LABELS.name)


def has_labels(view: Evaluation) -> bool:
    return bool(view.study.groups)


def clusters_pictures(view: Evaluation) -> bool:
    return view.options.embedding_clusters and has_labels(view)


@clustering_metric(
    "ari",
    "ARI",
    applies=has_labels,
    headline=True,
    margin=ARI_MARGIN,
    if_worse="Worse than raw for clustering: its clusters match your labels less well.",
)
def ari(view: Evaluation) -> Measured:
    """How well k-means clusters match your labels (adjusted Rand index): 1 is perfect, 0 is chance."""
    return against_labels(view, adjusted_rand, _on_components)


@clustering_metric("nmi", "NMI", applies=has_labels, headline=True)
def nmi(view: Evaluation) -> Measured:
    """How much k-means clusters tell about your labels (normalised mutual information), from 0 to 1."""
    return against_labels(view, mutual_information, _on_components)


@clustering_metric("silhouette", "Silhouette", applies=always, headline=True)
def silhouette(view: Evaluation) -> Measured:
    """How far apart your groups lie (the clusters, if there are no labels), from -1 to 1; any smoothing raises it."""
    groups = _known_groups(view) if has_labels(view) else clusters(view)
    points, groups = principal_components(view).scores[groups >= 0], groups[groups >= 0]
    widths = partitions.silhouette_widths(
        points, groups, view.rng("silhouette").permutation(len(groups))[:SILHOUETTE_CELLS]
    )
    return resampled(view, len(widths), lambda cells: widths[cells].mean())


@clustering_metric("purity", "Purity", applies=has_labels, baseline=ONE_CLUSTER)
def cluster_purity(view: Evaluation) -> Measured:
    """The share of the cells that carry the commonest label of their k-means cluster."""
    return purity_of(view, _on_components)


@clustering_metric("stability", "Stability", applies=always, against=None)
def stability(view: Evaluation) -> Measured:
    """How well the clusters come back when half of the cells are left out (ARI); stable does not mean real."""
    from scimc.numerics.clustering.kmeans import kmeans

    points, whole, rng = principal_components(view).scores, clusters(view), view.rng("stability")
    n_kept = round(STABILITY_SHARE * len(points))
    k = number_of_clusters(view, n_kept)
    subsets = [rng.permutation(len(points))[:n_kept] for _ in range(STABILITY_ROUNDS)]
    found = [kmeans(points[kept], k, rng, starts=STARTS_A_SEED).clusters for kept in subsets]
    return _mean_and_spread(
        [adjusted_rand(contingency(whole[kept], own)) for kept, own in zip(subsets, found, strict=True)]
    )


@stored("expression")
def stored_expression(view: Evaluation) -> Arrays:
    """What it takes to show one gene, log-normalised, without reading the others."""
    return {
        "factors": common_units(view).factors(view.matrix.cell_totals),
        "most_variable_gene": np.asarray(gene_variances(view).argmax()),
    }


@stored("pca")
def stored_pca(view: Evaluation) -> Arrays:
    scores, variance_shares = principal_components(view)
    return {"scores": scores[:, :2], "variance_shares": variance_shares[:2], "cells": picture_cells(view)}


@stored("clusters")
def stored_clusters(view: Evaluation) -> Arrays:
    return {"kmeans": clusters(view).astype(np.int32), "graph": graph_clusters(view).astype(np.int32)}


@intermediate
def _known_groups(view: Evaluation) -> Array:
    codes, groups = label_codes(view.study), view.study.groups
    if len(groups) < 2:
        raise NotApplicable("All labelled cells have the same label, so there are no groups to find.")
    if len(groups) == np.count_nonzero(codes >= 0):
        raise NotApplicable("No two cells have the same label, so there are no groups to find.")
    return codes


def against_labels(view: Evaluation, agreement: Agreement, cluster: Callable[[Evaluation], Clustered]) -> Measured:
    codes = _known_groups(view)
    cells, runs = cluster(view)
    labelled = codes[cells] >= 0
    classes, found = codes[cells][labelled], [run[labelled] for run in runs]
    # Each resample takes another seed's clusters, so that they show both kinds of noise.
    draws = zip(bootstrap(view, len(classes)), cycle(found))
    resamples = tuple(agreement(contingency(classes[draw], run[draw])) for draw, run in draws)
    return _mean_and_spread([agreement(contingency(classes, run)) for run in found])._replace(resamples=resamples)


def purity_of(view: Evaluation, cluster: Callable[[Evaluation], Clustered]) -> Measured:
    codes = _known_groups(view)
    sizes = np.bincount(codes[codes >= 0])
    return against_labels(view, purity, cluster)._replace(baseline=sizes.max() / sizes.sum())


def _mean_and_spread(values: list[float]) -> Measured:
    return Measured(float(np.mean(values)), float(np.std(values, ddof=1)) if len(values) > 1 else None)


def _on_components(view: Evaluation) -> Clustered:
    return np.arange(len(view.study.cells)), clusterings(view)


def _on_graph(view: Evaluation) -> Clustered:
    return np.arange(len(view.study.cells)), [graph_clusters(view)]


@intermediate
def _on_tsne(view: Evaluation) -> Clustered:
    return tsne(view)["cells"], kmeans_runs(view, tsne(view)["points"])


@intermediate
def _on_umap(view: Evaluation) -> Clustered:
    return umap(view)["cells"], kmeans_runs(view, umap(view)["points"])


def _declare_variants(
    suffix: str, name: str, clusters_of: str, cluster: Callable[[Evaluation], Clustered], applies: Callable[..., bool]
) -> None:
    """The same three agreements with the labels, for another way of clustering."""
    for id, label, agreement, explanation in [
        ("ari", "ARI", adjusted_rand, f"How well {clusters_of} match your labels: 1 is perfect, 0 is chance."),
        ("nmi", "NMI", mutual_information, f"How much {clusters_of} tell about your labels, from 0 to 1."),
        ("purity", "Purity", purity, f"The share of cells with their commonest label, in {clusters_of}."),
    ]:
        measure = partial(against_labels, agreement=agreement, cluster=cluster)
        measure.__doc__ = explanation
        clustering_metric(f"{id}_{suffix}", f"{label} ({name})", applies=applies)(measure)


def _declare_picture_silhouette(
    suffix: str, name: str, layout: Callable[[Evaluation], Arrays], cluster: Callable[[Evaluation], Clustered]
) -> None:
    def measure(view: Evaluation) -> Measured:
        widths = partitions.silhouette_widths(layout(view)["points"], cluster(view)[1][0])
        return resampled(view, len(widths), lambda cells: widths[cells].mean())

    measure.__doc__ = f"How far apart the k-means clusters lie in the {name} picture, from -1 to 1."
    clustering_metric(f"silhouette_{suffix}", f"Silhouette ({name})", applies=clusters_pictures, against=None)(measure)


_declare_variants("graph", "graph", "clusters of the neighbour graph", _on_graph, has_labels)
_declare_variants("tsne", "t-SNE", "k-means clusters of the t-SNE picture", _on_tsne, clusters_pictures)
_declare_picture_silhouette("tsne", "t-SNE", tsne, _on_tsne)
_declare_variants("umap", "UMAP", "k-means clusters of the UMAP picture", _on_umap, clusters_pictures)
_declare_picture_silhouette("umap", "UMAP", umap, _on_umap)
