"""Spanning trees of a few points, as lists of edges."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from scimc.arrays import Array, Sparse


def spanning_tree(distances: Array) -> Array:
    # Adding 1 changes no choice, and keeps an edge of length 0 from being read as no edge.
    return np.column_stack(csgraph.minimum_spanning_tree(distances + 1).nonzero())


def adjacency(edges: Array, n_nodes: int, lengths: Array | None = None) -> Sparse:
    """Symmetric; ones by default."""
    weights = np.ones(len(edges)) if lengths is None else lengths
    starts, ends = edges.T.astype(np.int32)
    return sparse.csr_array((np.r_[weights, weights], (np.r_[starts, ends], np.r_[ends, starts])), (n_nodes, n_nodes))


def leaves(edges: Array) -> Array:
    return np.flatnonzero(np.bincount(edges.ravel()) == 1)
