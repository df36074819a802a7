"""The step that scores one matrix."""

import math
from pathlib import Path

from scimc.analysis.evaluation import Evaluation
from scimc.analysis.metric import Measured, Metric, all_metrics
from scimc.analysis.score import Score
from scimc.analysis.stored import all_stored, reason_for
from scimc.arrays import Progress, no_progress


def score_matrix(view: Evaluation, folder: Path, progress: Progress = no_progress) -> list[Score]:
    """Measure every metric that applies, and leave in `folder` what figures and tables need."""
    metrics = [metric for metric in all_metrics() if metric.applies(view)]
    records = all_stored("score")
    n_tasks = len(metrics) + len(records)
    scores = []
    for done, metric in enumerate(metrics, 1):
        scores.append(measure(metric, view))
        progress(done / n_tasks)
    for done, record in enumerate(records, len(metrics) + 1):
        record.save(view, folder)
        progress(done / n_tasks)
    return scores


def measure(metric: Metric, view: Evaluation) -> Score:
    try:
        result = metric.measure(view)
        value, spread, baseline = map(_finite, result if isinstance(result, Measured) else Measured(result))
    except Exception as failure:
        return Score(analysis=metric.analysis, metric=metric.id, value=None, reason=reason_for(failure, metric.id))
    if value is None:
        spread, reason = None, "This score is undefined for these values."
    else:
        reason = None
    return Score(
        analysis=metric.analysis, metric=metric.id, value=value, spread=spread, baseline=baseline, reason=reason
    )


def _finite(number: float | None) -> float | None:
    return float(number) if number is not None and math.isfinite(number) else None
