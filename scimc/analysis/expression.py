"""From a matrix to its principal components, on one scale for all the matrices of a job."""

import math
from typing import NamedTuple

import numpy as np

from scimc.analysis.evaluation import Evaluation, intermediate, once_a_matrix
from scimc.analysis.moments import gene_moments
from scimc.arrays import Array, spans
from scimc.data.blocks import MIN_BLOCK_GENES, BlockMatrix
from scimc.data.units import Units, cell_totals
from scimc.errors import NotApplicable
from scimc.numerics.linalg.decomposition import truncated_svd
from scimc.numerics.neighbours.dense import Neighbours, nearest_neighbours

N_HVGS = 2000
COMPONENTS = 30
NEIGHBOURS = 15
PICTURE_CELLS = 5000
FEWEST_CELLS = 5


class Components(NamedTuple):
    scores: Array  # cells by components
    variance_shares: Array  # of the variable genes' total


@intermediate
def common_units(view: Evaluation) -> Units:
    """Every cell of every matrix is scaled to the raw cells' median total, so that no method gains by its scale."""
    return Units(depth=float(np.median(cell_totals(view.study.counts))), log_base=math.e)


@intermediate
def log_normalised(view: Evaluation) -> BlockMatrix:
    units, totals = common_units(view), view.matrix.cell_totals
    return view.matrix.map(lambda block: units.apply_to_block(block, totals))


@intermediate
def gene_variances(view: Evaluation) -> Array:
    """Of the log-normalised values; exactly 0 for a gene that is the same in all cells."""
    return gene_moments(log_normalised(view)).variances


@intermediate
def hvgs(view: Evaluation) -> Array:
    """The highly variable genes (HVGs) of this matrix, the most variable first."""
    variances = gene_variances(view)
    if not variances.any():
        raise NotApplicable("All cells of this matrix are alike once their totals are made equal.")
    return np.argsort(-variances, kind="stable")[: min(N_HVGS, np.count_nonzero(variances))]


def values_of(matrix: BlockMatrix, cells: Array, genes: Array) -> Array:
    """Without ever holding those genes of all cells."""
    return BlockMatrix((len(cells), matrix.shape[1]), lambda span: matrix.read(span)[cells]).take(genes)


def hvg_values(view: Evaluation) -> Array:
    """Cells by the variable genes, log-normalised in place."""
    values = view.matrix.take(hvgs(view))
    for genes in spans(values.shape[1], MIN_BLOCK_GENES):
        values[:, genes] = common_units(view).apply_to_block(values[:, genes], view.matrix.cell_totals)
    return values


@intermediate
def principal_components(view: Evaluation) -> Components:
    """Of the variable genes, centred but not scaled. Scoring and embedding both need them."""
    return Components(**once_a_matrix(view, "components", lambda: _components(view)._asdict()))


def _components(view: Evaluation) -> Components:
    n_cells = view.matrix.shape[0]
    if n_cells < FEWEST_CELLS:
        raise NotApplicable(f"Clusters and pictures need at least {FEWEST_CELLS} cells.")
    values = hvg_values(view)
    values -= values.mean(axis=0, dtype=np.float64).astype(np.float32)
    svd = truncated_svd(values, min(COMPONENTS, n_cells - 1), view.rng("principal components"))
    shares = svd.values.astype(float) ** 2 / ((n_cells - 1) * gene_variances(view)[hvgs(view)].sum())
    missing = max(2 - len(shares), 0)  # a picture needs two axes
    return Components(np.pad(svd.scores, ((0, 0), (0, missing))), np.pad(shares, (0, missing)))


@intermediate
def neighbours(view: Evaluation) -> Neighbours:
    """In the principal components; each cell is its own first."""
    return nearest_neighbours(principal_components(view).scores, NEIGHBOURS)


@intermediate
def picture_cells(view: Evaluation) -> Array:
    return view.sample_of_cells(PICTURE_CELLS)
