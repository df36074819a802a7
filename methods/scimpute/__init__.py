"""scImpute: a mixture marks likely dropouts in each cluster, and similar cells predict them by least squares."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from pydantic import Field
from scipy import linalg, sparse

from scimc.arrays import Array, Progress, Sparse
from scimc.data.blocks import BlockMatrix
from scimc.data.sparse_rows import row_spans
from scimc.data.units import scale_cells
from scimc.methods import Context, Cost, Data, Family, Imputed, Input, Method, MethodParameters, Shape
from scimc.methods.scimpute.dropout_mixture import Mixture, fit_mixtures
from scimc.numerics.linalg.decomposition import exact_svd, randomised_svd
from scimc.numerics.neighbours.dense import APPROXIMATE_SEARCH
from scimc.numerics.neighbours.sparse import row_products
from scimc.numerics.statistics.ragged import Ragged

PSEUDOCOUNT = 1.01
ZERO_LEVEL = math.log10(PSEUDOCOUNT)
MIN_HVGS = 500
EXACT_PCA_CELLS = 5000
RANDOMISED_COMPONENTS = 1000
EXACT_SHARE, RANDOMISED_SHARE = 0.4, 0.6  # of the variance of all the components that were computed
MIN_VALID_GENES = 11
VALUES_AT_ONCE = 500_000  # so that the fits' temporary arrays add little to the matrix's memory


class Parameters(MethodParameters):
    dropout_threshold: float = Field(
        0.5, ge=0, le=1, description="A value is imputed if its chance of being a dropout is above this."
    )


@dataclass(frozen=True)
class ClusterModel:
    """All that is needed to impute any of the genes in one cluster's cells."""

    cells: Array
    excess: sparse.csc_array  # the log values above ZERO_LEVEL
    weights: Sparse  # cells by cells
    zeros_dropped: Array  # for each gene, whether its zeros are dropouts
    seen_dropped: sparse.csc_array  # the non-zero entries that are dropouts

    def predict(self, genes: slice) -> tuple[Array, Array]:
        """Counts per million, and where they apply."""
        excess = self.excess[:, genes].toarray(order="C")
        predicted = np.clip(self.weights @ (excess + ZERO_LEVEL) - ZERO_LEVEL, 0, excess.max(axis=0))
        dropouts = ((excess == 0) & self.zeros_dropped[genes]) | self.seen_dropped[:, genes].toarray(order="C")
        has_neighbours = np.diff(self.weights.indptr) > 0
        return PSEUDOCOUNT * np.expm1(predicted * math.log(10)), dropouts & has_neighbours[:, None]


def impute(data: Data, parameters: Parameters, context: Context) -> Imputed:
    return impute_with_clusters(data, parameters, context)[0]


def impute_with_clusters(data: Data, parameters: Parameters, context: Context) -> tuple[Imputed, Array]:
    """The result, and each cell's cluster, which is negative for an outlier."""
    from scimc.methods.scimpute.kernels import OUTLIER, find_clusters

    excess = scale_cells(data.matrix, 1e6 / PSEUDOCOUNT / data.totals).log1p() / np.float32(math.log(10))
    k = data.n_groups or 1
    scores = principal_scores(excess[:, select_hvgs(excess)], k, context.rng)
    context.progress(0.1)
    clusters = find_clusters(scores, k, context.rng)

    models, n_skipped, done = [], 0, 0.2
    for cluster in np.unique(clusters[clusters != OUTLIER]):
        cells = np.flatnonzero(clusters == cluster)
        start, done = done, min(done + 0.8 * len(cells) / len(clusters), 1)
        context.progress(start)
        model = model_cluster(cells, excess[cells], scores[cells], parameters, context.part(start, done).progress)
        if model is None:
            n_skipped += len(cells)
        else:
            models.append(model)
    counts = sparse.csc_array(data.matrix)

    def read(genes: slice) -> Array:
        block = counts[:, genes].toarray(order="C")
        for model in models:
            per_million, dropouts = model.predict(genes)
            filled = np.round(per_million * (data.totals[model.cells, None] / 1e6).astype(np.float32), 2)
            block[model.cells] = np.where(dropouts, filled, block[model.cells])
        return block

    n_outliers, notes = np.count_nonzero(clusters == OUTLIER), []
    if n_outliers:
        notes.append(f"Cells left unchanged because they are far from all others: {n_outliers:,}.")
    if n_skipped:
        notes.append(f"Cells left unchanged because their cluster has too few genes that fit the model: {n_skipped:,}.")
    chosen = {"clusters": k, "components": scores.shape[1], "outliers": n_outliers}
    return Imputed(BlockMatrix(counts.shape, read), chosen=chosen, notes=tuple(notes)), clusters


