"""Batches of Poisson lassos on shared predictors, each warm-started from its own last solution."""

from collections.abc import Callable

import numpy as np

from scimc.arrays import Array
from scimc.numerics.linalg.coordinate_descent import MAX_ROUNDS, MAX_SWEEPS, shrink, shuffle
from scimc.numerics.networks.integer_products import product, rounded, tiled
from scimc.numerics.vector_maths import HALF, ZERO, exp, f32, kernel, subroutine

MAX_NEWTON_STEPS = 25
ENTRANTS = 40  # predictors that may join a problem's working set at a time
LARGEST_LINEAR = 30  # keeps exp() finite at observations that are not being fitted
ROUGH = 100  # times the tolerance
INTEGER_ENTRIES = 2_000_000  # of the predictors: so many repay the compiling of the quicker product


class Predictors:
    """`values` is float32, predictors by observations."""

    def __init__(self, values: Array) -> None:
        self.values = values
        self.times: Callable[[Array], Array] = lambda rows: rows @ values.T
        if values.size >= INTEGER_ENTRIES:
            # The products only choose the working sets, for which four digits are plenty.
            right = tiled(rounded(values))
            self.times = lambda rows: product(rounded(rows), right)


class PoissonLassos:
    """Problem i minimises sum(weights[i] * (exp(linear) - responses[i] * linear)) + penalty * sum(|coefficients[i]|).

    Each row of `weights` adds up to 1, and `linear` covers the observations without weight too. Responses should be of
    the order of 1. Problem i may not use predictor `barred[i]` (-1 for none).
    """

    def __init__(
        self, predictors: Predictors, responses: Array, weights: Array, barred: Array, tolerance: float = 1e-5
    ) -> None:
        self._predictors, self._barred, self._tolerance = predictors, barred, tolerance
        self._weights = np.ascontiguousarray(weights, np.float32)
        self._weighted = self._weights * np.ascontiguousarray(responses, np.float32)
        self.coefficients = np.zeros((len(responses), len(predictors.values)), np.float32)
        self.intercepts = np.log(self._weighted.sum(axis=1, dtype=np.float64))
        self.linear = np.repeat(self.intercepts.astype(np.float32)[:, None], responses.shape[1], axis=1)
        self._gradients = np.empty_like(self.coefficients)
        self._update_gradients(np.arange(len(responses)))

    def solve(self, problems: Array, penalties: Array, *, roughly: bool = False) -> None:
        """Solve on small working sets, and check every other predictor of all the problems with one product."""
        n_predictors, n_observations = self._predictors.values.shape
        scratch = (
            np.empty((2, n_predictors), np.int64),
            np.empty((3, n_predictors), np.float32),
            np.empty((3, n_observations), np.float32),
        )
        for round_number in range(1 if roughly else MAX_ROUNDS):
            moved = np.full(len(problems), round_number == 0)
            _solve_working_sets(
                (self._predictors.values, self._weights, self._weighted, self._gradients, self._barred),
                (self.coefficients, self.intercepts, self.linear),
                scratch,
                problems,
                penalties.astype(np.float64),
                moved,
                self._tolerance * (ROUGH if roughly else 1),
            )
            problems, penalties = problems[moved], penalties[moved]
            if not len(problems):
                break
            self._update_gradients(problems)

    def _update_gradients(self, problems: Array) -> None:
        means = np.exp(np.minimum(self.linear[problems], LARGEST_LINEAR))
        self._gradients[problems] = self._predictors.times(self._weighted[problems] - self._weights[problems] * means)


@kernel
def _solve_working_sets(
    given: tuple[Array, ...],
    fits: tuple[Array, ...],
    scratch: tuple[Array, ...],
    problems: Array,
    penalties: Array,
    moved: Array,
    tolerance: float,
) -> None:
    """Works on the problems that `moved` marks, and on those that some predictor wants to join, which it marks too.

    The kernels make no arrays, which would double the time to compile them.
    """
    predictors, weights, weighted, gradients, barred = given
    coefficients, intercepts, linear = fits
    working = scratch[0][0]
    for place in range(len(problems)):
        problem, penalty = problems[place], penalties[place]
        own, gradient = coefficients[problem], gradients[problem]
        if barred[problem] >= 0:
            gradient[barred[problem]] = 0
        if not moved[place] and _count_entrants(own, gradient, 1.02 * penalty) == 0:
            continue
        threshold = 0.9 * penalty
        while _count_entrants(own, gradient, 1.03 * threshold) > ENTRANTS:
            threshold *= 1.03
        size = 0
        for j in range(len(own)):
            if own[j] != 0 or abs(gradient[j]) > threshold:
                working[size] = j
                size += 1
        intercepts[problem] += _newton(
            predictors, scratch, size, weights[problem], weighted[problem], own, linear[problem], penalty, tolerance
        )
        moved[place] = True


