"""Two-dimensional pictures of points."""

import warnings

import numpy as np

from scimc.arrays import Array
from scimc.numerics.neighbours.dense import nearest_neighbours

UMAP_NEIGHBOURS = 15
PERPLEXITY = 30
# Beyond this many points t-SNE takes a coarser tree and fewer steps: half the time, for 1% fewer neighbours.
THOROUGH_POINTS = 1000


def umap_layout(points: Array, rng: np.random.Generator, *, min_dist: float = 0.3) -> Array:
    """On our own Euclidean neighbours, which spares umap-learn the compiling of its own search."""
    from umap import UMAP

    points = np.ascontiguousarray(points, np.float32)
    indices, distances = nearest_neighbours(points, min(UMAP_NEIGHBOURS, len(points) - 1))
    umap = UMAP(
        n_neighbors=indices.shape[1],
        min_dist=min_dist,
        n_epochs=200,
        precomputed_knn=(indices.astype(np.int32), distances),
        force_approximation_algorithm=True,
        # The spectral start is slow or arbitrary on the disconnected graphs that smoothing leaves.
        init="pca",
        random_state=int(rng.integers(2**31 - 1)),
        n_jobs=1,
        compatibility_layout=False,  # the newer optimiser takes half the time and keeps as many neighbours
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*knn_search_index")  # no new points are ever added
        return np.asarray(umap.fit_transform(points))  # scikit-learn may be set to return data frames


def tsne_layout(points: Array, rng: np.random.Generator) -> Array:
    from sklearn.manifold import TSNE

    effort = {"angle": 0.8, "max_iter": 750} if len(points) > THOROUGH_POINTS else {}
    perplexity = min(PERPLEXITY, (len(points) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, random_state=int(rng.integers(2**31 - 1)), **effort)
    return np.asarray(tsne.fit_transform(points))
