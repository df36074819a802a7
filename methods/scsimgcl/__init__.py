"""scSimGCL: one graph convolution, trained to rebuild the non-zero values and to match two views of each cell."""

import math
from dataclasses import replace

import numpy as np

from scimc.data.units import LOG_PER_10K
from scimc.errors import NotApplicable
from scimc.methods import Context, Cost, Data, Family, Imputed, Method, Shape
from scimc.methods.core.own_thread import on_own_thread
from scimc.methods.scsimgcl.parameters import Parameters
from scimc.numerics.statistics.hvg import vst_ranking

FILLS_TRUE_ZEROS = "scSimGCL learns from non-zero counts alone, so it also fills zeros that are real."


def impute(data: Data, parameters: Parameters, context: Context) -> Imputed:
    from scimc.methods.scsimgcl.network import reconstruct

    if data.matrix.shape[0] < 3:
        raise NotApplicable("scSimGCL needs at least 3 cells: two to train on and one to hold out.")
    genes = np.sort(vst_ranking(data.matrix)[: parameters.n_genes])
    logs = LOG_PER_10K.apply(data.matrix)[:, genes]
    values, epoch = on_own_thread(
        lambda progress: reconstruct(logs, parameters, replace(context, progress=progress)), context.progress
    )
    return Imputed(values, genes, {"best epoch": epoch}, (FILLS_TRUE_ZEROS,))


def cost(shape: Shape, parameters: Parameters) -> Cost:
    n_genes, width = min(shape.genes, parameters.n_genes), parameters.width
    nonzeros = shape.nonzeros * n_genes / shape.genes
    steps = math.ceil(0.8 * shape.cells / parameters.batch_size)
    fixed = steps * (1.5e-3 + 2e-9 * n_genes * width) + shape.cells * (5e-8 * width + 1e-7 * parameters.batch_size)
    return Cost(
        seconds=parameters.epochs * (fixed + nonzeros * (2.5e-10 * width + 4e-11 * n_genes)) + 1e-7 * shape.nonzeros,
        bytes=1.2e8 + 16 * n_genes**2 + 48 * n_genes * width + 8 * width * shape.cells + 24 * shape.nonzeros,
    )


METHOD = Method(
    id="scsimgcl",
    label="scSimGCL",
    family=Family.NEURAL,
    summary="Rebuilds 2,000 genes from an embedding that is trained to stay the same when counts are hidden.",
    citation="Zhang et al. (2024), Briefings in Bioinformatics 25:bbae558. doi:10.1093/bib/bbae558",
    run=impute,
    cost=cost,
    parameters=Parameters,
    returns=LOG_PER_10K,
    departures=(
        "The authors' program reads a prepared matrix and does not say how to prepare it. Here that is the log of "
        "counts per 10,000, for the 2,000 most variable genes.",
        "Their program clusters and writes no matrix. The result is its reconstruction of every cell, without dropout, "
        "by the weights that did best on the held-out fifth of the cells.",
        "As in their code, the attention that links cells keeps its random starting weights, and links few or none.",
        "No value exceeds the largest of the input, as that of a cell with many links otherwise can.",
        "Batches are of even size, the held-out cells follow the seed, and the genes need not be a multiple of five.",
    ),
)