@subroutine
def _count_entrants(coefficients: Array, gradient: Array, threshold: float) -> int:
    count, limit = 0, f32(threshold)
    for j in range(len(gradient)):
        count += (abs(gradient[j]) > limit) & (coefficients[j] == 0)
    return count


@subroutine
def _newton(
    predictors: Array,
    scratch: tuple[Array, ...],
    size: int,
    weights: Array,
    weighted: Array,
    coefficients: Array,
    linear: Array,
    penalty: float,
    tolerance: float,
) -> float:
    """Damped proximal Newton steps on one problem, in place. Returns how far the intercept moves."""
    n, intercept = len(linear), 0.0
    working, steps = scratch[0][0], scratch[1][0]
    curvature, residual, change = scratch[2][0], scratch[2][1], scratch[2][2]
    for i in range(n):
        curvature[i] = weights[i] * exp(min(linear[i], f32(LARGEST_LINEAR)))
    for _ in range(MAX_NEWTON_STEPS):
        for i in range(n):
            residual[i] = weighted[i] - curvature[i]
        shift = _descend_weighted(predictors, scratch, size, coefficients, penalty, tolerance)
        for i in range(n):
            change[i] = f32(shift)
        for place in range(size):
            if steps[place] != 0:
                row, step = predictors[working[place]], steps[place]
                for i in range(n):
                    change[i] += step * row[i]

        length, trial, misfit = f32(2), residual, 0.0
        for _ in range(20):
            length *= HALF
            rise, misfit = 0.0, 0.0
            for i in range(n):
                trial[i] = weights[i] * exp(min(linear[i] + length * change[i], f32(LARGEST_LINEAR)))
            for i in range(n):
                rise += trial[i] - curvature[i] - length * change[i] * weighted[i]
                surprise = trial[i] - curvature[i] - curvature[i] * change[i]
                misfit += surprise * surprise / (trial[i] + f32(1e-12))
            for place in range(size):
                before = coefficients[working[place]]
                rise += penalty * (abs(before + length * steps[place]) - abs(before))
            if rise < tolerance:
                break
        intercept += float(length * shift)
        for place in range(size):
            coefficients[working[place]] += length * steps[place]
        for i in range(n):
            linear[i] += length * change[i]
            curvature[i] = trial[i]
        if misfit < 10 * tolerance:  # the means came out as the quadratic model foretold
            break
    return intercept


@subroutine
def _descend_weighted(
    predictors: Array, scratch: tuple[Array, ...], size: int, coefficients: Array, penalty: float, tolerance: float
) -> float:
    """The weighted least-squares lasso. Leaves the coefficients' steps in `scratch`, and gives the intercept's."""
    working, order = scratch[0][0], scratch[0][1]
    steps, centres, spreads = scratch[1][0], scratch[1][1], scratch[1][2]
    curvature, residual = scratch[2][0], scratch[2][1]
    n, total, excess, state = len(residual), ZERO, ZERO, 1
    for i in range(n):
        total += curvature[i]
        excess += residual[i]
    for i in range(n):
        residual[i] -= curvature[i] * (excess / total)
    for place in range(size):
        order[place], steps[place], centres[place], spreads[place] = place, 0, 0, 0
    for _ in range(MAX_SWEEPS):
        state, largest = shuffle(order, size, state), 0.0
        for turn in range(size):
            place = order[turn]
            row, now = predictors[working[place]], coefficients[working[place]] + steps[place]
            slope = ZERO
            for i in range(n):
                slope += row[i] * residual[i]
            if now == 0 and abs(slope) <= penalty:
                continue
            if spreads[place] == 0:  # centring by the curvature spares the intercept a coordinate of its own
                first, second = ZERO, ZERO
                for i in range(n):
                    first += curvature[i] * row[i]
                    second += curvature[i] * row[i] * row[i]
                centres[place] = first / total
                spreads[place] = max(float(second - first * first / total), 1e-5 * float(second), 1e-12)
            step = f32(shrink(slope + spreads[place] * now, penalty) / spreads[place] - now)
            centre = centres[place]
            for i in range(n):
                residual[i] -= step * curvature[i] * (row[i] - centre)
            steps[place] = now + step - coefficients[working[place]]
            largest = max(largest, spreads[place] * step * step)
        if largest < tolerance:
            break
    shift = np.float64(excess / total)
    for place in range(size):
        shift -= steps[place] * centres[place]
    return shift
