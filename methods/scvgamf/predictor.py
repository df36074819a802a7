"""scVGAMF's predictor, which joins the features of an entry's cell and gene. Its steps are too small to gain by a GPU.

The first layer is a cell's part plus a gene's part, each computed once for all the entries that share it.
"""

import math
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from scimc.arrays import Array, spans
from scimc.methods import Context
from scimc.methods.scvgamf.parameters import PREDICTOR_RATE, PREDICTOR_SHORTENING, Parameters, predictor_batches
from scimc.numerics.networks.array_adam import ArrayAdam
from scimc.numerics.vector_maths import ZERO, f32, kernel

FIRST_WIDTH, SECOND_WIDTH = 128, 64
PREDICTED_AT_A_TIME = 10_000
REPORTED_STEPS = 50


class Weights(NamedTuple):
    """Or their gradients. Matrices are inputs by outputs."""

    of_cells: Array
    of_genes: Array
    first_bias: Array
    second: Array
    second_bias: Array
    last: Array
    last_bias: Array


def empty_weights(n_features: int) -> tuple[Array, Weights]:
    """One vector, for the optimiser, and its parts."""
    first, second = (n_features, FIRST_WIDTH), (FIRST_WIDTH, SECOND_WIDTH)
    shapes = [first, first, first[1:], second, second[1:], second[1:], (1,)]
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    whole = np.empty(ends[-1], f32)
    return whole, Weights(*(part.reshape(shape) for part, shape in zip(np.split(whole, ends), shapes, strict=False)))


def predict(
    features: tuple[Array, Array], logs: Array, known: Array, wanted: Array, parameters: Parameters, context: Context
) -> Array:
    """Learns `logs` where `known` holds, from the cells' and genes' features, and predicts it where `wanted` does."""
    of_cells, of_genes = (np.ascontiguousarray(part, f32) for part in features)
    (whole, weights), (by_whole, by_weights) = empty_weights(of_cells.shape[1]), empty_weights(of_cells.shape[1])
    for part, n_inputs in zip(weights, [of_cells.shape[1]] * 3 + [FIRST_WIDTH] * 2 + [SECOND_WIDTH] * 2, strict=True):
        part[:] = context.rng.uniform(-1, 1, part.shape) / math.sqrt(n_inputs)

    (cells, genes), level = np.nonzero(known), float(logs[known].mean())
    targets, adam = (logs[known] - level).astype(f32), ArrayAdam(whole)
    per_epoch, n_steps = predictor_batches(len(targets), parameters)
    plan = PREDICTOR_SHORTENING.when(parameters.shortened)
    batches = (batch for _ in count() for batch in np.array_split(context.rng.permutation(len(targets)), per_epoch))
    for step, batch in enumerate(islice(batches, n_steps)):
        fill_gradients(of_cells, of_genes, cells[batch], genes[batch], targets[batch], weights, by_weights)
        adam.apply(by_whole, plan.rate(PREDICTOR_RATE, step / n_steps))
        if step % REPORTED_STEPS == 0:
            context.progress(step / n_steps)

    cells, genes = np.nonzero(wanted)
    parts = spans(len(cells), PREDICTED_AT_A_TIME)
    picked = ((_picked(of_cells, cells[part].copy()), _picked(of_genes, genes[part].copy())) for part in parts)
    return level + np.concatenate([_forward(*sides, weights)[2] for sides in picked])


class Picked(NamedTuple):
    features: Array  # of each cell or gene that the entries have
    places: Array  # of each entry's among them


@kernel
def _picked(features: Array, rows: Array) -> Picked:
    place_of, places, n_picked = np.full(len(features), -1), np.empty(len(rows), np.uint64), 0
    picked = np.empty((min(len(rows), len(features)), features.shape[1]), f32)
    for entry in range(len(rows)):
        row = np.uint64(rows[entry])
        if place_of[row] < 0:
            for feature in range(features.shape[1]):
                picked[n_picked, feature] = features[row, feature]
            place_of[row], n_picked = n_picked, n_picked + 1
        places[entry] = place_of[row]
    return Picked(picked[:n_picked], places)


@kernel
def _forward(cells: Picked, genes: Picked, weights: Weights) -> tuple[Array, Array, Array]:
    """Both hidden layers, and the outputs."""
    of_cells, of_genes = np.dot(cells.features, weights.of_cells), np.dot(genes.features, weights.of_genes)
    first, outputs = np.empty((len(cells.places), of_cells.shape[1]), f32), np.empty(len(cells.places), f32)
    for entry in range(len(first)):
        cell, gene = cells.places[entry], genes.places[entry]
        for unit in range(first.shape[1]):
            first[entry, unit] = max(of_cells[cell, unit] + of_genes[gene, unit] + weights.first_bias[unit], ZERO)
    second = np.dot(first, weights.second)
    for entry in range(len(second)):
        output = weights.last_bias[0]
        for unit in range(second.shape[1]):
            second[entry, unit] = value = max(second[entry, unit] + weights.second_bias[unit], ZERO)
            output += value * weights.last[unit]
        outputs[entry] = output
    return first, second, outputs


@kernel
def fill_gradients(
    of_cells: Array, of_genes: Array, cells: Array, genes: Array, targets: Array, weights: Weights, by: Weights
) -> None:
    """Of the mean squared error at these entries."""
    picked_cells, picked_genes = _picked(of_cells, cells), _picked(of_genes, genes)
    first, second, outputs = _forward(picked_cells, picked_genes, weights)
    for total in (by.first_bias, by.second_bias, by.last, by.last_bias):
        total.fill(0)
    by_second = np.empty_like(second)
    for entry in range(len(targets)):
        by_output = f32(2 / len(targets)) * (outputs[entry] - targets[entry])
        by.last_bias[0] += by_output
        for unit in range(second.shape[1]):
            value, slope = second[entry, unit], by_output * weights.last[unit]
            by_second[entry, unit] = slope = slope if value > ZERO else ZERO
            by.last[unit] += by_output * value
            by.second_bias[unit] += slope
    np.dot(first.T, by_second, by.second)

    by_first = np.dot(by_second, weights.second.T)
    by_cells = np.zeros((len(picked_cells.features), first.shape[1]), f32)
    by_genes = np.zeros((len(picked_genes.features), first.shape[1]), f32)
    for entry in range(len(targets)):
        cell, gene = picked_cells.places[entry], picked_genes.places[entry]
        for unit in range(first.shape[1]):
            slope = by_first[entry, unit] * f32(first[entry, unit] > ZERO)
            by_cells[cell, unit] += slope
            by_genes[gene, unit] += slope
    for cell in range(len(by_cells)):
        for unit in range(first.shape[1]):
            by.first_bias[unit] += by_cells[cell, unit]
    np.dot(picked_cells.features.T, by_cells, by.of_cells)
    np.dot(picked_genes.features.T, by_genes, by.of_genes)
