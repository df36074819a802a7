"""scTSSR's inner solver. The optimiser is part of the method: its few small steps are what regularises the weights."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba import njit

from scimc.arrays import Array, spans

DECAY, EPSILON = 0.9, 1e-7
# Columns of the weights are separate problems. This many go through all their steps together.
BLOCK_COLUMNS = {"cpu": 256, "cuda": 4096}


def fit_weights(
    targets: Array, inputs: Array, penalty: float, batches: list[tuple[Array, float]], device: str
) -> Iterator[tuple[slice, Array]]:
    """Blocks of columns of the square W >= 0, with a zero diagonal, for which `inputs @ W` is near `targets`.

    Each of the `batches` is the rows and the learning rate of one RMSprop step, from W = 0.
    """
    library, step = _backend(device)
    n_columns = inputs.shape[1]
    all_inputs = library.asarray(np.ascontiguousarray(inputs), device=device)
    steps = [(library.asarray(rows, device=device), rate) for rows, rate in batches]
    for columns in spans(n_columns, BLOCK_COLUMNS[device]):
        own_targets = library.asarray(np.ascontiguousarray(targets[:, columns]), device=device)
        shape = 3, n_columns, own_targets.shape[1]
        weights, squares, gradient = library.zeros(shape, dtype=library.float32, device=device)
        for rows, rate in steps:
            batch = all_inputs[rows]
            library.matmul(batch.T, batch @ weights - own_targets[rows], out=gradient)
            step(weights, squares, gradient, columns.start, np.float32(penalty), np.float32(rate))
        yield columns, np.asarray(library.asarray(weights, device="cpu"))


def _backend(device: str) -> tuple[Any, Callable[..., None]]:
    """The array library and the update. On a CPU the update costs as much as the products unless it is one pass."""
    if device == "cpu":
        return np, _fused_step
    import torch

    return torch, _tensor_step


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _fused_step(weights: Array, squares: Array, gradient: Array, first: int, penalty: float, rate: float) -> None:
    zero, keep, admit, epsilon = np.float32(0), np.float32(DECAY), np.float32(1 - DECAY), np.float32(EPSILON)
    flat_weights, flat_squares, flat_gradient = weights.reshape(-1), squares.reshape(-1), gradient.reshape(-1)
    for i in range(weights.size):
        slope = flat_gradient[i] + (penalty if flat_weights[i] > 0 else zero)
        flat_squares[i] = square = keep * flat_squares[i] + admit * slope * slope
        flat_weights[i] = max(flat_weights[i] - rate * slope / (np.sqrt(square) + epsilon), zero)
    for column in range(weights.shape[1]):
        weights[first + column, column] = 0


def _tensor_step(weights: Any, squares: Any, gradient: Any, first: int, penalty: float, rate: float) -> None:
    gradient.add_(weights.sign(), alpha=float(penalty))
    squares.mul_(DECAY).addcmul_(gradient, gradient, value=1 - DECAY)
    weights.addcdiv_(gradient, squares.sqrt().add_(EPSILON), value=-float(rate)).clamp_(min=0)
    weights.diagonal(-first).zero_()
