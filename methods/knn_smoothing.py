"""kNN-smoothing 2.1: each cell pools its nearest cells, found in doubling steps on partly smoothed data."""

import math

import numpy as np
from pydantic import Field
from scipy import sparse

from scimc.arrays import Array, Sparse, spans
from scimc.data.blocks import BlockMatrix
from scimc.data.sparse_rows import stacked
from scimc.data.units import NORMALISED, scale_cells
from scimc.methods import Context, Cost, Data, Family, Imputed, Method, MethodParameters, Shape
from scimc.numerics.linalg.decomposition import truncated_svd
from scimc.numerics.linalg.panel_products import panel_multiplier
from scimc.numerics.linalg.transposition import transposed
from scimc.numerics.neighbours.dense import APPROXIMATE_SEARCH, MOST_CANDIDATES, nearest_neighbours
from scimc.numerics.threads import map_on_threads, run_on_threads

# With more values than this to begin with, pooled counts are quicker to handle, and no larger, as a dense matrix.
DENSE_SHARE = 0.2
BAND_CELLS = 256


class Parameters(MethodParameters):
    k: int = Field(16, ge=1, le=1024, description="Cells pooled, the cell itself among them.")
    d: int = Field(10, ge=1, le=100, description="Principal components in which neighbours are found.")
    dither: float = Field(0.03, ge=0, le=1, description="Noise added to the components, as a share of their range.")


def impute(data: Data, parameters: Parameters, context: Context) -> Imputed:
    is_dense = data.matrix.nnz > DENSE_SHARE * math.prod(data.matrix.shape)
    counts = data.matrix.toarray() if is_dense else data.matrix
    k = min(parameters.k, counts.shape[0])
    n_steps = math.ceil(math.log2(k))
    pool = sparse.eye_array(counts.shape[0], dtype=np.float32, format="csr")
    components = None
    for step in range(1, n_steps + 1):
        pooled = _stabilised(pool, counts, data.totals)
        components = truncated_svd(pooled, parameters.d, context.rng, centre=True, start=components)
        del pooled  # before the next step's, which is larger
        scores = components.scores
        scores += (context.rng.random(scores.shape) - 0.5) * parameters.dither * np.ptp(scores, axis=0)
        pool = nearest_neighbours(scores, min(2**step, k)).graph()
        context.progress(step / n_steps)

    pool_at_own_depth = panel_multiplier(scale_cells(pool, data.totals / (pool @ data.totals)), counts.shape[1], 1)
    by_gene = transposed(data.matrix).T
    smoothed = BlockMatrix(counts.shape, lambda genes: pool_at_own_depth(by_gene[:, genes].toarray(order="C")))
    warning = (
        f"Each cell pools {k} cells, so any population of fewer than {k} is mixed with others. Lower k to keep it."
    )
    return Imputed(smoothed, chosen={"cells pooled": k}, notes=(warning,) if k > 1 else ())


def _stabilised(pool: Sparse, counts: Array | Sparse, totals: Array) -> Array | Sparse:
    """The pooled counts at their median depth, after Freeman and Tukey's transform.

    Less 1, which a centred PCA does not see and which keeps zeros zero. Pooling fills the matrix in, so it is never
    copied whole: the pool is scaled beforehand, and the values are transformed a band at a time.
    """
    scaled = scale_cells(pool, NORMALISED.factors(pool @ totals))
    if isinstance(counts, np.ndarray):
        pooled = scaled @ counts
        run_on_threads(lambda cells: _freeman_tukey(pooled[cells]), spans(len(pooled), BAND_CELLS))
        return pooled

    def pool_band(cells: slice) -> Sparse:
        band = scaled[cells] @ counts
        _freeman_tukey(band.data)
        return band

    return stacked(map_on_threads(pool_band, spans(len(totals), BAND_CELLS)), counts.shape[1], room=None)


def _freeman_tukey(values: Array) -> None:
    values[:] = np.sqrt(values) + np.sqrt(values + 1) - 1


def cost(shape: Shape, parameters: Parameters) -> Cost:
    n_steps = math.ceil(math.log2(parameters.k))
    pooled_nonzeros = min(shape.entries, shape.nonzeros * math.sqrt(parameters.k))
    components = n_steps * min(4e-8 * pooled_nonzeros, 2.5e-8 * shape.entries) * (parameters.d + 10) / 20
    neighbours = 1e-9 * n_steps * shape.cells * min(shape.cells, MOST_CANDIDATES)
    pooling = neighbours + 2e-10 * parameters.k * shape.entries
    return Cost(seconds=components + pooling, bytes=9 * pooled_nonzeros + (1000 + 50 * parameters.k) * shape.cells)


METHOD = Method(
    id="knn-smoothing",
    label="kNN-smoothing",
    family=Family.SMOOTHING,
    summary="Replaces each cell by the pooled counts of its nearest cells, found step by step as the noise falls.",
    citation="Wagner, Yan and Yanai (2018), bioRxiv 217737, version 2.1 of the program. doi:10.1101/217737",
    run=impute,
    cost=cost,
    parameters=Parameters,
    version=2,
    departures=(
        "Each cell is scaled back to its own total; the original returns sums of k cells.",
        "k and d are lowered to what the matrix allows; the original stops.",
        "The PCA is exact up to 600 cells or genes. Above that, each step's starts from the last and iterates less.",
        APPROXIMATE_SEARCH,
    ),
)
