"""The scores of one analysis, without those of the others."""

from scimc.analysis.metric import all_metrics
from scimc.analysis.scoring import measure


def scores_of(view, analysis, without=None):
    """By metric id, less the ids that end in `without`."""
    metrics = [metric for metric in all_metrics() if metric.analysis == analysis and metric.applies(view)]
    return {metric.id: measure(metric, view) for metric in metrics if not (without and metric.id.endswith(without))}
