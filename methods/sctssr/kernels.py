"""scTSSR's inner solver. The optimiser is part of the method: its few small steps are what regularises the weights."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from scimc.arrays import Array, spans
from scimc.numerics.networks.integer_products import product, rounded, tiled, tiled_columns
from scimc.numerics.threads import map_on_threads
from scimc.numerics.vector_maths import ZERO, f32, kernel

DECAY, EPSILON = 0.9, 1e-7
# Each target is a separate problem. A panel of them goes through all its steps together, sharing each batch.
PANEL_TARGETS = {"cpu": 768, "cuda": 4096}
CACHED_TARGETS = 24  # whose weights a CPU predicts with and updates before it goes on


def fit_weights(
    targets: Array, inputs: Array, penalty: float, batches: list[tuple[Array, float]], device: str
) -> Iterator[tuple[slice, Array]]:
    """Blocks of rows of the square W >= 0, with a zero diagonal, for which `inputs @ W.T` is near `targets`.

    Each of the `batches` is the rows and the learning rate of one RMSprop step, from W = 0.
    """
    library, step = _backend(device)
    n_predictors, inputs = inputs.shape[1], library.asarray(np.ascontiguousarray(inputs), device=device)
    batches = [(library.asarray(rows, device=device), rate) for rows, rate in batches]

    def fit(panel: slice) -> tuple[slice, Array]:
        own_targets = library.asarray(np.ascontiguousarray(targets[:, panel]), device=device)
        shape = 2, own_targets.shape[1], n_predictors
        weights, squares = library.zeros(shape, dtype=library.float32, device=device)
        for rows, rate in batches:
            step(weights, squares, inputs[rows], own_targets[rows], panel.start, f32(penalty), f32(rate))
        return panel, np.asarray(library.asarray(weights, device="cpu"))

    n_panels = -(-n_predictors // PANEL_TARGETS[device])
    panels = spans(n_predictors, -(-n_predictors // n_panels))
    return map_on_threads(fit, panels) if device == "cpu" else map(fit, panels)


def _backend(device: str) -> tuple[Any, Callable[..., None]]:
    if device == "cpu":
        return np, _fused_step
    import torch

    return torch, _tensor_step


def _tensor_step(weights: Any, squares: Any, inputs: Any, targets: Any, first: int, penalty: f32, rate: f32) -> None:
    """`first` is the first target's own place among the inputs."""
    gradient = weights.sign().addmm_(weights @ inputs.T - targets.T, inputs, beta=float(penalty))
    squares.mul_(DECAY).addcmul_(gradient, gradient, value=1 - DECAY)
    weights.addcdiv_(gradient, squares.sqrt().add_(EPSILON), value=-float(rate)).clamp_(min=0)
    weights.diagonal(first).zero_()


@kernel
def _fused_step(
    weights: Array, squares: Array, inputs: Array, targets: Array, first: int, penalty: f32, rate: f32
) -> None:
    by_row, by_predictor = tiled(rounded(inputs)), tiled_columns(inputs)
    for start in range(0, len(weights), CACHED_TARGETS):
        some = slice(start, start + CACHED_TARGETS)
        residuals = product(rounded(weights[some]), by_row)
        for target in range(len(residuals)):
            for row in range(len(inputs)):
                residuals[target, row] -= targets[row, np.uint64(start + target)]
        gradient = product(rounded(residuals), by_predictor)
        _rmsprop(weights[some].reshape(-1), squares[some].reshape(-1), gradient.reshape(-1), penalty, rate)
        for target in range(start, start + len(residuals)):
            weights[target, first + target] = 0


@kernel
def _rmsprop(weights: Array, squares: Array, gradient: Array, penalty: f32, rate: f32) -> None:
    for i in range(len(weights)):
        slope = gradient[i] + (penalty if weights[i] > ZERO else ZERO)
        squares[i] = square = f32(DECAY) * squares[i] + f32(1 - DECAY) * slope * slope
        weights[i] = max(weights[i] - rate * slope / (np.sqrt(square) + f32(EPSILON)), ZERO)
