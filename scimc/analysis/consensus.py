"""SC3 (Kiselev et al., 2017): the consensus of k-means on six views of the distances between cells."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from scimc.analysis.clusters import consensus_swaps
from scimc.analysis.expression import values_of
from scimc.arrays import Array
from scimc.data.blocks import BlockMatrix
from scimc.numerics.clustering.kmeans_search import kmeans_by_swaps
from scimc.numerics.linalg.decomposition import exact_svd
from scimc.numerics.neighbours.dense import squared_distances
from scimc.numerics.statistics.correlation import correlations
from scimc.numerics.statistics.unit_ranks import to_unit_ranks

DIMENSION_SHARES, MOST_DIMENSIONS_TRIED = (0.04, 0.07), 15  # of the number of cells
REPEATS, KEPT_RUNS = 5, 0.9


class Consensus(NamedTuple):
    together: Array  # for every two cells, the share of the clusterings that put them together
    distances: Array  # between its rows
    clusters: Array
    order: Array  # of the cells, with like beside like
    repeats: Array  # the clusters again, each time without some of the runs: one run can move the cut


def consensus(values: Array, k: int, rng: np.random.Generator) -> Consensus:
    """`values` are cells by genes, log-normalised, and are overwritten."""
    n_cells, (least, most) = len(values), DIMENSION_SHARES
    dimensions = rng.permutation(range(math.floor(least * n_cells), math.ceil(most * n_cells) + 1))
    dimensions = dimensions[:MOST_DIMENSIONS_TRIED]
    runs = [
        kmeans_by_swaps(vectors[:, :dimension], k, rng, swaps=consensus_swaps(n_cells)).clusters
        for distances in _distances(values)
        for vectors in (_components(distances, dimensions.max()), _laplacian_vectors(distances, dimensions.max()))
        for dimension in dimensions
    ]
    together, distances, tree = _combined(runs)
    kept = (rng.permutation(len(runs))[: round(KEPT_RUNS * len(runs))] for _ in range(REPEATS))
    trees = [tree, *(_combined([runs[run] for run in some])[-1] for some in kept)]
    clusters, *repeats = (hierarchy.fcluster(one, k, "maxclust") - 1 for one in trees)
    return Consensus(together, distances, clusters, hierarchy.leaves_list(tree), np.array(repeats))


def _combined(runs: list[Array]) -> tuple[Array, Array, Array]:
    """The consensus, the distances between its rows, and their tree by complete linkage."""
    counts = np.zeros((len(runs[0]), len(runs[0])), np.uint8)
    for clusters in runs:
        counts += clusters[:, None] == clusters
    # Whole numbers, so that cells which were never apart are at a distance of exactly 0.
    distances = _between_rows(counts.astype(np.float64)) / len(runs)
    return counts / len(runs), distances, hierarchy.linkage(squareform(distances, checks=False), "complete")


def predicted_clusters(matrix: BlockMatrix, cells: Array, genes: Array, clusters: Array) -> Array:
    """Every cell's, by a linear support vector machine for each two clusters, trained on the z-scores of `cells`."""
    from sklearn.svm import SVC

    if not clusters.any():
        return np.zeros(matrix.shape[0], int)
    scaled = values_of(matrix, cells, genes)
    means, deviations = scaled.mean(axis=0), scaled.std(axis=0, ddof=1)
    deviations[deviations <= 1e-5 * means] = np.inf
    scaled -= means
    scaled /= deviations
    machine = SVC(kernel="precomputed", decision_function_shape="ovo").fit(scaled @ scaled.T, clusters)
    # A margin is linear in the kernel, so it can be had from the genes, a block at a time.
    duals = machine.decision_function(np.eye(len(cells))).reshape(len(cells), -1) - machine.intercept_
    weights = np.zeros((matrix.shape[1], duals.shape[1]), np.float32)
    weights[genes] = scaled.T @ duals.astype(np.float32) / deviations[:, None]
    margins = np.tile(machine.intercept_ - means @ weights[genes], (matrix.shape[0], 1)).astype(np.float32)
    for span, block in matrix.blocks():
        margins += block @ weights[span]
    if duals.shape[1] == 1:  # with two classes, scikit-learn turns the sign around
        margins = -margins
    votes = np.zeros((len(margins), clusters.max() + 1), int)
    for margin, (first, second) in zip(margins.T, combinations(range(votes.shape[1]), 2), strict=True):
        votes[:, first] += margin > 0
        votes[:, second] += margin <= 0
    predicted = votes.argmax(axis=1)
    predicted[cells] = clusters
    return predicted


def _distances(values: Array) -> Iterator[Array]:
    yield _between_rows(values - values.mean(axis=0))
    yield 1 - correlations(values).astype(np.float64)
    ranks = to_unit_ranks(values)
    yield 1 - (ranks @ ranks.T).astype(np.float64)


def _between_rows(rows: Array) -> Array:
    distances = np.sqrt(squared_distances(rows, rows), dtype=np.float64)
    np.fill_diagonal(distances, 0)
    return distances


def _components(distances: Array, rank: int) -> Array:
    """The loadings of a PCA of the z-scored columns."""
    scaled = (distances - distances.mean(axis=0)) / np.maximum(distances.std(axis=0), 1e-12)
    return exact_svd(scaled.T, rank).left


def _laplacian_vectors(distances: Array, rank: int) -> Array:
    """The normalised Laplacian's eigenvectors, from the smallest eigenvalue."""
    similarities = np.exp(-distances / (distances.max() or 1))
    scales = similarities.sum(axis=0) ** -0.5
    return linalg.eigh(-similarities * scales * scales[:, None], subset_by_index=(0, rank - 1), check_finite=False)[1]
