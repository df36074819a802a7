"""The genes' own networks and their gradients, a gene at a time while its values are in the cache.

A gene's arrays are units by columns, a column being one cell in one recurrence. The backward pass works
the layers out again from the first one's products, which costs about as much as to fetch them from memory.
"""

from typing import NamedTuple

import numpy as np

from scimc.arrays import Array
from scimc.methods.disc.network import COLUMN_PENALTY, FIRST_WIDTH, RECURRENCES
from scimc.numerics.networks.integer_products import Rounded, Tiled, partial_product, rounded, tiled
from scimc.numerics.vector_maths import ONE, ZERO, clamped, exp, f32, kernel, sigmoid

SELU_SLOPE, SELU_DEPTH = f32(1.0507009873554805), f32(1.7580993408473766)
TWO = f32(2)
TANH_REACH = 6.29  # where the fraction for it reaches 1
# Products take their terms in pairs, so a cell's three recurrences are padded to two pairs.
CELL_PAIRS = 2


class SmallWeights(NamedTuple):
    """Or their gradients. Named and shaped as in `Network`."""

    first_bias: Array
    second: Array
    second_bias: Array
    experts: Array
    expert_bias: Array
    gate: Array
    attention: Array
    gain: Array


class Layers(NamedTuple):
    """One gene's. Each layer's sums are before the gene's scale."""

    first_sums: Array
    first_tanh: Array
    second_sums: Array
    second_tanh: Array
    expert_sums: Array


@kernel
def _selu(value: f32) -> f32:
    return SELU_SLOPE * value if value > ZERO else SELU_DEPTH * (exp(value) - ONE)


@kernel
def _selus(sums: Array, scale: f32) -> Array:
    selus, flat_sums = np.empty(sums.size, f32), sums.reshape(-1)
    for i in range(len(selus)):
        selus[i] = _selu(scale * flat_sums[i])
    return selus.reshape(sums.shape)


@kernel
def _tanhs(sums: Array, scale: f32) -> Array:
    """By Lambert's continued fraction, which is good to 1e-5 and three times as quick as an exponential."""
    tanhs, flat_sums = np.empty(sums.size, f32), sums.reshape(-1)
    for i in range(len(tanhs)):
        value = clamped(scale * flat_sums[i], -TANH_REACH, TANH_REACH)
        square = value * value
        above = f32(34459425) + square * (f32(4729725) + square * (f32(135135) + square * (f32(990) + square)))
        below = f32(16216200) + square * (f32(945945) + square * (f32(13860) + square * f32(45)))
        tanhs[i] = value * above / (f32(34459425) + square * below)
    return tanhs.reshape(sums.shape)


@kernel
def _biased(products: Array, bias: Array) -> Array:
    sums = np.empty_like(products)
    for unit in range(len(sums)):
        own = bias[unit, 0]
        for column in range(sums.shape[1]):
            sums[unit, column] = products[unit, column] + own
    return sums


@kernel
def _forward(products: Array, weights: SmallWeights, gene: int) -> Layers:
    """From the `products` of the gene's first layer with the codes."""
    scale, first_sums = ONE + weights.gain[gene, 0], _biased(products, weights.first_bias[gene])
    first_tanh = _tanhs(first_sums, scale)
    second_sums = _biased(np.dot(weights.second[gene], first_tanh), weights.second_bias[gene])
    second_tanh = _tanhs(second_sums, scale)
    expert_sums = _biased(np.dot(weights.experts[gene], second_tanh), weights.expert_bias[gene])
    return Layers(first_sums, first_tanh, second_sums, second_tanh, expert_sums)


@kernel
def _mixed(expert_sums: Array, gates: Array, scale: f32) -> Array:
    values = np.empty(len(gates), f32)
    for column in range(len(gates)):
        gated, other = expert_sums[0, column], expert_sums[1, column]
        values[column] = sigmoid(TWO * scale * (other + gates[column] * (gated - other)))
    return values


