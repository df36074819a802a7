"""scGNN: an L1-penalised autoencoder whose cells are weighted by an iterated graph and clustering of their codes."""

import math
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field
from scipy import sparse

from scimc.arrays import Array, Sparse
from scimc.data.units import LOG_COUNTS
from scimc.errors import NotApplicable
from scimc.methods import Context, Cost, Data, Family, Imputed, Method, Original, ScheduledParameters, Shape, Training
from scimc.numerics.neighbours.dense import APPROXIMATE_SEARCH, nearest_neighbours
from scimc.numerics.networks.shortening import even_batch_size
from scimc.numerics.statistics.correlation import row_moments

if TYPE_CHECKING:
    from scimc.methods.scgnn.network import Autoencoder

PART_CELLS = 12_800  # the original's batch: cells weigh according to the others in theirs
BATCH_SIZE = 512
SETTLED_RAND_INDEX = 0.99
TYPICAL_ROUNDS, TYPICAL_CLUSTERS = 6, 7


class Parameters(ScheduledParameters):
    n_genes: int = Field(2000, ge=1, le=50_000, description="Genes to impute, those whose counts vary most.")
    ltmg: bool = Field(True, description="At first, stress the values that a mixture model (LTMG) calls active.")
    k: int = Field(10, ge=1, le=200, description="Neighbours of each cell in the graph.")
    n_clusters: int | None = Field(None, ge=1, le=500, description="Clusters; automatic follows Louvain's number.")
    first_epochs: Annotated[int, Original(500)] = Field(
        30, ge=1, le=10_000, description="Epochs before the first graph is built."
    )
    rounds: Annotated[int, Original(10)] = Field(
        3, ge=1, le=100, description="Most rounds of clustering, training and rebuilding the graph."
    )
    round_epochs: Annotated[int, Original(200)] = Field(
        1, ge=1, le=1000, description="Epochs in a round, for each cluster and once more."
    )
    final_epochs: int = Field(200, ge=1, le=10_000, description="Epochs of the training that gives the result.")
    l1: float = Field(1, ge=0, le=1000, description="Penalty on the sum of the network's absolute weights.")
    graph_weight: float = Field(0.3, ge=0, le=100, description="What each neighbour adds to a cell's weight.")
    cluster_weight: float = Field(0.1, gt=0, le=100, description="What each cell of its cluster adds to that weight.")


def impute(data: Data, parameters: Parameters, context: Context) -> Imputed:
    from scimc.methods.scgnn.network import Autoencoder
    from scimc.numerics.networks.training import seeded

    cells, genes = select(data.matrix, parameters.n_genes)
    logs = LOG_COUNTS.apply(data.matrix[:, genes])
    modelled = logs[cells]
    n_parts = math.ceil(len(cells) / PART_CELLS)
    parts = np.array_split(np.arange(len(cells)), n_parts)
    with seeded(context.seed(), context.device):
        network = Autoencoder(modelled, parameters.l1, n_parts, _batch_size(parameters), context.device)
        weights, n_clusters, n_rounds = _cell_weights(network, modelled, parts, parameters, context.part(0, 0.25))
        network.restart()
        network.fit(weights, parameters.final_epochs, context.part(0.25, 1).progress)
    values = logs.toarray()
    values[cells] = network.outputs()

    notes = []
    if n_dead := np.count_nonzero(~values[cells].any(axis=0)):
        notes.append(f"{n_dead:,} of the {len(genes):,} genes that scGNN models came back as zero in every cell.")
    if n_left := len(values) - len(cells):
        notes.append(f"{n_left:,} of the cells had too few genes for scGNN and stayed unchanged.")
    return Imputed(values, genes, {"clusters": n_clusters, "rounds": n_rounds}, tuple(notes))


def _batch_size(parameters: Parameters) -> int:
    return BATCH_SIZE if parameters.shortened else PART_CELLS


def select(counts: Sparse, n_genes: int) -> tuple[Array, Array]:
    """Cells and genes that are over 1% non-zero, and of those genes the most variable."""
    genes = np.flatnonzero(100 * np.bincount(counts.indices, minlength=counts.shape[1]) > counts.shape[0])
    counts = counts[:, genes]
    cells = np.flatnonzero(100 * np.diff(counts.indptr).astype(np.int64) > len(genes))
    if len(cells) < 2:
        raise NotApplicable("scGNN needs at least 2 cells that express genes seen in over 1% of the cells.")
    ranking = np.argsort(-row_moments(counts[cells].T).variances, kind="stable")
    return cells, np.sort(genes[ranking[:n_genes]])


