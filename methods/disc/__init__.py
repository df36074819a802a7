"""DISC: a tiny recurrent network for each gene, which trades targets for the zeros with an autoencoder."""

import numpy as np
from scipy import sparse

from scimc.arrays import Array, Sparse
from scimc.data.blocks import BlockMatrix
from scimc.errors import NotApplicable
from scimc.methods import Context, Cost, Data, Family, Imputed, Method, Shape, Training
from scimc.methods.disc.parameters import Parameters, least_cells_seen, mean_batch_size
from scimc.methods.disc.scaling import scale

WEIGHTS_PER_GENE = 8900


def impute(data: Data, parameters: Parameters, context: Context) -> Imputed:
    from scimc.methods.disc.training import fit

    genes = modelled_genes(data.matrix, parameters.min_cells)
    if not len(genes):
        raise NotApplicable(
            f"DISC models genes that are detected in {parameters.min_cells} cells or more and have counts above 1. "
            "There is none."
        )
    scaled = scale(data.matrix[:, genes], data.totals, parameters.depth or float(np.median(data.totals)))
    imputation, outliers = fit(scaled, parameters, context), sparse.csc_array(scaled.outliers)

    def as_counts(span: slice) -> Array:
        counts = np.expm1(imputation[:, span] * scaled.ceilings[span]) * scaled.depths[:, None]
        kept = outliers[:, span].tocoo()
        counts[kept.row, kept.col] = kept.data
        return counts

    return Imputed(BlockMatrix(imputation.shape, as_counts), genes, chosen={"outliers kept": outliers.nnz})


def modelled_genes(counts: Sparse, min_cells: int) -> Array:
    n_detected = np.bincount(counts.indices, minlength=counts.shape[1])
    return np.flatnonzero((n_detected >= min_cells) & (counts.sum(axis=0, dtype=np.float64) > n_detected))


def cost(shape: Shape, parameters: Parameters) -> Cost:
    # Genes that are detected in few cells are not modelled, and sparse data have many.
    density = shape.nonzeros / shape.entries
    genes = shape.nonzeros / (shape.nonzeros / shape.genes + 12 * parameters.min_cells * (1 - density) ** 8)
    steps = least_cells_seen(parameters) / mean_batch_size(shape.cells, parameters)
    batch_size = min(mean_batch_size(shape.cells, parameters), shape.cells)
    per_cell = 1.45e-6 * genes + 1.1e-6 * shape.nonzeros / shape.cells + 6e-5
    seconds = steps * (4e-3 + 5e-5 * genes + per_cell * batch_size) + 6e-7 * genes * shape.cells
    copies = 5 if parameters.training_cells else 7  # the automatic stop keeps a checkpoint
    training, predicting = 4 * copies * WEIGHTS_PER_GENE + 700 * batch_size, 8 * WEIGHTS_PER_GENE + 4 * shape.cells
    per_gene = 1.5 * max(training, predicting)  # the peak that is measured, over what these arrays take
    return Cost(seconds=seconds, bytes=1e8 + genes * per_gene + 16 * shape.nonzeros)


METHOD = Method(
    id="disc",
    label="DISC",
    family=Family.NEURAL,
    summary="Trains a tiny network for each gene on the observed counts, while an autoencoder suggests the zeros.",
    citation="He et al. (2020), Genome Biology 21:170. doi:10.1186/s13059-020-02083-3",
    run=impute,
    cost=cost,
    parameters=Parameters,
    gpu=True,
    version=2,
    training=Training(
        "By default it takes the original's steps, but stops at its first checkpoint, when it has seen 50,000 cells. "
        "That is under 1% of the original's 5,250,000 or more. Agreement was measured at that checkpoint.",
        work=lambda _, parameters: least_cells_seen(parameters),
    ),
    departures=(
        "On a CPU, the genes' first layers multiply in 16-bit integers, which keep four digits or more.",
        "The cell embedding, which the imputation never uses, is not trained.",
        "Cells are always shuffled singly; from 6,144 cells up, the original shuffles runs of 32.",
        "Fewer than 128 cells work, and count as a whole batch; the original never ends.",
    ),
)
