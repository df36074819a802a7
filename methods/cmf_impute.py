"""CMF-Impute: a ridge-penalised factorisation, tied weakly to the similarities of cells and of genes."""

import math

import numpy as np
from pydantic import Field
from scipy import sparse

from scimc.arrays import Array, Progress, Sparse
from scimc.data.units import LOG10_COUNTS
from scimc.errors import NotApplicable
from scimc.methods import Context, Cost, Data, Family, Imputed, Method, MethodParameters, Shape
from scimc.methods.core.filling import zeros_filled
from scimc.numerics.linalg.decomposition import Svd, exact_svd, randomised_svd
from scimc.numerics.neighbours.dense import squared_distances

NEGLIGIBLE_TIE = 1e-4
EXACT_SIDE = 5000
WIDTH_PER_RANK = 1.5
MAX_TIED_SIDE = 10_000
MAX_ROUNDS = 1999


class Parameters(MethodParameters):
    rank: int | None = Field(None, ge=1, le=5000, description="Factors; automatic is a tenth of the number of genes.")
    cell_ridge: float = Field(1, gt=0, le=1e4, description="Lambda 1, the penalty on the size of the cells' factors.")
    gene_ridge: float = Field(1, gt=0, le=1e4, description="Lambda 2, the penalty on the size of the genes' factors.")
    cell_tie: float = Field(
        1e-4, ge=0, le=10, description="The weight of the cells' similarities. Above 0.0001 it acts, and is slow."
    )
    gene_tie: float = Field(
        1e-4, ge=0, le=10, description="The weight of the genes' similarities. Above 0.0001 it acts, and is slow."
    )


def impute(data: Data, parameters: Parameters, context: Context) -> Imputed:
    expression, side = data.matrix, min(data.matrix.shape)
    if _is_tied(parameters) and max(expression.shape) > MAX_TIED_SIDE:
        raise NotApplicable(
            f"With a tie above {NEGLIGIBLE_TIE}, CMF-Impute takes up to {MAX_TIED_SIDE:,} cells and as many genes."
        )
    rank = _rank(expression.shape[0], expression.shape[1], parameters)
    context.progress(0.05)
    svd = exact_svd(expression.toarray(), rank) if side <= EXACT_SIDE else _iterated_svd(expression, rank, context.rng)

    # The optimum without the similarities: singular values shrunk by the ridges, and shared out between the factors.
    roots = np.sqrt(np.maximum(svd.values - math.sqrt(parameters.cell_ridge * parameters.gene_ridge), 0))
    balance = (parameters.gene_ridge / parameters.cell_ridge) ** 0.25
    cells, genes = svd.left * (roots * balance), svd.right.T * (roots / balance)
    if _is_tied(parameters):
        cells, genes = _tied_factors(expression.toarray(), cells, genes, parameters, context.part(0.1, 1).progress)

    faithful = f"The rank, {rank:,}, is over half of the most possible, so zeros are largely reproduced, not filled."
    values = zeros_filled(expression, lambda span: cells @ genes[span].T)
    return Imputed(values, chosen={"rank": rank}, notes=(faithful,) if 2 * rank > side else ())


def _iterated_svd(expression: Sparse, rank: int, rng: np.random.Generator) -> Svd:
    """So many components reach deep into the noise, where a random start converges slowly. They lie mostly along the
    genes with the largest norms, so the iteration starts from those, and carries more than it needs."""
    width = min(math.ceil(WIDTH_PER_RANK * rank), *expression.shape)
    genes = np.argsort(-expression.power(2).sum(axis=0), kind="stable")[:width]
    axes = sparse.eye_array(expression.shape[1], dtype=np.float32, format="csr")[genes]
    start = Svd(expression[:, genes].toarray(), np.ones(width), axes.toarray())
    left, values, right = randomised_svd(expression, width, rng, iterations=2, start=start)
    return Svd(left[:, :rank], values[:rank], right[:rank])


def _tied_factors(
    expression: Array, cells: Array, genes: Array, parameters: Parameters, progress: Progress
) -> tuple[Array, Array]:
    """The original's alternating updates, until the factors stop moving."""
    identity = np.eye(cells.shape[1])

    def updated(own: Array, other: Array, values: Array, similarity: Array, ridge: float, tie: float) -> Array:
        system = other.T @ other + ridge * identity + tie * own.T @ own
        return (values @ other + tie * (similarity @ own)) @ np.linalg.inv(system).astype(own.dtype)

    cell_similarity, gene_similarity = _similarities(expression), _similarities(expression.T)
    for done in range(1, MAX_ROUNDS + 1):
        previous = genes
        cells = updated(cells, genes, expression, cell_similarity, parameters.cell_ridge, parameters.cell_tie)
        genes = updated(genes, cells, expression.T, gene_similarity, parameters.gene_ridge, parameters.gene_tie)
        progress(done / MAX_ROUNDS)
        if np.linalg.norm(genes - previous) <= 1e-5 * np.linalg.norm(genes):
            break
    return cells, genes


def _similarities(points: Array) -> Array:
    distances = np.sqrt(squared_distances(points, points))
    return 1 / (1 + distances / (distances.max() or 1))


def _is_tied(parameters: Parameters) -> bool:
    return max(parameters.cell_tie, parameters.gene_tie) > NEGLIGIBLE_TIE


def _rank(n_cells: int, n_genes: int, parameters: Parameters) -> int:
    return min(parameters.rank or max(n_genes // 10, 1), n_cells, n_genes)


def cost(shape: Shape, parameters: Parameters) -> Cost:
    side, lengths = min(shape.cells, shape.genes), shape.cells + shape.genes
    rank = _rank(shape.cells, shape.genes, parameters)
    if side <= EXACT_SIDE:
        seconds = 1e-11 * side * shape.entries + 1e-10 * side**3
        held = 4.0 * shape.entries + 16 * side**2 + 12 * rank * lengths
    else:
        width = WIDTH_PER_RANK * rank
        seconds, held = width * (6e-10 * shape.nonzeros + 1.3e-10 * width * lengths), 24 * width * lengths
    if _is_tied(parameters):
        seconds, held = seconds + 3e-11 * MAX_ROUNDS * rank * lengths**2, held + 12 * lengths**2
    return Cost(seconds=seconds + (1e-8 + 3e-11 * rank) * shape.entries, bytes=held)


METHOD = Method(
    id="cmf-impute",
    label="CMF-Impute",
    family=Family.LOW_RANK,
    summary="Writes the log counts as a product of cell factors and gene factors, and fills zeros from that product.",
    citation="Xu et al. (2020), Bioinformatics 36:3139. doi:10.1093/bioinformatics/btaa109",
    run=impute,
    cost=cost,
    parameters=Parameters,
    takes=LOG10_COUNTS,
    returns=LOG10_COUNTS,
    keeps_observed=True,
    max_cells=75_000,
    version=2,
    departures=(
        "At the original's weights the similarities do next to nothing, so one SVD replaces its 1,999 rounds. With "
        "larger weights the rounds are run, starting from that SVD.",
        f"With over {EXACT_SIDE:,} of both cells and genes, the SVD is found by iteration, and its weakest components "
        "are approximate.",
        "Cells with two detected genes or fewer are kept, and under ten genes give rank 1.",
    ),
)
