"""Whether a result's clusters follow the batches more than the biology."""

import numpy as np

from scimc.analysis.clusters import clusterings
from scimc.analysis.evaluation import Evaluation
from scimc.analysis.verdict.models import BatchFit
from scimc.data.roles import BATCH, CONDITION, LABELS
from scimc.errors import NotApplicable
from scimc.numerics.clustering.agreement import adjusted_rand, contingency


def batch_fit(view: Evaluation) -> BatchFit | None:
    """Of the k-means clusters that the hidden data judge too."""
    study = view.study
    if BATCH.name not in study.columns:
        return None
    try:
        runs = clusterings(view)
    except NotApplicable:
        return None

    def fit(role: str) -> float:
        texts = study.texts(study.columns[role])
        return float(np.mean([adjusted_rand(contingency(texts[texts != ""], run[texts != ""])) for run in runs]))

    biology = next((role.name for role in (LABELS, CONDITION) if role.name in study.columns), None)
    return BatchFit(batch=fit(BATCH.name), biology=fit(biology) if biology else None)
