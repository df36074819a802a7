"""scVGAMF: predicts the zeros that three clusterings call dropouts, from linear and non-linear features of a block."""

import math

import numpy as np
from scipy import sparse

from scimc.arrays import Array, Sparse
from scimc.data.units import LOG_PER_10K
from scimc.methods import Context, Cost, Data, Family, Imputed, Method, Shape, Training
from scimc.methods.scvgamf.parameters import GRAPH_RATE, GRAPH_SHORTENING, Parameters, predictor_batches
from scimc.numerics.linalg.decomposition import pca
from scimc.numerics.neighbours.dense import APPROXIMATE_SEARCH, nearest_neighbours
from scimc.numerics.statistics.hvg import vst_ranking

SMALLEST_GROUP_SHARE = 0.1
COMPONENTS = 30
NEIGHBOURS = 10
VOTERS = 3
SILHOUETTE_CELLS = 500
MAX_BLOCK_CELLS = 5000
USUAL_CLUSTERS, USUAL_ROUNDS = 5, 40  # the latter of an NMF that may stop early
DROPOUT, UNDECIDED, TRUE_ZERO = 1, 0, -1


def impute(data: Data, parameters: Parameters, context: Context) -> Imputed:
    counts, by_gene = data.matrix, sparse.csc_array(data.matrix)
    normalised = sparse.csc_array(LOG_PER_10K.apply(counts))
    groups = gene_groups(vst_ranking(counts), parameters.group_size)
    clusterings = []
    for genes in groups:
        clusterings.append(best_clusterings(sparse.csr_array(normalised[:, genes]), parameters, context.rng))
        context.progress(0.1 * len(clusterings) / len(groups))
    clusters = clusterings[0][0]
    cell_blocks = split_clusters(clusters, context.rng)

    shares = np.linspace(0.1, 1, len(groups) * len(cell_blocks) + 1).tolist()
    stages = map(context.part, shares, shares[1:])

    def fill_group(genes: Array, voters: list[Array]) -> sparse.csc_array:
        group = sparse.csr_array(by_gene[:, genes])
        calls = [call_zeros(group, voter) for voter in voters]
        blocks = []
        for cells, stage in zip(cell_blocks, stages, strict=False):
            votes = np.mean([table[voter[cells]] for table, voter in zip(calls, voters, strict=True)], 0, np.float32)
            blocks.append(fill_block(group[cells], votes == DROPOUT, votes == TRUE_ZERO, parameters, stage))
        return sparse.vstack(blocks, format="csr")[np.argsort(np.concatenate(cell_blocks))].tocsc()

    values = sparse.hstack(list(map(fill_group, groups, clusterings)), format="csc")
    values = values[:, np.argsort(np.concatenate(groups))]

    n_clusters, n_zeros = len(np.unique(clusters)), math.prod(counts.shape) - counts.nnz
    notes = [f"{(values.nnz - counts.nnz) / max(n_zeros, 1):.0%} of the zeros were called dropouts and filled."]
    if len(cell_blocks) > n_clusters:
        notes.append(f"Clusters of more than {MAX_BLOCK_CELLS:,} cells were split at random.")
    return Imputed(values, chosen={"clusters": n_clusters, "gene groups": len(groups)}, notes=tuple(notes))


def gene_groups(ranking: Array, size: int) -> list[Array]:
    """Runs of the ranking. A very short last one joins the one before."""
    cuts = range(size, len(ranking) - math.ceil(SMALLEST_GROUP_SHARE * size) + 1, size)
    return np.split(ranking, cuts)