@kernel
def predict_clean(products: Array, weights: SmallWeights, values: Array, gates: Array, logits: Array) -> None:
    """Fills the last three, which are genes by cells."""
    for gene in range(len(products)):
        scale, layers = ONE + weights.gain[gene, 0], _forward(products[gene], weights, gene)
        gate_logits = _selus(np.dot(weights.gate[gene], layers.second_sums), scale)
        for cell in range(gates.shape[1]):
            gates[gene, cell] = sigmoid(gate_logits[0, cell])
        mixed = _mixed(layers.expert_sums, gates[gene], scale)
        attention_sums = np.dot(weights.attention[gene], _selus(layers.first_sums, scale))
        for cell in range(gates.shape[1]):
            values[gene, cell], logits[gene, cell] = mixed[cell], attention_sums[0, cell]


@kernel
def _known_columns(known: Array) -> Array:
    """Those of the cells that detect a gene, cell by cell."""
    columns, n_found = np.empty(RECURRENCES * len(known), np.intp), 0
    for cell in range(len(known)):
        for turn in range(RECURRENCES):
            columns[n_found + turn] = turn * len(known) + cell
        n_found += RECURRENCES * known[cell]
    return columns[:n_found]


@kernel
def _picked(values: Array, columns: Array) -> Array:
    picked = np.empty(len(columns), f32)
    for place in range(len(columns)):
        picked[place] = values[columns[place]]
    return picked


@kernel
def predict_noisy(
    first: Rounded, codes: Rounded, weights: SmallWeights, known: Array, gates: Array, values: Array, products: Array
) -> None:
    """Fills `values` at the known entries alone, and `products` with each gene's first layer there, end to end."""
    start = 0
    for gene in range(len(known)):
        columns, units = _known_columns(known[gene]), slice(FIRST_WIDTH * gene, FIRST_WIDTH * (gene + 1))
        if not len(columns):
            continue
        by_column = partial_product(codes, columns, tiled(Rounded(first.pairs[units], first.units[units])), None)
        own = products[start : start + by_column.size].reshape(FIRST_WIDTH, len(columns))
        start += own.size
        for unit in range(FIRST_WIDTH):
            for place in range(len(columns)):
                own[unit, place] = by_column[place, unit]
        expert_sums = _forward(own, weights, gene).expert_sums
        mixed = _mixed(expert_sums, _picked(gates[gene], columns), ONE + weights.gain[gene, 0])
        for place in range(len(columns)):
            values[gene, columns[place]] = mixed[place]


@kernel
def _add_to(total: Array, term: Array, factor: f32) -> None:
    flat_total, flat_term = total.reshape(-1), term.reshape(-1)
    for i in range(len(flat_total)):
        flat_total[i] += factor * flat_term[i]


@kernel
def _through_tanh(gradient: Array, tanhs: Array) -> Array:
    flat_gradient, flat_tanhs = gradient.reshape(-1), tanhs.reshape(-1)
    for i in range(len(flat_gradient)):
        flat_gradient[i] *= ONE - flat_tanhs[i] * flat_tanhs[i]
    return gradient


@kernel
def _through_scale(gradient: Array, sums: Array, scale: f32, by_bias: Array, by_gain: Array) -> None:
    """Turns the gradient by a layer's scaled sums into that by its sums, and adds to the last two."""
    for unit in range(len(sums)):
        total = along_sums = ZERO
        for column in range(sums.shape[1]):
            slope = gradient[unit, column]
            total, along_sums = total + slope, along_sums + slope * sums[unit, column]
            gradient[unit, column] = scale * slope
        by_bias[unit, 0] += scale * total
        by_gain[0] += along_sums


@kernel
def _backward(
    layers: Layers, gates: Array, by_values: Array, weights: SmallWeights, by: SmallWeights, gene: int
) -> tuple[Array, Array]:
    """The gradients by the gene's first products and by its gates. Those by its weights are added to `by`."""
    scale = ONE + weights.gain[gene, 0]
    values, by_experts = _mixed(layers.expert_sums, gates, scale), np.empty_like(layers.expert_sums)
    by_gates = np.empty(len(gates), f32)
    for column in range(len(gates)):
        by_mix = TWO * by_values[column] * values[column] * (ONE - values[column])
        by_experts[0, column], by_experts[1, column] = by_mix * gates[column], by_mix * (ONE - gates[column])
        by_gates[column] = by_mix * scale * (layers.expert_sums[0, column] - layers.expert_sums[1, column])
    _through_scale(by_experts, layers.expert_sums, scale, by.expert_bias[gene], by.gain[gene])
    _add_to(by.experts[gene], np.dot(by_experts, layers.second_tanh.T), ONE)
    by_second = _through_tanh(np.dot(weights.experts[gene].T, by_experts), layers.second_tanh)
    _through_scale(by_second, layers.second_sums, scale, by.second_bias[gene], by.gain[gene])
    _add_to(by.second[gene], np.dot(by_second, layers.first_tanh.T), ONE)
    by_first = _through_tanh(np.dot(weights.second[gene].T, by_second), layers.first_tanh)
    _through_scale(by_first, layers.first_sums, scale, by.first_bias[gene], by.gain[gene])
    return by_first, by_gates


