"""`--methods auto`: every method runs on a small sample, and the best few go on to the whole data.

The sample is cut from what the verdict's trial shows, and part of that is hidden again. So the data that finally mark
the chosen methods have had no part in choosing them.
"""

from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import BaseModel

from scimc.arrays import Array
from scimc.costs import Shape
from scimc.data.study import Bulk, Study
from scimc.data.summary import Summary
from scimc.methods.core.choice import DEFAULT_SET, Schedule, choose_methods
from scimc.methods.core.estimate import total_cost, why_inapplicable
from scimc.methods.core.registry import all_methods, get_method, is_method, split_settings

if TYPE_CHECKING:
    from scimc.analysis.verdict.trial import Trial

CELLS, GENES = 800, 2000
MOST_EXPRESSED = 1400  # of those genes, so that the cells keep most of their depth; the others are drawn at random
# Of the methods that take a moment, beside their defaults.
SETTINGS = (
    *("magic@t=1", "magic@t=2", "magic@t=6", "magic@knn=15@t=2"),
    *("knn-smoothing@k=8", "knn-smoothing@k=32", "knn-smoothing@k=64"),
    *("alra@rank=10", "alra@rank=30"),
)
MOST_SECONDS = 100  # for one candidate, so that the whole screening takes minutes
FINALISTS = 3
# One more goes on if it is this near the best, since a sample this small cannot tell them apart.
MOST_FINALISTS, NEAR = 4, 1.05


class Screened(BaseModel):
    error: float | None = None  # estimated log RMSE on the sample
    reason: str | None = None  # why there is none


class Shortlist(BaseModel):
    methods: dict[str, dict[str, Any]]


@cache
def _entries() -> dict[str, dict[str, Any]]:
    return choose_methods([*(method.id for method in all_methods() if not method.is_baseline), *SETTINGS])


def parameters_of(candidate: str) -> dict[str, Any]:
    return _entries()[get_method(candidate).id]


def screened_label(candidate: str, shape: Shape) -> str:
    """`shape` is that of the whole data."""
    return get_method(candidate).ranked_label(sample_shape(shape), {}) if is_method(candidate) else candidate


def candidates(summary: Summary, samples: list[int]) -> list[str]:
    """Those that could run on the whole data."""
    return [
        name for name in _entries() if not why_inapplicable(get_method(name), summary.shape, summary.inputs, samples)
    ]


@cache
def why_not_screened(candidate: str) -> str | None:
    """Whatever the data, so that a screening always has the same entrants."""
    full_sample = Shape(CELLS, GENES, CELLS * GENES // 2)
    if total_cost(get_method(candidate), full_sample, parameters_of(candidate)).seconds > MOST_SECONDS:
        return "It is too slow to screen. To compare it, name it among the methods."
    return None


@cache
def likely_shortlist() -> dict[str, dict[str, Any]]:
    """For estimates, until the real one is known."""
    return choose_methods(DEFAULT_SET[: 1 + FINALISTS])  # the first is the raw counts


def sample_shape(shape: Shape) -> Shape:
    cells, genes = min(shape.cells, CELLS), min(shape.genes, GENES)
    return Shape(cells, genes, min(shape.nonzeros * cells // shape.cells, cells * genes // 2))


def screening_trial(trial: "Trial", n_genes: int, n_groups: int, seed: int) -> "Trial":
    """The same for every candidate. `n_genes` are the study's, which the trial's copies of genes follow."""
    from scimc.analysis.verdict.trial import design_trial

    shown, rng = trial.study, np.random.default_rng([seed, 2])
    cells = np.sort(rng.permutation(len(shown.cells))[:CELLS])
    totals = shown.counts[cells][:, :n_genes].sum(axis=0)
    by_total = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
    genes = np.sort([*by_total[:MOST_EXPRESSED], *rng.permutation(by_total[MOST_EXPRESSED:])[: GENES - MOST_EXPRESSED]])
    return design_trial(_part_of(shown, cells, genes), n_groups, int(rng.integers(2**31)))


def _part_of(study: Study, cells: Array, genes: Array) -> Study:
    return replace(
        study,
        counts=study.counts[cells][:, genes],
        obs=study.obs.iloc[cells],
        var=study.var.iloc[genes],
        bulk=study.bulk and Bulk(study.bulk.samples, study.bulk.values[:, genes]),
        network=None if study.network is None else study.network[genes][:, genes],
        methylation=None if study.methylation is None else study.methylation[cells],
    )


def ranked(screened: dict[str, Screened]) -> dict[str, float]:
    errors = {name: outcome.error for name, outcome in screened.items() if outcome.error is not None}
    return dict(sorted(errors.items(), key=lambda entry: (entry[1], entry[0])))


def shortlist(screened: dict[str, Screened], schedule: Schedule = "default") -> Shortlist:
    """Each method enters with its best setting only. All were screened with the default schedule, which is quick."""
    errors, best_of = ranked(screened), dict[str, str]()
    for name in errors:
        best_of.setdefault(split_settings(name)[0], name)
    leaders = list(best_of.values())[:MOST_FINALISTS]
    chosen = [
        name for place, name in enumerate(leaders) if place < FINALISTS or errors[name] < NEAR * errors[leaders[0]]
    ]
    return Shortlist(methods=choose_methods(chosen, schedule=schedule))