def select_hvgs(excess: Sparse) -> Array:
    """Those whose distinct non-zero values are high and varied enough; all genes if few are."""
    by_gene = sparse.csr_array(excess.T)
    means, spreads = np.hstack([_distinct_moments(part) for part in _in_parts(by_gene)])
    variation = spreads / (means + ZERO_LEVEL)
    chosen = np.flatnonzero((means + ZERO_LEVEL >= 1) & (variation >= np.quantile(variation, 0.25)))
    return chosen if len(chosen) >= MIN_HVGS else np.arange(len(means))


def _in_parts(by_gene: Sparse) -> Iterator[Sparse]:
    return (by_gene[genes] for genes in row_spans(by_gene.indptr, VALUES_AT_ONCE))


def _distinct_moments(by_gene: Sparse) -> tuple[Array, Array]:
    """The mean and standard deviation of each gene's non-zero values, each value counting once."""
    distinct = Ragged.histograms(by_gene)
    distinct = distinct._replace(repeats=np.ones_like(distinct.repeats))
    means = distinct.sum(distinct.values) / distinct.lengths
    squares = distinct.sum((distinct.values - distinct.spread(means)) ** 2)
    return means, np.sqrt(squares / np.maximum(distinct.lengths - 1, 1))


def principal_scores(excess: Sparse, k: int, rng: np.random.Generator) -> Array:
    """On the fewest components that hold a set share of the variance."""
    n_cells, n_genes = excess.shape
    if n_cells >= EXACT_PCA_CELLS:
        scores = randomised_svd(excess, RANDOMISED_COMPONENTS, rng, iterations=2, centre=True).scores
    elif n_genes <= n_cells:
        scores = exact_svd(excess.toarray() - excess.mean(axis=0), n_genes).scores
    else:
        scores = _scores_of_wide(excess)
    share = RANDOMISED_SHARE if n_cells >= EXACT_PCA_CELLS else EXACT_SHARE
    explained = np.cumsum(np.einsum("ij,ij->j", scores, scores), dtype=np.float64)
    needed = int(np.searchsorted(explained, share * explained[-1], side="right")) + 1
    return scores[:, : max(needed, k, 3)].astype(np.float64)


def _scores_of_wide(excess: Sparse) -> Array:
    """All components, from the cells' products with each other, so that the matrix is never made dense."""
    products = np.vstack([(block - block.mean(axis=1, keepdims=True)).astype("f") for _, block in row_products(excess)])
    products -= products.mean(axis=0)
    variances, vectors = linalg.eigh(products, driver="evd", overwrite_a=True, check_finite=False)
    return vectors[:, ::-1] * np.sqrt(variances[::-1].clip(min=0))


def model_cluster(
    cells: Array, excess: Sparse, scores: Array, parameters: Parameters, progress: Progress
) -> ClusterModel | None:
    from scimc.methods.scimpute.kernels import neighbour_weights

    by_gene = sparse.csr_array(excess.T)
    parts = [find_dropouts(part, parameters.dropout_threshold) for part in _in_parts(by_gene)]
    valid, zeros_dropped, seen_dropped = map(np.concatenate, zip(*parts, strict=True))
    if valid.sum() < MIN_VALID_GENES:
        return None

    def at_seen(flags: Array) -> sparse.csc_array:
        marked = sparse.csc_array((flags, by_gene.indices, by_gene.indptr), excess.shape, copy=True)
        marked.eliminate_zeros()
        return marked

    # A gene whose zeros are not dropouts is trusted in every cell, except where it has a dropout among its counts.
    everywhere = sparse.csr_array((valid & ~zeros_dropped)[None])[np.zeros(len(cells), np.intp)]
    trusted = (everywhere + at_seen(np.repeat(valid, np.diff(by_gene.indptr)))) > at_seen(seen_dropped)
    weights = neighbour_weights(excess, ZERO_LEVEL, scores, sparse.csr_array(trusted), progress)
    return ClusterModel(cells, by_gene.T, weights, zeros_dropped, at_seen(seen_dropped))


