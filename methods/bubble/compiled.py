"""A step of Bubble's training on a CPU, with gradients by hand that leave out the genes where they are zero.

A gene that a batch lacks has none in the first layer, and one whose outputs are all clipped has none in the last.
On droplet data those are a half and two thirds of the genes.
"""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from scimc.arrays import Array, Sparse, densified
from scimc.methods.bubble.network import CODE_WIDTH, Autoencoder, Targets
from scimc.numerics.networks.array_adam import ArrayAdam
from scimc.numerics.networks.rows import Rows, sparse_product
from scimc.numerics.networks.training import as_array
from scimc.numerics.vector_maths import ONE, ZERO, f32, kernel


class Layer:
    """Views of a layer's weights and bias, with their optimisers."""

    def __init__(self, layer: torch.nn.Module, rate: float, betas: tuple[float, float]) -> None:
        self.weights, self.bias = map(as_array, layer.parameters())
        self._adams, self._rate = (ArrayAdam(self.weights, betas), ArrayAdam(self.bias, betas)), rate

    def descend(self, by_weights: Array, by_bias: Array, rows: Array | None = None) -> None:
        self._adams[0].apply(by_weights, self._rate, rows=rows)
        self._adams[1].apply(by_bias, self._rate)

    def learn(self, inputs: Array, by_sums: Array) -> Array:
        """Takes a step, and returns the gradient by the sums whose ReLU the `inputs` are."""
        by_inputs = by_sums @ self.weights
        self.descend(by_sums.T @ inputs, by_sums.sum(axis=0))
        return by_inputs * (inputs > 0)


class CompiledLearner:
    def __init__(self, network: Autoencoder, targets: Targets, rate: float, betas: tuple[float, float]) -> None:
        self._layers = [Layer(layer, rate, betas) for layer in network.children()]
        self._targets, self._rows = targets, Rows(targets.expression, "cpu")
        self._fitted = np.ascontiguousarray(~targets.qualifies.T, f32)

    def step(self, cells: Tensor) -> tuple[float, float]:
        """As `Learner.step`."""
        (first, coding, decoding, output), targets, factor = self._layers, self._targets, self._rows.factor(cells)
        batch, is_thin = as_array(factor) if isinstance(factor, Tensor) else factor, self._rows.is_thin
        encoded = np.maximum(_times(batch, first.weights) + first.bias, 0)
        code = np.maximum(encoded @ coding.weights.T + coding.bias, 0)
        hidden = np.maximum(code @ decoding.weights.T + decoding.bias, 0)

        by_gene = sparse.csr_array(batch.T) if is_thin else np.ascontiguousarray(batch.T)
        observed = densified(by_gene)
        clusters, bulk = targets.clusters[cells.numpy()], (targets.excess, targets.bulk_weights, self._rows.shape[0])
        sums = output.weights @ hidden.T
        genes, by_bias, fit, of_bulk = _output_gradients(sums, output.bias, observed, self._fitted, clusters, *bulk)
        by_outputs = sums[: len(genes)]
        by_hidden = by_outputs.T @ output.weights[genes] * (hidden > 0)
        output.descend(by_outputs @ hidden, by_bias, genes)

        shortfalls = 1 - np.einsum("ij,ij->i", code, code)
        by_code = decoding.learn(code, by_hidden) - 4 / code.size * shortfalls[:, None] * code
        by_encoded = coding.learn(encoded, by_code)
        present = np.flatnonzero(by_gene.sum(axis=1)) if is_thin else None
        by_first = _times(by_gene if present is None else by_gene[present], by_encoded)
        first.descend(by_first, by_encoded.sum(axis=0), present)
        return fit + float(shortfalls @ shortfalls) / len(code) / CODE_WIDTH, of_bulk


def _times(matrix: Array | Sparse, dense: Array) -> Array:
    return as_array(sparse_product(matrix, torch.from_numpy(dense))) if sparse.issparse(matrix) else matrix @ dense


@kernel
def _output_gradients(
    sums: Array,
    bias: Array,
    observed: Array,
    fitted: Array,
    clusters: Array,
    excess: Array,
    bulk_weights: Array,
    n_cells: int,
) -> tuple[Array, Array, float, float]:
    """The genes that have a gradient, which replaces the first rows of `sums`; the bias's; the fit; the bulk's term.

    `sums` and `observed` are genes by cells. `fitted` is genes by clusters, and 0 where zeros are flagged.
    """
    n_genes, batch_size = sums.shape
    genes, by_bias, errors = np.empty(n_genes, np.intp), np.zeros(n_genes, f32), np.empty(batch_size, f32)
    n_live, fit, of_bulk, per_entry = 0, 0.0, 0.0, f32(2 / sums.size)
    for gene in range(n_genes):
        own_bias, total, squares, n_passing = bias[gene], ZERO, ZERO, ZERO
        for cell in range(batch_size):
            value = sums[gene, cell] + own_bias
            errors[cell] = error = max(value, ZERO) - observed[gene, cell]
            total, squares = total + error, squares + error * error
            n_passing += ONE if value > ZERO else ZERO
        distance = excess[gene] + total / n_cells
        of_bulk += bulk_weights[gene] * distance * distance
        if n_passing:
            pull, squares, total = f32(2 * bulk_weights[gene] * distance / n_cells), ZERO, ZERO
            for cell in range(batch_size):
                errors[cell] *= max(fitted[gene, np.uint64(clusters[cell])], f32(observed[gene, cell] > ZERO))
            for cell in range(batch_size):
                error = errors[cell]
                squares += error * error
                errors[cell] = per_entry * error + pull if sums[gene, cell] + own_bias > ZERO else ZERO
            for cell in range(batch_size):
                sums[n_live, cell] = errors[cell]
                total += errors[cell]
            genes[n_live], by_bias[gene] = gene, total
            n_live += 1
        fit += float(squares)
    return genes[:n_live], by_bias, fit / sums.size, of_bulk
