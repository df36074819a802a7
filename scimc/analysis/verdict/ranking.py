"""Scores, intervals and ties. Every method was marked on the same cells, so methods are compared cell by cell."""

import numpy as np

from scimc.analysis.verdict.harms import harms_of
from scimc.analysis.verdict.models import Assessment, RankedMethod
from scimc.arrays import Array
from scimc.matrices.study import RAW

Z_95 = 1.96
# With thousands of cells any difference is significant, though another seed would reverse it.
NEGLIGIBLE = 0.01


def rank(assessments: dict[str, Assessment]) -> list[RankedMethod]:
    """Best first. Raw counts lead any tie, and a result that makes all cells alike never comes before them."""
    errors = {method: np.array(assessment.cell_errors) for method, assessment in assessments.items()}
    by_error = sorted(errors, key=lambda method: (errors[method].mean(), method))
    held_back = [method for method in by_error[: by_error.index(RAW)] if assessments[method].flat]

    ties: list[list[str]] = []
    for method in by_error:
        if method in held_back:
            continue
        if ties and not _clearly_worse(errors[method], errors[ties[-1][0]]):
            ties[-1].append(method)
        else:
            ties.append([method])
    if held_back:
        ties.insert(next(place for place, tie in enumerate(ties) if RAW in tie) + 1, held_back)

    ranked: list[RankedMethod] = []
    for tie in ties:
        place = len(ranked) + 1
        for method in sorted(tie, key=lambda method: method != RAW):
            rival = next((errors[other] for other in by_error if other != method), np.zeros_like(errors[method]))
            mean, margin = errors[method].mean(), _margin(errors[method], rival)
            score, low, high = np.sqrt(np.maximum([mean, mean - margin, mean + margin], 0))
            entry = RankedMethod(
                method=method,
                rank=place,
                score=score,
                low=low,
                high=high,
                worse_than_raw=RAW not in tie and _clearly_worse(errors[method], errors[RAW]),
                harms=harms_of(assessments[method], assessments[RAW]),
            )
            ranked.append(entry)
    return ranked


def _clearly_worse(errors: Array, others: Array) -> bool:
    return bool((errors - others).mean() > _margin(errors, others))


def _margin(errors: Array, others: Array) -> float:
    """Half the width of the 95% interval of the difference in mean squared error, or a negligible difference."""
    by_chance = Z_95 * (errors - others).std(ddof=1) / np.sqrt(len(errors))
    return max(by_chance, ((1 + NEGLIGIBLE) ** 2 - 1) * abs(others.mean()), 1e-9)
