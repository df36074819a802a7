"""CPARI, as its code runs: an autoencoder for each block of cells fills the flagged zeros, and most of the others."""

import math
from itertools import pairwise

import numpy as np
from scipy import sparse

from scimc.arrays import Array, Sparse, spans
from scimc.data.blocks import BLOCK_ENTRIES, BlockMatrix
from scimc.data.units import LOG10_COUNTS
from scimc.errors import NotApplicable
from scimc.methods import Context, Cost, Data, Family, Imputed, Method, Shape
from scimc.methods.cpari.parameters import WIDTHS, Parameters
from scimc.numerics.linalg.decomposition import pca
from scimc.numerics.neighbours.dense import APPROXIMATE_SEARCH
from scimc.numerics.neighbours.selection import smallest
from scimc.numerics.statistics.cell_blocks import LOUVAIN_STARTS, cell_blocks
from scimc.numerics.statistics.correlation import unit_rows
from scimc.numerics.statistics.flagged_zeros import cluster_genes, flagged_cells

COMPONENTS = 30
FLAG_QUANTILE = 0.5


def impute(data: Data, parameters: Parameters, context: Context) -> Imputed:
    from scimc.methods.cpari.network import reconstruct

    if min(data.matrix.shape) < 3:
        raise NotApplicable("CPARI needs at least three cells and three genes.")
    blocks, logs = cell_blocks(data.matrix, parameters.blocks, context.rng), LOG10_COUNTS.apply(data.matrix)
    decoded = reconstruct(logs, blocks, parameters, context.part(0.05, 0.9))
    gene_clusters = cluster_genes(logs, COMPONENTS, context.rng)
    flags = flagged_cells(logs, gene_clusters, FLAG_QUANTILE)
    values = filled(logs, decoded, flags, gene_clusters, parameters.neighbours, context.rng)
    return Imputed(values, chosen={"blocks": int(blocks.max()) + 1})


def filled(
    logs: Sparse, decoded: BlockMatrix, flags: Array, gene_clusters: Array, n_neighbours: int, rng: np.random.Generator
) -> BlockMatrix:
    """Flagged zeros are filled first ("absolute"); then those where any neighbour has or could get a value."""
    observed = BlockMatrix.of(logs)

    def absolute(genes: slice) -> Sparse:
        values = observed.read(genes)
        return sparse.csr_array(np.where((values == 0) & flags[:, gene_clusters[genes]], decoded.read(genes), values))

    parts = map(absolute, spans(logs.shape[1], BLOCK_ENTRIES // logs.shape[0]))
    closest = most_related(pca(sparse.hstack(list(parts), format="csr"), COMPONENTS, rng), n_neighbours)

    def read(genes: slice) -> Array:
        values = observed.read(genes)
        candidates = np.where(values == 0, decoded.read(genes), values)
        is_supported = (candidates > 0)[closest].any(axis=1)
        return np.where(is_supported | flags[:, gene_clusters[genes]], candidates, values)

    return BlockMatrix(logs.shape, read)


def most_related(scores: Array, k: int) -> Array:
    """Each cell's k others whose scores correlate most with its own, in either direction."""
    directions, closest = unit_rows(scores), []
    for cells in spans(len(scores), BLOCK_ENTRIES // len(scores)):
        remoteness = -np.abs(directions[cells] @ directions.T)
        np.fill_diagonal(remoteness[:, cells], 1)
        closest.append(smallest(remoteness, min(k, len(scores) - 1)))
    return np.vstack(closest)


def cost(shape: Shape, parameters: Parameters) -> Cost:
    weights = sum(map(math.prod, pairwise([shape.genes, *WIDTHS, shape.genes])))
    steps = shape.cells / parameters.batch_size + 1.5  # each block's last batch is short
    training = parameters.epochs * weights * (6.5e-11 * shape.cells + 2.6e-9 * steps)
    return Cost(
        seconds=training + 1e-8 * weights + 5e-4 * shape.cells + 1e-7 * shape.entries + 3e-9 * shape.cells**2,
        bytes=2e8 + 20 * weights + 10 * max(WIDTHS) * shape.cells + 24 * shape.nonzeros + 6 * shape.entries,
    )


METHOD = Method(
    id="cpari",
    label="CPARI",
    family=Family.NEURAL,
    summary="Fills zeros from a large autoencoder, trained on each large group of cells in turn.",
    citation="Zhang et al. (2024), Briefings in Bioinformatics 26:bbae668. doi:10.1093/bib/bbae668",
    run=impute,
    cost=cost,
    parameters=Parameters,
    returns=LOG10_COUNTS,
    keeps_observed=True,
    gpu=True,
    max_cells=50_000,
    departures=(
        "It follows the authors' code, which finds blocks by Louvain's method where their paper names fuzzy C-means, "
        "and flags zeros within clusters of genes.",
        "The network is given log10(count + 1), their code's only transform; they ship its input ready made.",
        f"Each Louvain clustering is the best of {LOUVAIN_STARTS} starts, not 800, and genes are clustered by "
        "Hartigan's k-means, not Lloyd's.",
        "Where at most one group holds a seventh of the cells, all form one block.",
        "The network goes from the smallest block to the largest. That order changes how much is filled in, and in "
        "the original it follows the blocks' numbers.",
        "A block of one cell is left as it is, a batch of one joins another, and small inputs get fewer components; "
        "the original stops.",
        APPROXIMATE_SEARCH,
    ),
)
