"""Bubble: flags the zeros that look technical in each cluster, and fills them from an autoencoder tied to bulk."""

import numpy as np
from scipy import sparse

from scimc.arrays import Array, Sparse
from scimc.data.units import LOG_NORMALISED
from scimc.methods import Context, Cost, Data, Family, Imputed, Input, Method, Shape, Training
from scimc.methods.bubble.parameters import Parameters, epochs_run
from scimc.methods.core.filling import zeros_filled
from scimc.numerics.linalg.decomposition import pca
from scimc.numerics.statistics.correlation import row_moments

INNER_WEIGHTS = 66_000


def impute(data: Data, parameters: Parameters, context: Context) -> Imputed:
    from scimc.methods.bubble.training import reconstruct
    from scimc.numerics.clustering.kmeans import kmeans

    assert data.bulk is not None and data.in_bulk is not None and data.n_groups is not None
    expression = data.matrix
    clusters = kmeans(pca(expression, parameters.n_pca, context.rng), data.n_groups, context.rng).clusters
    _, clusters = np.unique(clusters, return_inverse=True)
    qualifies = np.array([qualifying_genes(expression[clusters == cluster]) for cluster in range(clusters.max() + 1)])
    bulk = np.where(data.in_bulk, np.log1p(data.bulk * np.median(data.totals) / data.bulk.sum()), np.nan)
    reconstruction = reconstruct(expression, clusters, qualifies, bulk, parameters, context.part(0.1, 1))
    values = zeros_filled(expression, lambda genes: reconstruction.read(genes) * qualifies[:, genes][clusters])
    n_lacking = np.count_nonzero(~data.in_bulk)
    notes = (f"{n_lacking:,} genes are not in the bulk, and nothing draws their means to it.",) if n_lacking else ()
    return Imputed(values, chosen={"clusters": len(qualifies)}, notes=notes)


def qualifying_genes(cluster: Sparse) -> Array:
    """The genes whose zeros are flagged: those in the lower half both by share of zeros and by relative spread."""
    by_gene = sparse.csr_array(cluster.T)
    n_detected = np.diff(by_gene.indptr)
    means, variances = row_moments(by_gene)
    # Rounded, so that genes seen in one cell each tie, as they do in exact arithmetic.
    variation = np.round(np.sqrt(variances) / np.where(n_detected > 0, means, np.nan), 9)
    return (n_detected >= np.median(n_detected)) & (variation <= np.nanmedian(variation))


def cost(shape: Shape, parameters: Parameters) -> Cost:
    weights = 512 * shape.genes + INNER_WEIGHTS
    busy_share = min(0.4 + 2 * shape.nonzeros / shape.entries, 1)  # the sparser the data, the more genes a step skips
    training = epochs_run(parameters) * shape.cells * busy_share * weights * (7.5e-11 + 2e-9 / parameters.batch_size)
    held = 24 * weights + 2048 * shape.cells + 8 * shape.nonzeros
    return Cost(seconds=training + 1e-7 * shape.nonzeros + 3.5e-8 * shape.entries, bytes=1.3e8 + held)


METHOD = Method(
    id="bubble",
    label="Bubble",
    family=Family.NEURAL,
    summary="Fills the zeros that look technical in each cluster from an autoencoder whose gene means follow bulk.",
    citation="Chen, Yan, Zheng and Li, Bubble: a fast single-cell RNA-seq imputation using an autoencoder constrained "
    "by bulk RNA-seq data. github.com/CSUBioGroup/Bubble",
    run=impute,
    cost=cost,
    parameters=Parameters,
    takes=LOG_NORMALISED,
    returns=LOG_NORMALISED,
    needs=frozenset({Input.BULK, Input.N_GROUPS}),
    keeps_observed=True,
    gpu=True,
    version=2,
    training=Training(
        "By default it takes 16 passes for the authors' 80, at five times their rate, with less momentum, and in "
        "batches of even size.",
        work=lambda _, parameters: epochs_run(parameters),
        tested_share=0.2,
    ),
    departures=(
        "k-means takes the best of ten starts, as the original did when it was published.",
        "Bulk is matched by gene name, not by position, and genes that it lacks are left out of its term.",
        "With fewer than 30 cells or genes, fewer components are used; the original stops.",
    ),
)
