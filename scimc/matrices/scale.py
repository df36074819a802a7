"""Whether values are counts, other linear values or logarithms, and to which base."""

import math

import numpy as np

from scimc.arrays import Array, Sparse
from scimc.matrices.options import Scale
from scimc.matrices.table import are_counts
from scimc.matrices.units import cell_totals

BASES = (math.e, 2.0, 10.0)
MAX_LOG = 25  # 2**25 is past any count, and past a million
MAX_NATURAL_LOG = 14.5
SAMPLE_CELLS = 200


def sample_of_cells(by_cell: Sparse) -> Sparse:
    return by_cell[:: by_cell.shape[0] // SAMPLE_CELLS + 1].astype(np.float64)


def linear(values: Array, base: float | None) -> Array:
    return values if base is None else np.expm1(values * math.log(base))


def base_name(base: float) -> str:
    return "natural log" if base == math.e else f"log{base:g}"


def judge_scale(by_cell: Sparse, stated: Scale | None) -> tuple[Scale, float | None, list[str]]:
    """The scale, the base of the logarithm if there is one, and notes on them."""
    is_whole, highest = are_counts(by_cell.data), float(by_cell.data.max(initial=0))
    if stated in ("counts", "non-integer"):
        return stated, None, [] if is_whole else ["The values are not all whole numbers. They are used as they are."]
    if stated is None and is_whole:
        return "counts", None, []
    is_evident, base = evident_base(sample_of_cells(by_cell)) if highest <= MAX_LOG else (stated is None, None)
    if is_evident and base is None and stated is None:
        return "non-integer", None, ["The values are not all whole numbers. They are taken as linear, and not rounded."]
    if base is None:
        base = math.e if highest <= MAX_NATURAL_LOG else 2.0
        note = f"The values reach {highest:.3g} and were assumed to be logged, as {base_name(base)} of 1 + x. " + (
            "" if stated else "Set the scale to non-integer if they are linear. "
        )
    else:
        note = f"The values are already logged, as {base_name(base)} of 1 + x. "
    return "log", base, [note + "The log is undone for the methods, and downloads are logged again."]


def evident_base(sample: Sparse) -> tuple[bool, float | None]:
    """Whether the values show their scale, and its base. Undoing the right log brings back a trace of the counts."""
    undone = {base: sample.copy() for base in (None, *BASES)}
    for base, by_cell in undone.items():
        by_cell.data = linear(by_cell.data, base)
    # Counts are whole, and so are RSEM's expected counts for every gene whose reads are unambiguous.
    are_whole = {base: _are_whole(by_cell.data) for base, by_cell in undone.items()}
    best = max(are_whole, key=lambda base: are_whole[base].sum() * (1.02 if base is None else 1))
    if are_whole[best].sum() > max(0.3 * len(are_whole[best]), 10):
        return True, best

    # Values that were rounded to 0.01, 0.02 and so on have steps that say nothing about counts.
    is_rounded = np.isclose(sample.data.min(), [0.1, 0.01, 0.001, 0.0001]).any()
    for misfit, tolerance in [(_distance_from_steps, 0.03), (_spread_of_totals, 0.001)][int(is_rounded) :]:
        misfits = {base: misfit(by_cell) for base, by_cell in undone.items()}
        best, runner_up = sorted(misfits, key=misfits.__getitem__)[:2]
        if misfits[best] < tolerance and misfits[runner_up] > 3 * misfits[best] + tolerance / 5:
            return True, best
    has_long_tail = sample.data.max() > max(MAX_NATURAL_LOG, 8 * np.median(sample.data))  # a log would shorten it
    return bool(has_long_tail), None


def _are_whole(values: Array) -> Array:
    """For each small value. Rounding the logs blurs larger ones."""
    small = values[values < 20]
    return np.abs(small - np.maximum(np.rint(small), 1)) < 0.01


def _spread_of_totals(by_cell: Sparse) -> float:
    """Normalised cells have the same total."""
    totals = cell_totals(by_cell)
    return float(totals.std() / totals.mean()) if len(totals) > 2 and totals.any() else math.inf


def _distance_from_steps(by_cell: Sparse) -> float:
    """However a cell was scaled, its second smallest value is usually twice its smallest."""
    lowest = (np.unique(values)[:2] for values in np.split(by_cell.data, by_cell.indptr[1:-1]))
    distances = [abs(pair[1] / pair[0] - 2) for pair in lowest if len(pair) == 2 and pair[0] > 0]
    return float(np.median(distances)) if len(distances) > 4 else math.inf
