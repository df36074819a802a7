"""k-means by Hartigan's rule, as in R: a point moves whenever that lowers the total, so no cluster ever empties."""

from typing import NamedTuple

import numpy as np

from scimc.arrays import Array
from scimc.numerics.vector_maths import kernel, subroutine

MOST_QUICK_PASSES = 50
FAR = 1e300  # fast maths has no infinity


class Partition(NamedTuple):
    clusters: Array
    centres: Array
    inertia: float


def kmeans(points: Array, k: int, rng: np.random.Generator, *, starts: int = 10) -> Partition:
    """The best of several starts, each seeded by k-means++."""
    points = np.ascontiguousarray(points, np.float64)
    k = min(k, len(points))
    runs = (kmeans_from(points, points[_spread_seeds(points, rng.random(k))]) for _ in range(starts))
    return min(runs, key=lambda run: run.inertia)


def kmeans_from(points: Array, centres: Array, max_passes: int = 100, *, quick_transfers: bool = False) -> Partition:
    """With `quick_transfers`, points settle between their two best clusters after each pass, which gives R's result."""
    points, centres = np.ascontiguousarray(points, np.float64), np.array(centres, np.float64)
    runners_up = None
    if quick_transfers:
        from scipy.spatial import KDTree

        runners_up = KDTree(centres).query(points, [2])[1][:, 0]
    clusters, sizes, sums = np.zeros(len(points), np.int64), np.zeros(len(centres)), np.zeros_like(centres)
    return Partition(clusters, centres, _hartigan(points, centres, max_passes, runners_up, clusters, sizes, sums))


def _spread_seeds(points: Array, uniforms: Array) -> list[int]:
    seeds: list[int] = []
    nearest = np.full(len(points), FAR)
    for uniform in uniforms:
        cumulative = np.cumsum(nearest if seeds else np.ones(len(points)))
        seeds.append(min(int(cumulative.searchsorted(uniform * cumulative[-1])), len(points) - 1))
        _approach(points, seeds[-1], nearest)
    return seeds


# The kernels make no arrays, which would double the time to compile them.
@subroutine
def _squared_distance(points: Array, i: int, others: Array, j: int) -> float:
    total = 0.0
    for d in range(points.shape[1]):
        total += (points[i, d] - others[j, d]) ** 2
    return total


@kernel
def _approach(points: Array, seed: int, nearest: Array) -> None:
    for i in range(len(points)):
        nearest[i] = min(nearest[i], _squared_distance(points, i, points, seed))


@kernel
def _hartigan(
    points: Array, centres: Array, max_passes: int, runners_up: Array | None, clusters: Array, sizes: Array, sums: Array
) -> float:
    """Moves the centres, fills the last three, which are given as zeros, and returns the inertia."""
    n_points, k = len(points), len(centres)
    for i in range(n_points):
        least = _squared_distance(points, i, centres, 0)
        for c in range(1, k):
            distance = _squared_distance(points, i, centres, c)
            if distance < least:
                least, clusters[i] = distance, c
        sizes[clusters[i]] += 1
        for d in range(points.shape[1]):
            sums[clusters[i], d] += points[i, d]
    for c in range(k):
        for d in range(points.shape[1]):
            if sizes[c]:
                centres[c, d] = sums[c, d] / sizes[c]

    for _ in range(max_passes):
        if not _transfer(points, centres, sizes, clusters, runners_up, False):
            break
        if runners_up is not None:
            for _ in range(MOST_QUICK_PASSES):
                if not _transfer(points, centres, sizes, clusters, runners_up, True):
                    break

    inertia = 0.0
    for i in range(n_points):
        inertia += _squared_distance(points, i, centres, clusters[i])
    return inertia


@subroutine
def _transfer(
    points: Array, centres: Array, sizes: Array, clusters: Array, runners_up: Array | None, is_quick: bool
) -> bool:
    """One pass; a quick one tries only each point's runner-up. Says whether any point moved."""
    moved = False
    for i in range(len(points)):
        home = best = clusters[i]
        if sizes[home] == 1:
            continue
        least = staying = _squared_distance(points, i, centres, home) * sizes[home] / (sizes[home] - 1)
        first, stop = 0, len(centres)
        if runners_up is not None:
            least = FAR
            if is_quick:
                first, stop = runners_up[i], runners_up[i] + 1
        for c in range(first, stop):
            if c != home:
                cost = _squared_distance(points, i, centres, c) * sizes[c] / (sizes[c] + 1)
                if cost < least:
                    least, best = cost, c
        if runners_up is not None:
            runners_up[i] = home if least < staying else best
        if least < staying:
            moved, clusters[i] = True, best
            sizes[home] -= 1
            sizes[best] += 1
            for d in range(points.shape[1]):
                centres[home, d] += (centres[home, d] - points[i, d]) / sizes[home]
                centres[best, d] += (points[i, d] - centres[best, d]) / sizes[best]
    return moved