def best_clusterings(normalised: Sparse, parameters: Parameters, rng: np.random.Generator) -> list[Array]:
    """The spectral clusterings with the highest silhouettes, best first."""
    from scimc.numerics.clustering.partitions import silhouette
    from scimc.numerics.clustering.spectral import spectral_clusters, spectral_embedding

    n_cells = normalised.shape[0]
    most = min(max(parameters.max_clusters, parameters.min_clusters), n_cells // 2)
    if most < 2:
        return [np.zeros(n_cells, np.intp)]
    points = pca(normalised, COMPONENTS, rng)
    graph = nearest_neighbours(points, NEIGHBOURS, include_self=False).graph()
    embedding = spectral_embedding(sparse.csr_array(graph + graph.T), most, rng)
    tried = range(min(parameters.min_clusters, most), most + 1)
    candidates = [spectral_clusters(embedding, k, rng).clusters for k in tried]
    sample = rng.permutation(n_cells)[:SILHOUETTE_CELLS]
    return sorted(candidates, key=lambda clusters: -silhouette(points, clusters, sample))[:VOTERS]


def split_clusters(clusters: Array, rng: np.random.Generator) -> list[Array]:
    """The cells of each block."""
    members = (rng.permutation(np.flatnonzero(clusters == cluster)) for cluster in np.unique(clusters))
    return [part for cells in members for part in np.array_split(cells, math.ceil(len(cells) / MAX_BLOCK_CELLS))]


def call_zeros(counts: Sparse, clusters: Array) -> Array:
    """Clusters by genes: what a zero there is taken for, by how often the cluster detects the gene."""
    membership = sparse.csr_array((np.ones(len(clusters)), (clusters, np.arange(len(clusters)))))
    detection = (membership @ counts.sign()).toarray() / np.maximum(np.bincount(clusters), 1)[:, None]
    threshold = np.minimum(detection.mean(axis=1, keepdims=True), counts.nnz / math.prod(counts.shape))
    is_rare = (detection > 0) & (detection < threshold / 10)
    return np.select([detection > threshold, is_rare], [DROPOUT, TRUE_ZERO], UNDECIDED).astype(np.int8)


def fill_block(counts: Sparse, dropouts: Array, true_zeros: Array, parameters: Parameters, context: Context) -> Sparse:
    """The masks say what a zero would be taken for at each entry."""
    from scimc.methods.scvgamf.predictor import predict

    values = counts.toarray()
    wanted = dropouts & (values == 0)
    if len(values) < 2 or not counts.nnz or not wanted.any():
        return counts
    genes = np.flatnonzero(values.any(axis=0) | wanted.any(axis=0))
    features = block_features(counts[:, genes], parameters, context.part(0, 0.7))
    logs = np.log1p(values[:, genes])
    known = (logs > 0) | true_zeros[:, genes]
    predicted = predict(features, logs, known, wanted[:, genes], parameters, context.part(0.7, 1))
    values[wanted] = np.expm1(np.clip(predicted, 0, logs.max()))
    return sparse.csr_array(values)


def block_features(counts: Sparse, parameters: Parameters, context: Context) -> tuple[Array, Array]:
    """Of the cells and of the genes, standardised."""
    from scimc.methods.scvgamf.graphs import graph_features
    from scimc.methods.scvgamf.nmf import masked_nmf
    from scimc.methods.scvgamf.similarities import cell_similarity, gene_similarity

    logs, kinds = counts.log1p(), []
    if parameters.features != "nmf":
        similarities = cell_similarity(counts), gene_similarity(counts)
        training = parameters.graph_steps, GRAPH_SHORTENING.when(parameters.shortened).rate(GRAPH_RATE)
        kinds.append(graph_features(logs.toarray(), *similarities, *training, context.part(0, 0.5)))
    if parameters.features != "vgae":
        kinds.append(masked_nmf(logs, parameters, context.part(0.5, 1))[:2])
    cells, genes = (np.hstack(parts) for parts in zip(*kinds, strict=True))
    return _standardised(cells), _standardised(genes)


def _standardised(features: Array) -> Array:
    return (features - features.mean(axis=0)) / np.maximum(features.std(axis=0), 1e-4)


def _usual_block(shape: Shape, parameters: Parameters) -> Shape:
    cells, genes = (
        min(math.ceil(shape.cells / USUAL_CLUSTERS), MAX_BLOCK_CELLS),
        min(shape.genes, parameters.group_size),
    )
    return Shape(cells, genes, max(shape.nonzeros * cells * genes // shape.entries, 1))


def entries_seen(shape: Shape, parameters: Parameters) -> float:
    """By a block's predictor, which is the one part whose shortening grows with the data."""
    n_known = _usual_block(shape, parameters).nonzeros
    per_epoch, n_steps = predictor_batches(n_known, parameters)
    return n_known * n_steps / per_epoch


def cost(shape: Shape, parameters: Parameters) -> Cost:
    """With a fifth of the entries filled."""
    block = _usual_block(shape, parameters)
    nodes, rounds = block.cells + block.genes, parameters.nmf_rounds
    rounds = min(rounds, USUAL_ROUNDS) if parameters.shortened or parameters.tolerance else rounds
    graphs = parameters.graph_steps * (8e-4 + 1e-9 * nodes**2 + 1.3e-9 * block.entries)
    nmf = 4e-10 * parameters.rank * rounds * block.nonzeros
    features = {"both": graphs + nmf, "nmf": nmf, "vgae": graphs}[parameters.features]
    predictor = 1e-4 * predictor_batches(block.nonzeros, parameters)[1] + 1.3e-6 * entries_seen(shape, parameters)
    blocks = shape.entries / block.entries * (features + predictor) + 2.5e-7 * shape.entries
    held = 1.3e8 + 20 * nodes**2 + 3 * shape.entries + 15 * shape.nonzeros
    return Cost(seconds=blocks + 2e-4 * shape.cells * shape.genes / block.genes, bytes=held)


METHOD = Method(
    id="scvgamf",
    label="scVGAMF",
    caveat="rebuilt from the paper",
    family=Family.NEURAL,
    summary="Predicts the zeros that three clusterings all call dropouts, from matrix factors and graph autoencoders.",
    citation="Zhou et al. (2025), Briefings in Bioinformatics. doi:10.1093/bib/bbaf562",
    run=impute,
    cost=cost,
    parameters=Parameters,
    keeps_observed=True,
    gpu=True,
    training=Training(
        "The authors' training is known only in part. The full one takes the paper's 2,000 rounds of NMF, VGAMF's "
        "1,000 steps of the autoencoders, and 20 passes of the predictor, which is our figure. By default the NMF "
        "stops when it has halved the gene means' error or has settled, the autoencoders take 20 steps at ten times "
        "the rate, and the predictor takes 3 passes at up to five times the rate, each over at most 51,200 entries.",
        work=entries_seen,
        tested_share=0.13,
    ),
    departures=(
        "The original's code could not be had, so this follows the paper's prose and has not been compared with it.",
        "Where the paper is silent, layer widths and the NMF's form and rank come from VGAMF, on which it builds; "
        "the clustering's details and the predictor's training are ours.",
        "On a CPU, the autoencoders multiply in 16-bit integers, which keep four digits or more.",
        "Genes that a block neither detects nor fills take no part in it, and no fill exceeds its largest count.",
        "Clusters of more than 5,000 cells are split at random, and clusters of one cell are not filled.",
        APPROXIMATE_SEARCH,
    ),
    version=3,
)
