"""MAGIC: diffusion over the cells' nearest-neighbour graph."""

import numpy as np
from pydantic import Field
from scipy import sparse

from scimc.arrays import Array, Sparse
from scimc.data.blocks import BlockMatrix
from scimc.data.units import LOG_NORMALISED, scale_cells
from scimc.methods import Context, Cost, Data, Family, Imputed, Method, MethodParameters, Shape
from scimc.numerics.linalg.decomposition import pca
from scimc.numerics.linalg.panel_products import panel_multiplier
from scimc.numerics.linalg.transposition import transposed
from scimc.numerics.neighbours.dense import APPROXIMATE_SEARCH, MOST_CANDIDATES, nearest_neighbours

SMALLEST_AFFINITY = 1e-4
MAX_AUTOMATIC_STEPS = 20


class Parameters(MethodParameters):
    knn: int = Field(5, ge=1, le=500, description="The neighbour whose distance sets a cell's kernel width.")
    decay: float = Field(1, gt=0, le=100, description="How sharply affinity falls with distance.")
    t: int | None = Field(3, ge=1, le=100, description="Diffusion steps; automatic stops when the result settles.")
    n_pca: int = Field(100, ge=1, le=1000, description="Principal components in which neighbours are found.")


def impute(data: Data, parameters: Parameters, context: Context) -> Imputed:
    expression = data.matrix
    reduces = min(expression.shape) > parameters.n_pca
    points = pca(expression, parameters.n_pca, context.rng) if reduces else expression.toarray()
    context.progress(0.6)
    walk = _random_walk(points, parameters)
    context.progress(0.9)
    steps = parameters.t or _steps_until_settled(walk, expression, context.rng)
    by_gene, take_step = transposed(expression).T, panel_multiplier(walk, expression.shape[1], steps)

    def diffuse(genes: slice) -> Array:
        block = by_gene[:, genes].toarray(order="C")
        for _ in range(steps):
            block = take_step(block)
        return block

    return Imputed(BlockMatrix(expression.shape, diffuse), chosen={"diffusion steps": steps})


def _random_walk(points: Array, parameters: Parameters) -> Sparse:
    knn = max(min(parameters.knn, len(points) - 2), 0)
    neighbours = nearest_neighbours(points, 3 * parameters.knn + 1)
    bandwidth = np.maximum(neighbours.distances[:, [knn]], np.finfo(np.float64).eps)
    with np.errstate(over="ignore"):
        affinity = np.exp(-((neighbours.distances / bandwidth) ** parameters.decay))
    kernel = neighbours.graph(np.where(affinity < SMALLEST_AFFINITY, 0, affinity))
    kernel = sparse.csr_array(kernel + kernel.T)
    return scale_cells(kernel, 1 / kernel.sum(axis=1))


def _steps_until_settled(walk: Sparse, expression: Sparse, rng: np.random.Generator) -> int:
    from scipy.spatial import procrustes

    current = expression[:, rng.permutation(expression.shape[1])[:500]].toarray()
    for step in range(1, MAX_AUTOMATIC_STEPS):
        previous, current = current, walk @ current
        cells_are_alike = np.allclose(current, current[0], rtol=1e-5, atol=0)
        if cells_are_alike or procrustes(previous, current)[2] < 1e-3:
            return step + 1
    return MAX_AUTOMATIC_STEPS


def cost(shape: Shape, parameters: Parameters) -> Cost:
    diffusion = 4e-10 * shape.entries * parameters.knn * (parameters.t or 8)
    graph = parameters.n_pca * (1.3e-9 * shape.nonzeros + 4e-11 * shape.cells * min(shape.cells, MOST_CANDIDATES))
    per_cell = 1000 + 32 * parameters.n_pca + 200 * parameters.knn
    return Cost(seconds=diffusion + graph, bytes=20 * shape.nonzeros + per_cell * shape.cells)


METHOD = Method(
    id="magic",
    label="MAGIC",
    family=Family.SMOOTHING,
    summary="Replaces each cell by an average of the cells that a short random walk reaches on a neighbour graph.",
    citation="van Dijk et al. (2018), Cell 174:716. doi:10.1016/j.cell.2018.05.061",
    run=impute,
    cost=cost,
    parameters=Parameters,
    takes=LOG_NORMALISED,
    returns=LOG_NORMALISED,
    version=2,
    departures=(
        "Genes are always centred before the PCA; the original skips that for sparse input.",
        "The PCA is exact up to 600 cells or genes.",
        APPROXIMATE_SEARCH,
        "The approximate solver, which gives negative values, is left out: the exact one is quick here.",
    ),
)
