"""scVGAMF's linear features: a non-negative factorisation of a block's non-zeros."""

import numpy as np
from scipy import sparse

from scimc.arrays import Array, Sparse
from scimc.methods import Context
from scimc.methods.scvgamf.parameters import Parameters
from scimc.numerics.linalg.sampled_product import sampled_product
from scimc.numerics.vector_maths import ZERO, f32, kernel

SETTLED_SHARE, SETTLED_ROUNDS = 5e-3, 10
RANK_MULTIPLE = 32  # the factors are padded to it, so that the processor's vectors leave no remainder
SMALLEST_FACTOR = f32(1e-12)  # keeps products clear of denormal numbers, which are slow
u64 = np.uint64  # an unsigned index spares the test for counting from the end


def masked_nmf(logs: Sparse, parameters: Parameters, context: Context) -> tuple[Array, Array, list[float]]:
    """Factors of the cells and genes that fit the non-zeros, with an L1 penalty; and the objective at each check."""
    rank, by_gene = parameters.rank, sparse.csr_array(logs.T)
    padding = (0, 0), (0, -rank % RANK_MULTIPLE)
    cells, genes = (np.pad(context.rng.random((length, rank), f32), padding) for length in logs.shape)
    gene_means = by_gene.sum(axis=1) / np.maximum(np.diff(by_gene.indptr), 1)
    tolerance = parameters.tolerance * np.sum((logs.data - gene_means[logs.indices]) ** 2)
    objectives: list[float] = []
    for finished in range(1, parameters.nmf_rounds + 1):
        for factor, other, observed in ((genes, cells, by_gene), (cells, genes, logs)):
            _update(factor, other, rank, observed.indptr, observed.indices, observed.data, parameters.penalty)
        if finished % SETTLED_ROUNDS == 0:
            context.progress(finished / parameters.nmf_rounds)
            error = np.sum((logs.data - sampled_product(logs, cells, genes).data) ** 2)
            objectives.append(float(error + parameters.penalty * (cells.sum() + genes.sum())))
            is_settled = len(objectives) > 1 and objectives[-1] > (1 - SETTLED_SHARE) * objectives[-2]
            if error < tolerance or (is_settled and parameters.shortened):
                break
    return cells[:, :rank], genes[:, :rank], objectives


@kernel
def _update(
    factor: Array, other: Array, rank: int, starts: Array, places: Array, values: Array, penalty: float
) -> None:
    """One multiplicative update, in one pass over the non-zeros of a CSR matrix with a row for each of the factor's."""
    width = factor.shape[1]
    wanted, fitted = np.empty(width, f32), np.empty(width, f32)
    for row in range(len(factor)):
        for k in range(width):
            wanted[k], fitted[k] = ZERO, f32(penalty / 2)
        last = starts[row + 1] - 1
        # Four entries at a time: loading and storing the sums costs more than the arithmetic.
        for first in range(starts[row], last + 1, 4):
            second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
            a, b, c, d = u64(places[first]), u64(places[second]), u64(places[third]), u64(places[fourth])
            fit_a = fit_b = fit_c = fit_d = ZERO
            for k in range(width):
                own = factor[row, k]
                fit_a, fit_b = fit_a + own * other[a, k], fit_b + own * other[b, k]
                fit_c, fit_d = fit_c + own * other[c, k], fit_d + own * other[d, k]
            # The last entry stands in for any beyond it, with no weight.
            of_a = values[first]
            of_b, fit_b = (values[second], fit_b) if second > first else (ZERO, ZERO)
            of_c, fit_c = (values[third], fit_c) if third > second else (ZERO, ZERO)
            of_d, fit_d = (values[fourth], fit_d) if fourth > third else (ZERO, ZERO)
            for k in range(width):
                at_a, at_b, at_c, at_d = other[a, k], other[b, k], other[c, k], other[d, k]
                wanted[k] += of_a * at_a + of_b * at_b + of_c * at_c + of_d * at_d
                fitted[k] += fit_a * at_a + fit_b * at_b + fit_c * at_c + fit_d * at_d
        for k in range(rank):
            factor[row, k] = max(factor[row, k] * wanted[k] / fitted[k], SMALLEST_FACTOR)
