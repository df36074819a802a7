"""One metric's result for one matrix."""

from typing import Literal, TypeAlias

from pydantic import BaseModel, ConfigDict

from scimc.analysis.metric import Analysis

Standing: TypeAlias = Literal["better", "worse", "same"]
NEGLIGIBLE_SHARE = 0.01  # of raw's score
NEGLIGIBLE_DIFFERENCE = 5e-4


class Score(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    analysis: Analysis
    metric: str
    value: float | None
    spread: float | None = None  # standard deviation over seeds or subsamples
    baseline: float | None = None  # what the trivial answer scores
    reason: str | None = None  # why there is no value


def standing(better: str | None, score: Score, raw: Score | None) -> Standing:
    """Against the raw matrix's score, given which way is `better`. A difference within either spread is none."""
    if better is None or raw is None or raw.value is None or score.value is None:
        return "same"
    gain = {
        "higher": score.value - raw.value,
        "lower": raw.value - score.value,
        "nearer zero": abs(raw.value) - abs(score.value),
    }[better]
    if abs(gain) <= max(NEGLIGIBLE_SHARE * abs(raw.value), NEGLIGIBLE_DIFFERENCE, score.spread or 0, raw.spread or 0):
        return "same"
    return "better" if gain > 0 else "worse"
