"""kNN-smoothing 2.1: each cell pools its nearest cells, found in doubling steps on partly smoothed data."""

import math

import numpy as np
from pydantic import Field
from scipy import sparse

from methods.core.record import Context, Cost, Data, Family, Imputed, Method, MethodParameters, Shape
from scimc.arrays import Array, Sparse
from scimc.matrices.blocks import BlockMatrix
from scimc.matrices.units import NORMALISED, scale_cells
from scimc.numerics.decomposition import pca
from scimc.numerics.neighbours import nearest_neighbours


class Parameters(MethodParameters):
    k: int = Field(16, ge=1, le=1024, description="Cells pooled, the cell itself among them.")
    d: int = Field(10, ge=1, le=100, description="Principal components in which neighbours are found.")
    dither: float = Field(0.03, ge=0, le=1, description="Noise added to the components, as a share of their range.")


def impute(data: Data, parameters: Parameters, context: Context) -> Imputed:
    counts = data.matrix
    k = min(parameters.k, counts.shape[0])
    n_steps = math.ceil(math.log2(k))
    pool = sparse.eye_array(counts.shape[0], dtype=np.float32, format="csr")
    for step in range(1, n_steps + 1):
        scores = pca(_freeman_tukey(pool @ counts), parameters.d, context.rng)
        scores += (context.rng.random(scores.shape) - 0.5) * parameters.dither * np.ptp(scores, axis=0)
        pool = nearest_neighbours(scores, min(2**step, k)).graph()
        context.progress(step / n_steps)

    to_own_depth = scale_cells(pool, data.totals / (pool @ data.totals))
    by_gene = sparse.csc_array(counts)
    smoothed = BlockMatrix(counts.shape, lambda genes: to_own_depth @ by_gene[:, genes].toarray(order="C"))
    return Imputed(smoothed, chosen={"cells pooled": k})


def _freeman_tukey(pooled: Sparse) -> Array | Sparse:
    """Less 1, which a centred PCA does not see and which keeps zeros zero."""
    scaled = NORMALISED.apply(pooled)
    scaled.data = np.sqrt(scaled.data) + np.sqrt(scaled.data + 1) - 1
    return scaled


def cost(shape: Shape, parameters: Parameters) -> Cost:
    pooled_nonzeros = min(shape.entries, shape.nonzeros * math.sqrt(parameters.k))
    return Cost(seconds=2e-7 * pooled_nonzeros, bytes=28 * pooled_nonzeros)


METHOD = Method(
    id="knn-smoothing",
    label="kNN-smoothing",
    family=Family.SMOOTHING,
    summary="Replaces each cell by the pooled counts of its nearest cells, found step by step as the noise falls.",
    citation="Wagner, Yan and Yanai (2018), bioRxiv 217737, version 2.1 of the program. doi:10.1101/217737",
    run=impute,
    cost=cost,
    parameters=Parameters,
    departures=(
        "Each cell is scaled back to its own total; the original returns sums of k cells.",
        "k and d are lowered to what the matrix allows; the original stops.",
    ),
)
