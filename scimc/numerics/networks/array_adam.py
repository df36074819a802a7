"""Adam for gradients worked out by hand on a CPU: one pass over a numpy array, and none over rows that are at rest."""

import math

import numpy as np

from scimc.arrays import Array
from scimc.numerics.vector_maths import ONE, ZERO, f32, kernel

BETAS, EPSILON = (0.9, 0.999), 1e-8
RESTING_MOMENTUM = 1e-7  # a row without gradients is at rest when its momentum has fallen to this share
TINY = f32(1e-30)  # the moments stay clear of denormal numbers, which are slow


def bias_correction(step: int, betas: tuple[float, float] = BETAS) -> float:
    """The factor on the rate at this step, counted from 1."""
    return math.sqrt(1 - betas[1] ** step) / (1 - betas[0] ** step)


class ArrayAdam:
    """Changes `weights`, which are contiguous float32, in place. A vector is one row."""

    def __init__(self, weights: Array, betas: tuple[float, float] = BETAS) -> None:
        self._weights, self._betas = weights.reshape(-1, weights.shape[-1]), betas
        self._moments = np.zeros((2, *self._weights.shape), f32)
        self._all_rows, self._step = np.arange(len(self._weights)), 0
        self._steps_to_rest = np.zeros(len(self._weights), np.intp)
        self._coasting_steps = math.ceil(math.log(RESTING_MOMENTUM, betas[0]))

    def apply(self, gradient: Array, rate: float, *, rows: Array | None = None, scale: float = 1.0) -> None:
        """One step by `scale * gradient`. If that holds only these `rows`, in ascending order, the others' is zero."""
        self._step += 1
        rows, betas = self._all_rows if rows is None else rows, self._betas
        sizes = scale, rate * bias_correction(self._step, betas), EPSILON * math.sqrt(1 - betas[1] ** self._step)
        gradient = np.ascontiguousarray(gradient, f32).reshape(len(rows), self._weights.shape[1])
        _descend(self._weights, self._moments, self._steps_to_rest, self._coasting_steps, gradient, rows, betas, sizes)


@kernel
def _descend(
    weights: Array,
    moments: Array,
    steps_to_rest: Array,
    coasting_steps: int,
    gradient: Array,
    rows: Array,
    betas: tuple[float, float],
    sizes: tuple[float, float, float],
) -> None:
    """A row's `steps_to_rest` go below zero by the steps that it has missed, whose decay it makes up on waking."""
    (means, squares), keep, admit = (moments[0], moments[1]), f32(betas[0]), f32(1 - betas[1])
    rate, epsilon, slopes, n_used = f32(sizes[1]), f32(sizes[2]), np.zeros(weights.shape[1], f32), 0
    for row in range(len(weights)):
        if n_used < len(rows) and rows[n_used] == row:
            slopes, scale, decay = gradient[n_used], f32(sizes[0]), f32(betas[1] ** (1 - min(steps_to_rest[row], 0)))
            steps_to_rest[row], n_used = coasting_steps, n_used + 1
        else:
            scale, decay = ZERO, f32(betas[1])
            steps_to_rest[row] -= 1
            if steps_to_rest[row] < 0:
                continue
        for i in range(len(slopes)):
            slope = scale * slopes[i]
            mean = keep * means[row, i] + (ONE - keep) * slope
            square = max(decay * squares[row, i] + admit * slope * slope, TINY)
            means[row, i], squares[row, i] = mean if abs(mean) > TINY else ZERO, square
            weights[row, i] -= rate * mean / (np.sqrt(square) + epsilon)
