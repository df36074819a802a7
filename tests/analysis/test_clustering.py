from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics
from sklearn.metrics import adjusted_rand_score, silhouette_samples

from benchmarks import datasets
from scimc.analysis.groups import estimate_groups
from scimc.analysis.metrics.clustering import CLUSTERING
from scimc.numerics.clustering.agreement import adjusted_rand, contingency, mutual_information, purity
from scimc.numerics.clustering.communities import communities_near, shared_neighbour_graph
from scimc.numerics.clustering.partitions import silhouette
from scimc.numerics.neighbours.dense import nearest_neighbours
from scimc.simulation.generate import simulate
from scimc.simulation.recipe import PRESETS, Simulation
from tests.support.needs import dataset
from tests.support.results import scores_of, view_of
from tests.support.studies import grouped_study, study_of

STUDY = grouped_study((40, 30, 30), n_genes=300)


def clustering_scores(study, matrix=None, **options):
    return scores_of(view_of(study, matrix, **options), CLUSTERING)


def test_clear_groups_are_found_and_shuffled_labels_are_not():
    scores = clustering_scores(STUDY)
    assert all(scores[id + way].value > 0.95 for id in ("ari", "nmi", "purity") for way in ("", "_graph"))
    assert scores["purity"].baseline == 0.4
    shuffled = clustering_scores(STUDY.with_roles(labels=np.random.default_rng(0).permutation(STUDY.labels)))
    assert abs(shuffled["ari"].value) < 0.05 and shuffled["silhouette"].value < 0.02 < scores["silhouette"].value


def test_ari_of_the_raw_reference_simulation():
    dataset("sim")
    assert clustering_scores(datasets.load("sim"))["ari"].value == pytest.approx(0.85, abs=0.04)


def test_scores_depend_on_neither_the_cells_depths_nor_the_truth():
    study = simulate(Simulation(cells=150, genes=300))
    depths = 2.0 ** np.random.default_rng(0).integers(-3, 4, (150, 1))
    rescaled = clustering_scores(replace(study, truth=None), study.counts.toarray() * depths)
    assert rescaled == clustering_scores(study)
    assert rescaled["ari"].spread > 0


def test_cells_without_a_label_are_not_scored():
    scores = clustering_scores(STUDY.with_roles(labels=np.where(np.arange(100) % 3 == 0, "", STUDY.labels)))
    assert scores["ari"].value > 0.95
    assert scores["silhouette"].value == pytest.approx(clustering_scores(STUDY)["silhouette"].value, abs=0.03)


def test_without_labels_stability_tells_groups_from_noise():
    grouped = clustering_scores(STUDY.with_roles(labels=None), n_groups=3)
    noise = clustering_scores(study_of(np.random.default_rng(0).poisson(3, (100, 300))), n_groups=3)
    assert set(grouped) == {"silhouette", "stability"}
    assert grouped["stability"].value > 0.9 > 0.5 > noise["stability"].value
    assert grouped["silhouette"].value > noise["silhouette"].value


@pytest.mark.parametrize(
    ("study", "matrix", "reason"),
    [
        (STUDY, np.zeros((100, 300)), "alike"),
        (STUDY, np.full((100, 300), 2.7), "alike"),
        (STUDY, np.outer(np.linspace(1, 9, 100), np.linspace(0, 3, 300)), "alike"),
        (grouped_study((2, 1)), None, "at least 5 cells"),
        (grouped_study((30,)), None, "same label|single group"),
        (STUDY.with_roles(labels=np.array(STUDY.cells)), None, "No two cells|too few"),
    ],
    ids=["zeros", "constant", "one profile", "three cells", "one label", "a label a cell"],
)
def test_degenerate_input_is_not_available_with_a_reason(study, matrix, reason):
    for score in clustering_scores(study, matrix).values():
        assert score.value is None and any(words in score.reason for words in reason.split("|"))


def test_silhouette_is_scikit_learns():
    rng = np.random.default_rng(0)
    groups = np.append(rng.integers(3, size=1200), 7)
    points = rng.normal(size=(1201, 5)) + groups[:, None]
    widths, among = silhouette_samples(points, groups), np.arange(0, 1201, 3)
    assert silhouette(points, groups) == pytest.approx(widths.mean())
    assert silhouette(points, groups, among) == pytest.approx(widths[among].mean())


def test_purity_counts_each_clusters_commonest_class():
    assert purity(contingency(np.array(list("aabbbc")), np.array([0, 0, 0, 1, 1, 1]))) == 4 / 6
    assert purity(contingency(np.array(list("aaab")), np.arange(4))) == 1


@pytest.mark.parametrize("sizes", [(1, 1), (1, 4), (5, 1), (3, 7), (40, 40), (10**9, 10**9)])
def test_agreement_of_partitions_is_scikit_learns(sizes):
    rng = np.random.default_rng(0)
    classes, clusters = (rng.integers(size, size=60) for size in sizes)
    clusters[:30] = classes[:30] % sizes[1]
    table = contingency(classes, clusters)
    assert adjusted_rand(table) == pytest.approx(metrics.adjusted_rand_score(classes, clusters), abs=1e-9)
    assert mutual_information(table) == pytest.approx(metrics.normalized_mutual_info_score(classes, clusters), abs=1e-9)


def test_graph_weights_are_jaccard_indices_and_communities_reach_the_wanted_number():
    groups = np.repeat(np.arange(4), 80)
    points = np.random.default_rng(0).normal(size=(320, 4)) + 5 * np.eye(4)[groups]
    neighbours = nearest_neighbours(points, 15)
    graph = shared_neighbour_graph(neighbours)
    own, other = set(neighbours.indices[0]), set(neighbours.indices[neighbours.indices[0, 4]])
    assert graph[0, neighbours.indices[0, 4]] == pytest.approx(len(own & other) / len(own | other))
    assert (graph != graph.T).nnz == 0
    assert adjusted_rand_score(groups, communities_near(graph, 4)) > 0.95
    assert abs(len(set(communities_near(graph, 9))) - 9) <= 1


@pytest.mark.parametrize(
    "simulation",
    [
        Simulation(),
        Simulation(groups=2),
        Simulation(groups=1),
        Simulation(groups=1, library_scale=0.8),
        PRESETS["scimc-1"],
    ],
    ids=["four", "two", "none", "depth alone", "under heavy dropout"],
)
def test_the_number_of_groups_is_estimated(simulation):
    assert estimate_groups(simulate(simulation), seed=0) == simulation.groups


def test_tiny_or_constant_counts_are_one_group():
    assert estimate_groups(grouped_study((2, 1)), seed=0) == 1
    assert estimate_groups(study_of(np.ones((50, 20))), seed=0) == 1
