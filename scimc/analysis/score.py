"""One metric's result for one matrix."""

from pydantic import BaseModel, ConfigDict

from scimc.analysis.metric import Analysis


class Score(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    analysis: Analysis
    metric: str
    value: float | None
    spread: float | None = None  # standard deviation over seeds or subsamples
    baseline: float | None = None  # what the trivial answer scores
    reason: str | None = None  # why there is no value