def find_dropouts(by_gene: Sparse, threshold: float) -> tuple[Array, Array, Array]:
    """Whether each gene is valid, whether its zeros are dropouts, and whether each stored entry is one."""
    genes = np.flatnonzero(np.diff(by_gene.indptr) > 1)  # a single value fails the fit
    mixtures = np.full((len(Mixture._fields), by_gene.shape[0]), np.nan)
    if len(genes):
        mixtures[:, genes] = fit_mixtures(_with_zeros(by_gene[genes]), ZERO_LEVEL)
    mixture = Mixture(*mixtures)
    valid = valid_genes(mixture)

    def dropped(values: Ragged) -> Array:
        likely = mixture.dropout_chances(values)[0] > threshold
        return likely & values.spread(valid) & (values.values <= values.spread(mixture.mean))

    seen = Ragged.of(by_gene)
    zeros = _one_each(np.full(len(valid), ZERO_LEVEL))
    return valid, dropped(zeros), dropped(seen._replace(values=seen.values + ZERO_LEVEL))


def valid_genes(mixture: Mixture) -> Array:
    """Those whose normal part is clearly expression."""
    gamma, normal = mixture.densities(_one_each(mixture.mean + 1))
    return (mixture.mean > math.log10(1 + PSEUDOCOUNT)) & ~((mixture.mean <= 1) & (gamma >= normal))


def _with_zeros(by_gene: Sparse) -> Ragged:
    """Each gene's log values, with its zeros as one repeated value."""
    n_zeros = by_gene.shape[1] - np.diff(by_gene.indptr)
    starts = by_gene.indptr[:-1][n_zeros > 0]
    return Ragged(
        np.insert(by_gene.data.astype(np.float64), starts, 0) + ZERO_LEVEL,
        np.insert(np.ones(by_gene.nnz), starts, n_zeros[n_zeros > 0]),
        by_gene.indptr + np.cumsum([0, *(n_zeros > 0)]),
    )


def _one_each(values: Array) -> Ragged:
    return Ragged(values, np.ones(len(values)), np.arange(len(values) + 1))


def cost(shape: Shape, parameters: Parameters) -> Cost:
    exact_cells = shape.cells if shape.cells < EXACT_PCA_CELLS else 0
    pca = 1.3e-10 * exact_cells**3 if exact_cells else 1.5e-6 * shape.nonzeros
    clustering = 2e-7 * min(shape.cells, 3000) ** 2 + 2.5e-8 * shape.cells**2
    return Cost(
        seconds=pca + clustering + 5e-4 * shape.cells + 1.3e-6 * shape.nonzeros + 2e-8 * shape.entries,
        bytes=7e7 + 50 * shape.nonzeros + (20 * exact_cells**2 or 32 * RANDOMISED_COMPONENTS * shape.cells),
    )


METHOD = Method(
    id="scimpute",
    label="scImpute",
    family=Family.STATISTICAL,
    summary="Marks the likely dropouts in each cluster of cells, and predicts only those from similar cells.",
    citation="Li and Li (2018), Nature Communications 9:997. doi:10.1038/s41467-018-03405-7",
    run=impute,
    cost=cost,
    parameters=Parameters,
    needs=frozenset({Input.N_GROUPS}),
    max_cells=80_000,
    version=2,
    departures=(
        "k-means takes the best of several starts, not one, and follows the job's seed.",
        "Of the kernel widths within 2% of the best, the middle one is taken; in the original, chance decides.",
        "The kernel width is chosen on at most 1,000 cells. Above 3,000 cells the spectral embedding starts from that "
        "of a sample, and is corrected in one pass over all cells.",
        "Cells are always clustered: the original's option of giving it labels would not be a fair comparison.",
        "Identical cells do not break the search for the kernel width.",
        "Only imputed values are rounded to two decimals.",
        APPROXIMATE_SEARCH,
    ),
)
