"""Non-negative least squares by Lawson and Hanson's active set, on a Gram matrix, which scipy's cannot use."""

import numpy as np
from numba import njit

from scimc.arrays import Array

TOLERANCE = 1e-10


@njit(cache=True, nogil=True, fastmath=True)
def nnls(gram: Array, moments: Array) -> Array:
    """The coefficients >= 0 that best fit a target, given the predictors' products with each other and with it."""
    n = len(moments)
    coefficients = np.zeros(n)
    active = np.empty(n, np.int64)
    barred = np.zeros(n, np.bool_)
    factor = np.empty((n, n))  # Cholesky's, of the active predictors in their order
    solution = np.empty(n)
    gradient = moments.copy()
    smallest = TOLERANCE * max(gradient.max(), 0.0) if n else 0.0
    size = 0
    for _ in range(3 * n):
        entering, steepest = -1, smallest
        for j in range(n):
            if gradient[j] > steepest and coefficients[j] == 0 and not barred[j]:
                entering, steepest = j, gradient[j]
        if entering < 0:
            break
        active[size] = entering
        if _extend_factor(factor, gram, active, size):
            _solve(factor, moments, active, size + 1, solution)
            barred[entering] = solution[size] <= 0
        else:
            barred[entering] = True
        if barred[entering]:
            continue
        size = _step_to_feasible(factor, gram, moments, active, size + 1, solution, coefficients)
        for j in range(n):
            gradient[j], barred[j] = moments[j], False
        for a in range(size):
            row, coefficient = gram[active[a]], coefficients[active[a]]
            for j in range(n):
                gradient[j] -= coefficient * row[j]
    return coefficients


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _step_to_feasible(
    factor: Array, gram: Array, moments: Array, active: Array, size: int, solution: Array, coefficients: Array
) -> int:
    """Move towards the active predictors' free solution, dropping each that reaches zero. Returns how many stay."""
    while True:
        leaving, step = -1, 2.0
        for a in range(size):
            now = coefficients[active[a]]
            if solution[a] <= 0:
                reach = now / (now - solution[a]) if now > 0 else 0.0
                if reach < step:
                    leaving, step = a, reach
        for a in range(size):
            coefficients[active[a]] += min(step, 1.0) * (solution[a] - coefficients[active[a]])
        if leaving < 0:
            return size
        coefficients[active[leaving]] = 0
        size -= 1
        for a in range(leaving, size):
            active[a] = active[a + 1]
            _extend_factor(factor, gram, active, a)
        _solve(factor, moments, active, size, solution)


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _extend_factor(factor: Array, gram: Array, active: Array, row: int) -> bool:
    """Compute one more row. False if that predictor lies in the span of those before it."""
    own = gram[active[row]]
    remainder = own[active[row]]
    for a in range(row):
        value = own[active[a]]
        for b in range(a):
            value -= factor[row, b] * factor[a, b]
        factor[row, a] = value / factor[a, a]
        remainder -= factor[row, a] ** 2
    floor = 1e-13 * abs(own[active[row]])
    factor[row, row] = np.sqrt(max(remainder, floor))
    return remainder > floor


@njit(cache=True, nogil=True, fastmath=True, forceinline=True)
def _solve(factor: Array, moments: Array, active: Array, size: int, solution: Array) -> None:
    for a in range(size):
        value = moments[active[a]]
        for b in range(a):
            value -= factor[a, b] * solution[b]
        solution[a] = value / factor[a, a]
    for a in range(size - 1, -1, -1):
        solution[a] /= factor[a, a]
        for b in range(a):
            solution[b] -= factor[a, b] * solution[a]
