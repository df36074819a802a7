"""The genes' own networks on a CPU: integer products, gradients by hand, and a noisy stream at the non-zeros alone."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from scimc.arrays import Array, spans
from scimc.methods.disc import kernels
from scimc.methods.disc.kernels import CELL_PAIRS, SmallWeights
from scimc.methods.disc.network import CODE_WIDTH, FIRST_WIDTH, RECURRENCES, Network, Prediction, Predictors
from scimc.numerics.networks.array_adam import ArrayAdam
from scimc.numerics.networks.integer_products import product, rounded, tiled, tiled_columns
from scimc.numerics.networks.training import Adam, as_array
from scimc.numerics.threads import run_on_threads

TILE_GENES = 24


class GeneTile:
    """A few genes' weights, which are views of the network's, and what a step keeps of them for its gradients."""

    def __init__(self, network: Network, genes: slice) -> None:
        self.genes, self.first = genes, as_array(network.first)[genes].reshape(-1, CODE_WIDTH)
        self.small = SmallWeights(*(as_array(getattr(network, name))[genes] for name in SmallWeights._fields))
        self.rounded_first, self.adam = rounded(self.first), ArrayAdam(self.first)
        self.clean_products: list[Array] = []
        self.noisy_products = np.empty(0, np.float32)


class CompiledPredictors(Predictors):
    """Its predictions are leaves to autograd, and `gradients` carries on from there."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self._others = {name: weights for name, weights in network.named_parameters() if name != "first"}
        self._adam, self._by_first = Adam(self._others.values(), 0), np.empty(network.first.shape, np.float32)
        self._tiles = [GeneTile(network, genes) for genes in spans(len(network.first), TILE_GENES)]
        self._clean_codes: list[Tensor] = []
        self._predictions: list[Prediction] = []

    def clean(self, codes: Tensor) -> Prediction:
        right, is_training = tiled(rounded(as_array(codes))), torch.is_grad_enabled()
        outputs = np.empty((3, len(self._by_first), len(codes)), np.float32)

        def predict(tile: GeneTile) -> None:
            products = product(tile.rounded_first, right).reshape(-1, FIRST_WIDTH, len(codes))
            kernels.predict_clean(products, tile.small, *outputs[:, tile.genes])
            if is_training:
                tile.clean_products.append(products)

        run_on_threads(predict, self._tiles)
        prediction = Prediction(*map(torch.from_numpy, outputs))
        if is_training:
            self._clean_codes.append(codes)
            self._predictions.append(prediction)
            prediction.values.requires_grad_()
            prediction.attention_logits.requires_grad_()
        return prediction

    def noisy(self, codes: Tensor, gates: Tensor, known: Tensor) -> Tensor:
        self._noisy_codes, self._gates, self._known = as_array(codes), as_array(gates.flatten(1)), as_array(known)
        left, values = rounded(self._noisy_codes), np.zeros_like(self._gates)

        def predict(tile: GeneTile) -> None:
            own = self._known[tile.genes], self._gates[tile.genes], values[tile.genes]
            tile.noisy_products = np.empty(FIRST_WIDTH * RECURRENCES * np.count_nonzero(own[0]), np.float32)
            kernels.predict_noisy(tile.rounded_first, left, tile.small, *own, tile.noisy_products)

        run_on_threads(predict, self._tiles)
        self._noisy_values = torch.from_numpy(values).requires_grad_()
        return self._noisy_values.view_as(gates)

    def gradients(self, loss: Tensor) -> Sequence[Tensor]:
        values, _, logits = zip(*self._predictions, strict=True)
        wanted = [*values, *logits, self._noisy_values, *self._others.values()]
        found = iter(torch.autograd.grad(loss + self.network.penalty(), wanted, materialize_grads=True))
        by_values, by_logits = (as_array(torch.hstack([next(found) for _ in leaves])) for leaves in (values, logits))
        by_noisy, by_gates = as_array(next(found).contiguous()), np.zeros_like(self._gates)
        by_others = {name: next(found).contiguous() for name in self._others}
        by_small = [as_array(by_others[name]) for name in SmallWeights._fields]
        clean_codes = tiled_columns(as_array(torch.cat(self._clean_codes)))
        noisy_codes = tiled_columns(_cell_by_cell(self._noisy_codes))

        def back_propagate(tile: GeneTile) -> None:
            genes, by = tile.genes, SmallWeights(*(gradient[tile.genes] for gradient in by_small))
            by_first, gates = self._by_first[genes], self._gates[genes]
            by_first.fill(0)
            known, gradients = self._known[genes], (by_noisy[genes], by, by_first, by_gates[genes])
            kernels.noisy_gradients(tile.noisy_products, noisy_codes, tile.small, known, gates, *gradients)
            products = np.concatenate(tile.clean_products, axis=2)
            tile.clean_products.clear()
            kernels.clean_gradients(
                products, tile.small, gates, by_values[genes], by_gates[genes], by_logits[genes], by
            )
            from_clean = product(rounded(products.reshape(len(tile.first), -1)), clean_codes)
            kernels.add_penalty(tile.first, from_clean, by_first.reshape(from_clean.shape))

        run_on_threads(back_propagate, self._tiles)
        self._clean_codes, self._predictions = [], []
        return [torch.from_numpy(self._by_first), *by_others.values()]

    def descend(self, gradients: Sequence[Tensor], scale: Tensor, rate: float) -> None:
        def move(tile: GeneTile) -> None:
            tile.adam.apply(as_array(gradients[0])[tile.genes], rate, scale=float(scale))
            tile.rounded_first = rounded(tile.first)

        run_on_threads(move, self._tiles)
        super().descend(gradients[1:], scale, rate)


def _cell_by_cell(codes: Array) -> Array:
    """Each cell's recurrences together, padded with zeros."""
    by_turn = codes.reshape(RECURRENCES, -1, CODE_WIDTH)
    padded = np.zeros((by_turn.shape[1], 2 * CELL_PAIRS, CODE_WIDTH), np.float32)
    padded[:, :RECURRENCES] = by_turn.swapaxes(0, 1)
    return padded.reshape(-1, CODE_WIDTH)
