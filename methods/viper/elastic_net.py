"""Batches of elastic nets on shared predictors, each warm-started from its own last solution.

Cells share most of their profile, and no coordinate can move far without the others undoing what it adds to that common
part. So the descents feel only a share of it in the Gram matrix, and the method of multipliers makes up the rest.
"""

import numpy as np
from numba import njit

from scimc.arrays import Array
from scimc.numerics.linalg.coordinate_descent import MAX_ROUNDS, MAX_SWEEPS, shrink, shuffle
from scimc.numerics.vector_maths import kernel

# An elastic net that has used more than this share of the predictors is solved with its like, by matrix products.
CROWDED_SHARE = 0.08
BLOCK_PREDICTORS = 64
# What the predictors in use together feel of the common part, as a multiple of one predictor's own variance.
STIFFNESS = 8.0


class ElasticNets:
    """Problem i minimises b'Gb / 2 - b'moments[i] + penalty * (mix * sum(|b|) + (1 - mix) * b'b / 2).

    G is `gram`, the predictors' mean products. Responses should have a mean square near 1, and `tolerance` is a share
    of what the common part leaves of that. Problem i may not use predictor `barred[i]` (-1 for none).
    """

    def __init__(self, gram: Array, moments: Array, barred: Array, mix: float, tolerance: float) -> None:
        sums = gram @ np.ones(len(gram), np.float32)
        self._common = sums / np.sqrt(max(sums.sum(), np.float32(1e-12)))
        own_share = max(1 - float(self._common @ self._common) / max(float(gram.trace()), 1e-12), 1e-4)
        self._stiffness, self._tolerance = STIFFNESS * own_share / max(1 - own_share, 1e-4), tolerance * own_share
        self._gram, self._barred, self._mix = gram, barred, mix
        self._moments = np.array(moments, np.float32, order="C")
        self._gradients, self._crowded = self._moments.copy(), np.zeros(len(moments), bool)
        self.coefficients = np.zeros_like(self._moments)

    def solve(self, problems: Array, penalties: Array) -> None:
        shrinkages = np.outer(penalties, (self._mix, 1 - self._mix)).astype(np.float32)
        predictors = self._gram, self._common, self._stiffness, self._tolerance
        alone, most = ~self._crowded[problems], int(CROWDED_SHARE * len(self._gram))
        fits = self.coefficients, self._gradients, self._barred
        self._crowded[problems[alone]] = _descend_singly(*predictors, fits, problems[alone], shrinkages[alone], most)
        crowded = self._crowded[problems]
        if len(problems := problems[crowded]):
            coefficients, moments = self.coefficients[problems].T.copy(), self._moments[problems].T.copy()
            _descend_together(
                *predictors, (coefficients, moments, self._barred[problems]), shrinkages[crowded].T.copy()
            )
            self.coefficients[problems] = coefficients.T


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _descend_together(
    gram: Array, common: Array, stiffness: float, tolerance: float, fits: tuple[Array, ...], shrinkages: Array
) -> None:
    """One product gives all problems' gradients in a block of predictors, which they then sweep in step.

    Each problem is a column here, so that the processor takes many at once.
    """
    coefficients, moments, barred = fits
    n_predictors, n_problems = coefficients.shape
    blocks, order, state = np.arange(0, n_predictors, BLOCK_PREDICTORS), np.empty(BLOCK_PREDICTORS, np.int64), 1
    steps = np.empty((BLOCK_PREDICTORS, n_problems), np.float32)
    largest, drift = np.zeros(n_problems, np.float32), np.zeros(n_problems, np.float32)
    lasso, ridge, zero = shrinkages[0], shrinkages[1], np.float32(0)
    eased = _eased_share(stiffness, np.count_nonzero(coefficients) // n_problems)
    for _ in range(MAX_SWEEPS):
        largest[:] = 0
        state = shuffle(blocks, len(blocks), state)
        for start in blocks:
            fitted = gram[start : start + BLOCK_PREDICTORS] @ coefficients
            for turn in range(len(fitted)):
                order[turn] = start + turn
            state = shuffle(order, len(fitted), state)
            for turn in range(len(fitted)):
                j = order[turn]
                own_fit, own, moment, step = fitted[j - start], coefficients[j], moments[j], steps[turn]
                for earlier in range(turn):
                    product = gram[j, order[earlier]]
                    for i in range(n_problems):
                        own_fit[i] += product * steps[earlier, i]
                loading = common[j]
                curvature = gram[j, j] - eased * loading * loading
                for i in range(n_problems):
                    pull = moment[i] - own_fit[i] + eased * loading * drift[i] + curvature * own[i]
                    best = shrink(pull, lasso[i]) / (curvature + ridge[i])
                    step[i] = best - own[i] if (barred[i] != j) & (curvature > 0) else zero
                for i in range(n_problems):
                    own[i] += step[i]
                    drift[i] += loading * step[i]
                    largest[i] = max(largest[i], curvature * step[i] * step[i])
        gain = 0.0
        for i in range(n_problems):
            gain += max(largest[i], (1 - eased) * drift[i] ** 2)
            drift[i] *= eased
        if gain < tolerance * n_problems:
            break
    for i in range(n_problems):
        _undo_drift(coefficients[:, i], common, drift[i])


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _descend_singly(
    gram: Array,
    common: Array,
    stiffness: float,
    tolerance: float,
    fits: tuple[Array, ...],
    problems: Array,
    shrinkages: Array,
    most: int,
) -> Array:
    """Admit the predictors that want to join, converge on those in use with their own small Gram matrix, and repeat.

    Returns which problems were given up for using more than `most` predictors.
    """
    coefficients, gradients, barred = fits
    crowded, order, state = np.zeros(len(problems), np.bool_), np.arange(len(gram)), 1
    for place in range(len(problems)):
        own, gradient, shrinkage = coefficients[problems[place]], gradients[problems[place]], shrinkages[place]
        for round_number in range(MAX_ROUNDS):
            size = 0
            for j in range(len(gram)):
                if (abs(gradient[j]) > shrinkage[0]) & (own[j] == 0) & (j != barred[problems[place]]):
                    order[size] = j
                    size += 1
            state = shuffle(order, size, state)
            if _sweep(gram, own, gradient, order[:size], shrinkage) < tolerance and round_number > 0:
                break
            used = np.flatnonzero(own)
            if len(used) > most:
                crowded[place] = True
                break
            updated = _converge(gram, common, stiffness, tolerance, used, own[used], gradient[used], shrinkage)
            for a in range(len(used)):
                _move(gram, own, gradient, used[a], updated[a])
    return crowded


@kernel
def _converge(
    gram: Array,
    common: Array,
    stiffness: float,
    tolerance: float,
    used: Array,
    coefficients: Array,
    gradient: Array,
    shrinkage: Array,
) -> Array:
    """The best coefficients of the `used` predictors alone, from these and their gradient."""
    size, loadings, eased = len(used), common[used], _eased_share(stiffness, len(used))
    small, visits, state = np.empty((size, size), np.float32), np.arange(size), 1
    for a in range(size):
        row, loading = gram[used[a]], eased * loadings[a]
        for b in range(size):
            small[a, b] = row[np.uint64(used[b])] - loading * loadings[b]  # unsigned, to spare a check of the sign
    anchor = _dot(loadings, coefficients)
    for _ in range(MAX_SWEEPS):
        state = shuffle(visits, size, state)
        gain = _sweep(small, coefficients, gradient, visits, shrinkage)
        drift = _dot(loadings, coefficients) - anchor
        anchor += float(1 - eased) * drift
        for a in range(size):
            gradient[a] -= eased * (1 - eased) * drift * loadings[a]
        if gain < tolerance and (1 - eased) * drift**2 < tolerance:
            break
    _undo_drift(coefficients, loadings, _dot(loadings, coefficients) - anchor)
    return coefficients


@kernel
def _sweep(gram: Array, coefficients: Array, gradient: Array, order: Array, shrinkage: Array) -> float:
    """One step along each coordinate in `order`, under these L1 and L2 penalties. Returns the largest gain."""
    largest = 0.0
    for j in order:
        now, curvature = coefficients[j], gram[j, j]
        if now != 0 or abs(gradient[j]) > shrinkage[0]:
            best = np.float32(shrink(gradient[j] + curvature * now, shrinkage[0]) / (curvature + shrinkage[1]))
            largest = max(largest, curvature * (best - now) ** 2)
            _move(gram, coefficients, gradient, j, best)
    return largest


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _move(gram: Array, coefficients: Array, gradient: Array, j: int, value: np.float32) -> None:
    step, coefficients[j] = value - coefficients[j], value
    for other in range(len(gradient)):
        gradient[other] -= step * gram[j, other]


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _eased_share(stiffness: float, n_used: int) -> np.float32:
    return np.float32(1 - min(stiffness / max(n_used, 1), 1))


@kernel
def _undo_drift(coefficients: Array, loadings: Array, drift: float) -> None:
    """Take this much of the common part out of the fit, by the least change to the coefficients in use."""
    squares = 1e-30
    for j in range(len(loadings)):
        squares += (coefficients[j] != 0) * loadings[j] ** 2
    for j in range(len(loadings)):
        coefficients[j] -= (coefficients[j] != 0) * loadings[j] * (drift / squares)


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for j in range(len(first)):
        total += np.float64(first[j]) * second[j]
    return total
