"""PbImpute, as its code runs: two fills of the zeros, each followed by a repair that zeroes doubtful values."""

import numpy as np
from pydantic import Field
from scipy import sparse

from scimc.arrays import Array, Sparse, spans
from scimc.data.blocks import BLOCK_ENTRIES
from scimc.data.units import LOG_PER_10K, cell_totals, scale_cells
from scimc.errors import NotApplicable
from scimc.methods import Context, Cost, Data, Family, Imputed, Method, MethodParameters, Shape
from scimc.numerics.neighbours.dense import APPROXIMATE_SEARCH
from scimc.numerics.statistics.cell_blocks import LOUVAIN_STARTS, cell_blocks
from scimc.numerics.statistics.correlation import TILE_ROWS, most_correlated, row_moments
from scimc.numerics.statistics.flagged_zeros import cluster_genes, flagged_cells
from scimc.numerics.statistics.hvg import vst_ranking

GRAPH_NEIGHBOURS, EMBEDDING_DIMENSIONS = 3, 256
GENE_COMPONENTS = 25
FLAG_QUANTILE = 0.4


class Parameters(MethodParameters):
    blocks: int = Field(3, ge=1, le=100, description="The most blocks of cells, in each of which genes are fitted.")
    fitted_genes: int = Field(2000, ge=1, le=50_000, description="The most variable genes, which get the first fill.")
    static_cut: float = Field(
        -0.3, ge=-5, le=5, description="Values below a cell's mean plus this many standard deviations become zero."
    )
    p: float = Field(4, ge=0.05, le=20, description="The higher, the less often a random walk steps back.")
    q: float = Field(2, ge=0.05, le=20, description="The higher, the closer a random walk stays to where it was.")
    repair_neighbours: int = Field(
        2, ge=1, le=50, description="A value becomes zero if this many most correlated cells all lack it."
    )
    protect_observed: bool = Field(False, description="Put back the measured counts that the repairs erase or replace.")


def impute(data: Data, parameters: Parameters, context: Context) -> Imputed:
    counts = data.matrix
    if min(counts.shape) < 3:
        raise NotApplicable("PbImpute needs at least three cells and three genes.")
    blocks = cell_blocks(counts, parameters.blocks, context.rng)
    context.progress(0.2)
    values = static_repair(first_fill(counts, blocks, parameters.fitted_genes, context.rng), parameters.static_cut)
    values = _filled_from_donors(values, parameters, context.part(0.3, 0.7))
    context.progress(0.7)
    values = dynamic_repair(values, parameters.repair_neighbours)

    at_observed = values * (counts > 0)
    erased = f"The repairs erased {1 - at_observed.nnz / counts.nnz:.1%} of the measured counts."
    chosen = {"blocks": int(blocks.max()) + 1}
    if parameters.protect_observed:
        return Imputed(values - at_observed + counts, chosen=chosen)
    return Imputed(values, chosen=chosen, notes=(f"{erased} Set protect_observed to keep them.",))


def first_fill(counts: Sparse, blocks: Array, n_genes: int, rng: np.random.Generator) -> Sparse:
    """Where a block's zero-inflated fit makes a gene's zeros likely dropouts, they become its mean, discounted."""
    from scimc.numerics.statistics.negative_binomial import fit_zero_inflated, log_zero_chance

    genes = vst_ranking(counts)[:n_genes]
    selected = counts[:, genes]
    fit = fit_zero_inflated(selected, blocks, rng, tolerance=1e-6)
    shares = fit.dropout_share
    chances = shares / np.maximum(shares + (1 - shares) * np.exp(log_zero_chance(fit.size, fit.mean)), 1e-300)
    bars = np.ma.median(np.ma.masked_invalid(shares), axis=1).filled(np.inf)
    fills = np.zeros((len(bars), counts.shape[1]), np.float32)
    fills[:, genes] = np.where(chances >= bars[:, None], fit.mean * chances, 0)
    totals = cell_totals(selected)
    mean_totals = np.bincount(blocks, totals) / np.bincount(blocks)
    depths = totals / np.where(mean_totals > 0, mean_totals, 1)[blocks]
    return _with_zeros_from(counts, scale_cells(sparse.csr_array(fills)[blocks], depths))


def static_repair(values: Sparse, cut: float) -> Sparse:
    means, variances = row_moments(values)
    return _keeping(values, values.data >= np.repeat(means + cut * np.sqrt(variances), np.diff(values.indptr)))


