"""The step that scores one matrix."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from scimc.analysis.evaluation import Evaluation
from scimc.analysis.metric import Measured, Metric, all_metrics
from scimc.analysis.score import Score
from scimc.analysis.stored import Kept, all_stored, keep, reason_for
from scimc.arrays import Array, Progress, no_progress, within
from scimc.data.roles import COLUMN_ROLES
from scimc.data.study import Study

GIVEN_AWAY = "A method that was told the design is not scored here, since the design gives the {} away."
DETERMINED = 0.95  # of the cells; a few mislabelled ones change nothing


class Scored(NamedTuple):
    scores: list[Score]
    kept: Kept


def score_matrix(view: Evaluation, progress: Progress = no_progress, given_away: Collection[str] = ()) -> Scored:
    """Measure every metric that applies, and keep what figures and tables need."""
    metrics, records = [metric for metric in all_metrics() if metric.applies(view)], all_stored("score")
    n_tasks, scores = len(metrics) + len(records), []
    for done, metric in enumerate(metrics, 1):
        if metric.against in given_away:
            scores.append(
                Score(
                    analysis=metric.analysis.id, metric=metric.id, value=None, reason=GIVEN_AWAY.format(metric.against)
                )
            )
        else:
            scores.append(measure(metric, view))
        progress(done / n_tasks)
    return Scored(scores, keep(records, view, within(progress, len(metrics) / n_tasks, 1)))


def roles_given_away(study: Study, told: Sequence[str]) -> set[str]:
    """The labels, times or branches, if whoever knows these design columns could tell them."""
    if not told:
        return set()
    design = study.obs.groupby([study.texts(study.columns[role]) for role in told]).ngroup().to_numpy()
    outcomes = {role.name for role in COLUMN_ROLES if not role.is_design}
    known = {role: study.texts(title) for role, title in study.columns.items() if role in outcomes}
    return {role for role, texts in known.items() if _is_determined(texts[texts != ""], design[texts != ""])}


def _is_determined(texts: Array, design: Array) -> bool:
    """Beyond what always guessing the commonest value gets right."""
    _, classes, sizes = np.unique(texts, return_inverse=True, return_counts=True)
    guessed = sizes.max(initial=0) / max(len(texts), 1)
    pairs = pd.DataFrame({"design": design, "class": classes}).value_counts()  # times may be too many for a table
    told = pairs.groupby("design").max().sum() / max(len(texts), 1)
    return bool(len(sizes) > 1 and told - guessed >= DETERMINED * (1 - guessed))


def measure(metric: Metric, view: Evaluation) -> Score:
    try:
        result = metric.measure(view)
        *figures, resamples = result if isinstance(result, Measured) else Measured(result)
        value, spread, baseline = map(_finite, figures)
        resamples = tuple(map(float, resamples)) if np.isfinite(resamples).all() else ()
    except Exception as failure:
        return Score(analysis=metric.analysis.id, metric=metric.id, value=None, reason=reason_for(failure, metric.id))
    if value is None:
        spread, reason = None, "This score is undefined for these values."
    else:
        reason = None
    return Score(
        analysis=metric.analysis.id,
        metric=metric.id,
        value=value,
        spread=spread,
        baseline=baseline,
        resamples=resamples,
        reason=reason,
    )


def _finite(number: float | None) -> float | None:
    return float(number) if number is not None and math.isfinite(number) else None
