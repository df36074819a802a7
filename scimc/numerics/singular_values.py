"""Singular value thresholding, the step that nuclear-norm solvers repeat on a slowly changing matrix."""

import numpy as np
from scipy import linalg

from scimc.arrays import Array
from scimc.numerics.decomposition import Svd, exact_svd

SPARE_DIRECTIONS = 8
TOLERANCE = 1e-3
MAX_ITERATIONS = 30


class LeadingComponents:
    """Finds the components above a threshold by subspace iteration, each call starting where the last one ended."""

    def __init__(self, n_columns: int, rng: np.random.Generator) -> None:
        self._directions = np.empty((0, n_columns), np.float32)
        self._rng = rng

    def above(self, matrix: Array, threshold: float) -> Svd:
        """Their singular values are whole: subtract the threshold for the soft-thresholded matrix."""
        rank, previous = 0, np.empty(0)
        width = max(len(self._directions), SPARE_DIRECTIONS)
        for _ in range(MAX_ITERATIONS):
            is_exact = width > min(matrix.shape) // 4
            svd = exact_svd(matrix.astype(np.float64), min(matrix.shape)) if is_exact else self._refined(matrix, width)
            rank = int(np.count_nonzero(svd.values > threshold))
            self._directions = svd.right[: rank + SPARE_DIRECTIONS] if is_exact else svd.right
            if is_exact:
                break
            if rank + SPARE_DIRECTIONS // 2 > width:
                width = 2 * width if rank == width else rank + SPARE_DIRECTIONS
            elif len(previous) == width and _have_settled(svd.values[: rank + 1], previous[: rank + 1], threshold):
                break
            previous = svd.values
        self._directions = self._directions[: rank + SPARE_DIRECTIONS]
        return Svd(*(part.astype(matrix.dtype) for part in (svd.left[:, :rank], svd.values[:rank], svd.right[:rank])))

    def _refined(self, matrix: Array, width: int) -> Svd:
        fresh = self._rng.standard_normal((width - len(self._directions), matrix.shape[1]), np.float32)
        probe = np.vstack([self._directions, fresh], dtype=matrix.dtype)
        basis = linalg.qr(matrix @ probe.T, mode="economic", overwrite_a=True, check_finite=False)[0]
        rotation, values, right = exact_svd((basis.T @ matrix).astype(np.float64), width)
        return Svd(basis @ rotation, values, right)


def _have_settled(values: Array, previous: Array, threshold: float) -> bool:
    """The last value is the first below the threshold: it need only be rising too slowly to get there."""
    allowed = TOLERANCE * threshold + 1e-6 * values
    allowed[-1] += (threshold - values[-1]) / 10
    return bool((np.abs(values - previous) <= allowed).all())
