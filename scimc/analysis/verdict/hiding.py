"""The two ways of hiding data, each with a key that turns a result into an estimate of its true log error.

docs/estimator.md derives both, and gives the reason for each constant.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from scimc.arrays import Array, Sparse, spans
from scimc.data.elementary import log1p
from scimc.data.units import cell_totals
from scimc.numerics.statistics.dropout_model import CACHED_ENTRIES, CoarseModel, fit_clusters, fit_one_population
from scimc.numerics.threads import map_on_threads

LARGEST_DROPOUT_ODDS = 100
# Errors are those of ln(1 + x) in cells this many times deeper than the median one: the truth is never shallower.
TRUTH_DEPTH = 3


@dataclass(frozen=True)
class Key:
    """A log value's squared error is estimated by `weights * (value - targets)^2 - noise`. Cells by scored genes."""

    targets: Array
    weights: Array
    noise: Array
    depth: float  # the total that cells are scaled to before the log


def thin(counts: Sparse, share: float, rng: np.random.Generator) -> Sparse:
    """The molecules that binomial thinning leaves. Given the true expression, they are independent of the rest."""
    left = counts.copy()
    left.data -= rng.binomial(left.data.astype(np.int64), share).astype(np.float32)
    return _with_no_cell_emptied(left, counts)


def mask(counts: Sparse, share: float, rng: np.random.Generator) -> Sparse:
    """The entries that are left. To a method, a masked entry is one more dropout."""
    left = counts.copy()
    left.data *= rng.random(left.nnz) >= share
    return _with_no_cell_emptied(left, counts)


def _with_no_cell_emptied(left: Sparse, counts: Sparse) -> Sparse:
    emptied = np.repeat(cell_totals(left) == 0, np.diff(left.indptr))
    left.data[emptied] = counts.data[emptied]
    left.eliminate_zeros()
    return left


def molecules_key(counts: Sparse, left: Sparse, genes: Array, share: float, rng: np.random.Generator) -> Key:
    """The log of a few hidden molecules is biased towards zero, so the target is linear in them instead.

    It is the best line for ln(1 + expression) over a coarse posterior. The hidden molecules say where on the line the
    truth lies, so the coarse model's own error enters only in the second order, and it favours no method.
    """
    shown, totals = left[:, genes].toarray(), cell_totals(left)
    hidden = counts[:, genes].toarray() - shown
    model = fit_clusters(fit_one_population(shown, rng, dropouts=False), rng)
    depth = TRUTH_DEPTH * float(np.median(cell_totals(counts)))
    to_depth = (depth / totals).astype(np.float32)[:, None]

    def of_cells(cells: slice) -> tuple[Array, Array]:
        return _line(model.of_cells(cells), hidden[cells], to_depth[cells], share)

    parts = map_on_threads(of_cells, spans(len(shown), CACHED_ENTRIES // len(genes)))
    targets, noise = map(np.vstack, zip(*parts, strict=True))
    return Key(targets, np.ones_like(targets), noise, depth)


def _line(model: CoarseModel, hidden: Array, to_depth: Array, share: float) -> tuple[Array, Array]:
    """Its value at the hidden molecules, and the noise in that. `model` is of the molecules that are shown."""
    scale = to_depth * model.means / (1 + model.dispersions * model.means)
    mean, scale = scale * (1 + model.dispersions * model.counts), scale * model.dispersions
    # For a gamma posterior the slope is E ln(1 + x) at one more unit of shape, less that at its own, over the scale.
    expected_log = _expected_log1p(mean, scale)
    slopes = (_expected_log1p(mean + scale, scale) - expected_log) / scale
    per_molecule = slopes * to_depth * (1 - share) / share
    return expected_log + per_molecule * hidden - slopes * mean, per_molecule**2 * hidden


def _expected_log1p(mean: Array, scale: Array) -> Array:
    """Of a gamma variable, by the two-point Gauss-Laguerre rule."""
    root = np.sqrt(mean / scale + 1)
    high_weight = (1 - 1 / root) / 2
    low, high = (_log_count(mean + scale + sign * scale * root) for sign in (-1, 1))
    return low + high_weight * (high - low)


def _log_count(mean: Array) -> Array:
    """E ln(1 + count) for a Poisson count, within 4%; exact in the limits of low and high means."""
    return log1p(mean * (mean + 1.13) / (mean + 1.63))


def entries_key(counts: Sparse, left: Sparse, genes: Array, stands_for: Array, share: float, model: CoarseModel) -> Key:
    """Non-zero values are taken as right. Each hidden one stands for the dropouts like it, each zero for a true zero.

    `model` is of the scored genes, each of which `stands_for` some number of genes, in any units.
    """
    values, shown = counts[:, genes].toarray(), left[:, genes].toarray() > 0
    odds, true_zero_chance, lost = _dropouts(model)
    totals = cell_totals(counts) + values.sum() / model.counts.sum() * (lost @ stands_for)
    depth = float(np.median(totals))
    targets = log1p(values * (depth / totals).astype(np.float32)[:, None])
    of_non_zeros = np.where(shown, np.float32(1 / (1 - share)), np.minimum(odds, LARGEST_DROPOUT_ODDS) / share)
    return Key(targets, np.where(values > 0, of_non_zeros, true_zero_chance), np.zeros_like(targets), depth)


def _dropouts(model: CoarseModel) -> tuple[Array, Array, Array]:
    """For each entry: how many like it were lost, the chance that it is truly zero if it reads so, what it has lost."""
    assert model.curve
    tilt, shape = model.curve.tilt(model.dispersions), 1 / model.dispersions.astype(np.float64)
    # The lost counts are negative binomial too, with the shape tilted.
    log_ratios = log1p(model.means * model.dispersions) * ((1 - tilt) / model.dispersions)
    cells, genes = np.nonzero(model.counts)
    rising = (
        special.gammaln(model.counts[cells, genes] + r[genes]) - special.gammaln(r)[genes]
        for r in (shape * tilt, shape)
    )
    log_ratios[cells, genes] += np.subtract(*rising)
    dropped = 1 - model.kept
    odds = model.dropout_odds * np.exp(np.minimum(log_ratios, 20))
    return odds, model.kept + dropped * model.zero_chance**tilt, dropped * tilt * model.means