def _cell_weights(
    network: "Autoencoder", logs: Sparse, parts: list[Array], parameters: Parameters, context: Context
) -> tuple[Array, int, int]:
    """All that the graph and the clusters contribute; also the last number of clusters, and the rounds taken."""
    from scimc.methods.scgnn.ltmg import active_entries
    from scimc.numerics.clustering.agreement import adjusted_rand, contingency
    from scimc.numerics.clustering.kmeans import kmeans

    base = np.full(logs.shape[0], 0.1)
    stress = 0.9 * active_entries(logs) if parameters.ltmg else None
    network.fit(base, parameters.first_epochs, context.part(0, 0.5).progress, stress)
    searched, starts = (parts, 3) if parameters.shortened else ([np.concatenate(parts)], 10)
    previous: list[Array] = []
    for done in range(1, parameters.rounds + 1):
        codes = network.codes()
        n_clusters = parameters.n_clusters or _n_clusters(codes[searched[0]], parameters.k)
        clusters = [kmeans(codes[cells], n_clusters, context.rng, starts=starts).clusters for cells in searched]
        stage = context.part(0.5, 1).part((done - 1) / parameters.rounds, done / parameters.rounds)
        network.fit(base, parameters.round_epochs * (n_clusters + 1), stage.progress)
        if previous and min(map(adjusted_rand, map(contingency, previous, clusters))) > SETTLED_RAND_INDEX:
            break
        previous = clusters
    codes, labels = network.codes(), np.concatenate(clusters)
    graph = sparse.csr_array(sparse.block_diag([cell_graph(codes[cells], parameters.k) for cells in searched]))
    degrees = np.concatenate([np.diff(graph[part][:, part].indptr) for part in parts])
    sizes = np.concatenate([np.bincount(labels[part])[labels[part]] for part in parts])
    return parameters.graph_weight * degrees + parameters.cluster_weight * sizes, n_clusters, done


def cell_graph(codes: Array, k: int) -> Sparse:
    """Links to the k nearest, both ways. One longer than the cell's mean plus a standard deviation holds 0."""

    neighbours = nearest_neighbours(codes, k, include_self=False)
    lengths = neighbours.distances
    is_short = lengths <= lengths.mean(axis=1, keepdims=True) + lengths.std(axis=1, keepdims=True)
    links = neighbours.graph(is_short + np.float32(1))
    graph = sparse.csr_array(links.maximum(links.T))
    graph.data -= 1
    return graph


def _n_clusters(codes: Array, k: int) -> int:
    from scimc.numerics.clustering.communities import communities

    graph = cell_graph(codes, k)
    graph.eliminate_zeros()
    n_communities = len(np.unique(communities(graph))) if graph.nnz else 1
    return max(int(n_communities * (0.8 if len(codes) < 2000 else 0.5)), 2)


def _steps(shape: Shape, parameters: Parameters) -> int:
    in_rounds = (TYPICAL_CLUSTERS + 1) * min(parameters.rounds, TYPICAL_ROUNDS) * parameters.round_epochs
    return (parameters.first_epochs + in_rounds + parameters.final_epochs) * math.ceil(shape.cells / PART_CELLS)


def cells_seen(shape: Shape, parameters: Parameters) -> float:
    return _steps(shape, parameters) * even_batch_size(shape.cells, _batch_size(parameters))


def cost(shape: Shape, parameters: Parameters) -> Cost:
    n_genes = min(shape.genes, parameters.n_genes)
    weights = 1024 * (n_genes + 128)
    training = 1e-9 * _steps(shape, parameters) + 6e-11 * cells_seen(shape, parameters)
    batch = min(shape.cells, _batch_size(parameters)) * 24 * (n_genes + 512)
    graphs = 1e-4 * parameters.rounds * shape.cells
    return Cost(
        seconds=graphs + weights * (training + 2e-11 * shape.cells),
        bytes=1.6e8 + 10 * shape.nonzeros + 24 * weights + batch + 10 * shape.cells * n_genes,
    )


METHOD = Method(
    id="scgnn",
    label="scGNN",
    family=Family.NEURAL,
    summary="Rebuilds 2,000 genes with a sparse network that gives more weight to cells in large, well-linked groups.",
    citation="Wang et al. (2021), Nature Communications 12:1882. doi:10.1038/s41467-021-22197-x",
    run=impute,
    cost=cost,
    parameters=Parameters,
    returns=LOG_COUNTS,
    gpu=True,
    training=Training(
        "By default it sees about 2.5% as many cells as the authors' training up to 512 cells, and 0.1% from 10,000. "
        "The stages that only supply each cell's weight take 30 epochs for 500, then at most 3 rounds for 10, of 1 "
        "epoch a cluster for 200, with 3 starts of k-means for 10. The training that gives the result has all its "
        "steps, but a step sees at most 512 cells, which stand for up to 12,800. Above 12,800 cells, graphs and "
        "clusters are found within batches.",
        work=cells_seen,
    ),
    departures=(
        "Above 12,800 cells, batches are of even size and shuffled for each pass.",
        "LTMG is on, as in scIMC. It always fits two components, which the original soon falls back to, and has no "
        "random jitter.",
        "A link between mutual neighbours counts if either cell finds it short, not the later in the file.",
        "The graph autoencoder, which the original leaves off by default, is left out.",
        APPROXIMATE_SEARCH,
    ),
)
