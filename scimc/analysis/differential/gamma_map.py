"""Moves values from one gamma distribution to the same quantile of another, by two look-ups in smooth tables.

A value x of shape k is placed by asinh(sqrt(c) ln(x / c)), with c = k + 1, and its probability P by the score
asinh(ln(-ln P) - ln(k / c)). Both have limits as k tends to 0 and to infinity, and both are nearly linear far
into the tails, where probabilities underflow. So one small table serves every shape, each way.
"""

from functools import cache

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline

from scimc.analysis.differential.interpolation import look_up
from scimc.arrays import Array

ROW_STEP, N_ROWS = 0.02, 146  # in sqrt(1 + ln c), from 1: shapes up to 1.4 million
COLUMN_STEP = 0.025
PLACES = np.arange(-12.5, 10.5, COLUMN_STEP)
SCORES = np.arange(-24, 3.5, COLUMN_STEP)
SMALLEST_TAIL = 1e-290


def same_quantile(values: Array, shapes: Array, new_shapes: Array) -> Array:
    """For flat arrays of positive values and shapes, at unit scale."""
    score_at_place, place_at_score = _tables()
    centres, new_centres = shapes + 1, new_shapes + 1
    places = _arcsinh(np.sqrt(centres) * np.log(values / centres))
    scores = look_up(score_at_place, _rows(centres), (places - PLACES[0]) * (1 / COLUMN_STEP))
    scores = _arcsinh(_sinh(scores) + np.log(shapes * new_centres / (centres * new_shapes)))
    places = look_up(place_at_score, _rows(new_centres), (scores - SCORES[0]) * (1 / COLUMN_STEP))
    # Below -80 the result is nothing beside a count, and underflow is slow.
    return new_centres * np.exp(np.maximum(_sinh(places) / np.sqrt(new_centres), -80))


def _arcsinh(values: Array) -> Array:
    """Like `_sinh`, it takes a third of the time of numpy's, whose care for tiny values a look-up does not need."""
    return np.copysign(np.log(np.abs(values) + np.sqrt(values * values + 1)), values)


def _sinh(values: Array) -> Array:
    rising = np.exp(values)
    return 0.5 * rising - 0.5 / rising


def _rows(centres: Array) -> Array:
    """The tables change so little from row to row that single precision will do."""
    return (np.sqrt(1 + np.log(centres, dtype=np.float32)) - 1) * (1 / ROW_STEP)


@cache
def _tables() -> tuple[Array, Array]:
    shapes = np.maximum(np.expm1((1 + ROW_STEP * np.arange(N_ROWS)) ** 2 - 1), 1e-9)
    score_at_place, place_at_score = np.empty((N_ROWS, len(PLACES))), np.empty((N_ROWS, len(SCORES)))
    for row, shape in enumerate(shapes):
        log_values = np.log1p(shape) + np.sinh(PLACES) / np.sqrt(shape + 1)
        scores = np.arcsinh(_log_minus_log_cdf(shape, np.minimum(log_values, 100)) - np.log(shape / (shape + 1)))
        score_at_place[row] = scores
        rising = np.flatnonzero(log_values < 100)[::-1]
        place_at_score[row] = CubicSpline(scores[rising], PLACES[rising])(np.minimum(SCORES, scores[0]))
    return score_at_place, place_at_score


def _log_minus_log_cdf(shape: float, log_values: Array) -> Array:
    """ln(-ln P), from the smaller tail, or from that tail's leading term where it underflows."""
    values = np.exp(log_values)
    kernel = shape * log_values - values - special.gammaln(shape + 1)
    lower, upper = special.gammainc(shape, values), special.gammaincc(shape, values)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.select(
            [np.minimum(lower, values) < SMALLEST_TAIL, lower < 0.5, upper > SMALLEST_TAIL],
            [np.log(np.log1p(-values / (shape + 1)) - kernel), np.log(-np.log(lower)), np.log(-np.log1p(-upper))],
            kernel + np.log(shape / (values - shape + 1)),
        )