@kernel
def noisy_gradients(
    products: Array,
    padded_codes: Tiled,
    weights: SmallWeights,
    known: Array,
    gates: Array,
    by_values: Array,
    by: SmallWeights,
    by_first: Array,
    by_gates: Array,
) -> None:
    """Adds to the last three. The terms of `padded_codes` run cell by cell, with `CELL_PAIRS` pairs for each."""
    start, all_units = 0, np.arange(FIRST_WIDTH)
    for gene in range(len(known)):
        columns = _known_columns(known[gene])
        if not len(columns):
            continue
        own = products[start : start + FIRST_WIDTH * len(columns)].reshape(FIRST_WIDTH, len(columns))
        start += own.size
        own_gates, by_own_values = _picked(gates[gene], columns), _picked(by_values[gene], columns)
        by_products, by_own_gates = _backward(_forward(own, weights, gene), own_gates, by_own_values, weights, by, gene)
        for place in range(len(columns)):
            by_gates[gene, columns[place]] += by_own_gates[place]

        n_cells = len(columns) // RECURRENCES
        padded, terms = np.zeros((FIRST_WIDTH, 2 * CELL_PAIRS * n_cells), f32), np.empty(CELL_PAIRS * n_cells, np.intp)
        for pair in range(len(terms)):
            terms[pair] = CELL_PAIRS * columns[pair // CELL_PAIRS * RECURRENCES] + pair % CELL_PAIRS
        for unit in range(FIRST_WIDTH):
            for cell in range(n_cells):
                for turn in range(RECURRENCES):
                    padded[unit, 2 * CELL_PAIRS * cell + turn] = by_products[unit, RECURRENCES * cell + turn]
        _add_to(by_first[gene], partial_product(rounded(padded), all_units, padded_codes, terms), ONE)


@kernel
def clean_gradients(
    products: Array,
    weights: SmallWeights,
    gates: Array,
    by_values: Array,
    by_gates: Array,
    by_logits: Array,
    by: SmallWeights,
) -> None:
    """Adds to `by`, and replaces the `products` with the gradient by them. `by_gates` is the noisy stream's part."""
    for gene in range(len(products)):
        scale, layers = ONE + weights.gain[gene, 0], _forward(products[gene], weights, gene)
        by_products, by_gate_sums = _backward(layers, gates[gene], by_values[gene], weights, by, gene)
        gate_sums = np.dot(weights.gate[gene], layers.second_sums)
        for column in range(len(by_gate_sums)):
            gate, value = gates[gene, column], scale * gate_sums[0, column]
            selu_slope = SELU_SLOPE if value > ZERO else SELU_DEPTH * exp(value)
            by_gate_sums[column] = (by_gate_sums[column] + by_gates[gene, column]) * gate * (ONE - gate) * selu_slope
        _add_to(by.gate[gene], np.dot(layers.second_sums, by_gate_sums).reshape(1, -1), scale)
        _add_to(by.attention[gene], np.dot(_selus(layers.first_sums, scale), by_logits[gene]).reshape(1, -1), ONE)
        for unit in range(FIRST_WIDTH):
            for column in range(by_products.shape[1]):
                products[gene, unit, column] = by_products[unit, column]


@kernel
def add_penalty(first: Array, gradient: Array, by_first: Array) -> None:
    """Adds the `gradient` and the penalty's to `by_first`. All three are units by codes."""
    for unit in range(len(first)):
        squares = ZERO
        for code in range(first.shape[1]):
            squares += first[unit, code] * first[unit, code]
        for code in range(first.shape[1]):
            by_first[unit, code] += gradient[unit, code] + f32(2 * COLUMN_PENALTY) * squares * first[unit, code]