def _filled_from_donors(values: Sparse, parameters: Parameters, context: Context) -> Sparse:
    from scimc.numerics.neighbours import node2vec

    logged = LOG_PER_10K.apply(values)
    graph = node2vec.neighbour_graph(logged, GRAPH_NEIGHBOURS, context.progress)
    settings = node2vec.Node2Vec(dimensions=EMBEDDING_DIMENSIONS, p=parameters.p, q=parameters.q)
    donors = node2vec.donors(graph, node2vec.embed(graph, settings, context.rng))
    gene_clusters = cluster_genes(logged, GENE_COMPONENTS, context.rng)
    flags = flagged_cells(logged, gene_clusters, FLAG_QUANTILE)
    del logged
    return second_fill(values, donors, gene_clusters, flags)


def second_fill(values: Sparse, donors: Sparse, gene_clusters: Array, flags: Array) -> Sparse:
    """Flagged zeros become the mean over the cell's donors, zeros included."""
    averaging = scale_cells(donors, 1 / cell_totals(donors))
    averaging.indices, averaging.indptr = sparse.safely_cast_index_arrays(averaging)  # or the result's are 64 bits too
    parts = []
    for cells in spans(len(flags), BLOCK_ENTRIES // values.shape[1]):
        means = averaging[cells] @ values
        is_flagged = flags[cells][means.tocoo().row, gene_clusters[means.indices]]
        parts.append(_with_zeros_from(values[cells], _keeping(means, is_flagged)))
    return sparse.vstack(parts, format="csr")


def dynamic_repair(values: Sparse, n_neighbours: int) -> Sparse:
    """Zeros spread to each cell whose most correlated cells all have them, until nothing changes."""
    # Genes, not cells, are scaled to one total: the original's axes are swapped here too.
    factors = LOG_PER_10K.factors(np.ones(values.shape[0]) @ values)
    scaled = np.log1p(values.data * factors[values.indices])
    closest = most_correlated(sparse.csr_array((scaled, values.indices, values.indptr), values.shape), n_neighbours)[0]
    del scaled
    blocks = spans(len(closest), BLOCK_ENTRIES // values.shape[1])
    present = np.vstack([np.packbits(values[cells].toarray() > 0, axis=1) for cells in blocks])
    while (unsupported := present & ~np.bitwise_or.reduce(present[closest], axis=1)).any():
        present ^= unsupported
    is_kept = [np.unpackbits(present[cells], axis=1)[values[cells].tocoo().coords] for cells in blocks]
    return _keeping(values, np.concatenate(is_kept))


def _keeping(values: Sparse, is_kept: Array) -> Sparse:
    kept = values.copy()
    kept.data *= is_kept
    kept.eliminate_zeros()
    return kept


def _with_zeros_from(values: Sparse, fills: Sparse) -> Sparse:
    return values + (fills - fills * (values > 0))


def cost(shape: Shape, parameters: Parameters) -> Cost:
    stored = min(shape.nonzeros + shape.cells * parameters.fitted_genes / 2, shape.entries)
    all_pairs = shape.cells * (1e-10 * stored + 1e-11 * shape.entries)
    tiles = 12 * min(shape.cells, TILE_ROWS) * shape.genes
    return Cost(seconds=8e-4 * shape.cells + 7e-7 * stored + all_pairs, bytes=6e7 + tiles + 48 * stored)


METHOD = Method(
    id="pbimpute",
    label="PbImpute",
    family=Family.STATISTICAL,
    summary="Fills zeros from a count model and then from neighbours, and after each fill erases doubtful values.",
    citation="Zhang et al. (2025), Journal of Chemical Information and Modeling 65:2670. doi:10.1021/acs.jcim.4c02125",
    run=impute,
    cost=cost,
    parameters=Parameters,
    max_cells=50_000,
    departures=(
        "It follows the authors' code where that differs from their paper, so it erases some measured counts.",
        f"Each Louvain clustering is the best of {LOUVAIN_STARTS} starts, not 800.",
        "Each round of the fit is solved exactly, not by Nelder-Mead, and its random start follows the seed.",
        "Genes are clustered by Hartigan's k-means, not Lloyd's.",
        "A block of one cell gets no first fill, and small inputs get fewer components; the original stops.",
        APPROXIMATE_SEARCH,
    ),
)
