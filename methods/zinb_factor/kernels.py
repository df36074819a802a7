"""zinb-factor's inner loops, for a CPU. Each does what the function of the same name in `noise` or `packed` does.

They make no arrays, which would take longer to compile than all the rest.
"""

import numpy as np

from scimc.arrays import Array
from scimc.numerics.networks.likelihood_kernels import kept_chance, plain_gradients
from scimc.numerics.vector_maths import ONE, ZERO, exp, f32, kernel, log, sigmoid

LOG_MEAN_RANGE = LOWEST, HIGHEST = f32(-20), f32(25)
LANES = 4
u64 = np.uint64  # an unsigned index spares the test for counting from the end


@kernel
def working_response(
    counts: Array,
    own_parts: Array,
    offsets: Array,
    row_dispersions: Array,
    column_dispersions: Array,
    curve: tuple[f32, f32] | None,
    boosts: Array,
    weights: Array,
) -> None:
    """Overwrites `own_parts` with the response. An entry's dispersion is its row's times its column's."""
    for row in range(len(counts)):
        of_row = row_dispersions[row]
        for column in range(len(offsets)):
            count, own_part = counts[row, column], own_parts[row, column]
            dispersion = of_row * column_dispersions[column]
            log_mean = min(max(own_part + offsets[column], LOWEST), HIGHEST)
            mean = exp(log_mean)
            share = ONE / (ONE + mean * dispersion)
            score, weight = (count - mean) * share, mean * share
            if curve is not None:
                intercept, slope = curve
                logit = intercept + slope * log_mean
                kept, survival = kept_chance(count, logit, -log(share) / dispersion), sigmoid(-logit)
                score = score * kept + slope * (survival - kept)
                weight = weight * kept + slope * slope * survival * (ONE - survival)
            is_seen = ONE if count >= ZERO else ZERO
            own_parts[row, column] = is_seen * (score + boosts[column] * weight * own_part)
            weights[row, column] = is_seen * weight


@kernel
def dispersion_evidence(
    counts: Array, own_parts: Array, offsets: Array, dispersions: Array, curve: tuple[f32, f32] | None, sums: Array
) -> None:
    for row in range(len(counts)):
        theta, total, squares = ONE / dispersions[row], ZERO, ZERO
        for column in range(len(offsets)):
            count = counts[row, column]
            log_mean = min(max(own_parts[row, column] + offsets[column], LOWEST), HIGHEST)
            _, by_theta, zero_loss = plain_gradients(max(count, ZERO), log_mean, theta)
            slope = by_theta * theta if count >= ZERO else ZERO
            if curve is not None:
                slope *= kept_chance(count, curve[0] + curve[1] * log_mean, zero_loss)
            total += slope
            squares += slope * slope
        sums[0, row], sums[1, row] = total, squares


@kernel
def solved(matrices: Array, vectors: Array, places: Array, work: Array, column: Array, scaled: Array) -> None:
    """Sweeps `LANES` matrices at a time, each bordered by its vector, which leaves minus the inverse and the solution.

    `work` holds their diagonals, each continued around the edge, with the lanes side by side: so a sweep is a few long
    loops. `places` says where in it each entry of a bordered matrix lies.
    """
    size, length, last = vectors.shape[1], u64(len(column)), len(matrices) - 1
    for first in range(0, len(matrices), LANES):
        entry = 0
        for row in range(size):
            for other in range(row, size):
                for lane in range(LANES):
                    work[places[row, other] + u64(lane)] = matrices[u64(min(first + lane, last)), u64(entry)]
                entry += 1
            for lane in range(LANES):
                work[places[row, size] + u64(lane)] = vectors[u64(min(first + lane, last)), row]
        for pivot in range(size):
            for lane in range(LANES):
                scale = 1 / work[places[pivot, pivot] + u64(lane)]
                # With -1 here and zeros in its place, the one update below also gives the pivot's own column.
                work[places[pivot, pivot] + u64(lane)] = -1
                for row in range(size + 1):
                    source, target = places[pivot, row] + u64(lane), u64(row * LANES + lane)
                    value, work[source] = work[source], 0
                    column[target], scaled[target], scaled[length + target] = value, value * scale, value * scale
            for diagonal in range(len(places) // 2 + 1):
                start, shift = u64(diagonal) * length, u64(diagonal * LANES)
                for place in range(length):
                    work[start + place] -= column[place] * scaled[shift + place]
        for lane in range(min(LANES, len(matrices) - first)):
            entry = 0
            for row in range(size):
                for other in range(row, size):
                    matrices[first + lane, u64(entry)] = -work[places[row, other] + u64(lane)]
                    entry += 1
                vectors[first + lane, row] = work[places[row, size] + u64(lane)]
