"""For each purpose, the method to use and why. docs/advice.md has the rules."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import takewhile
from statistics import fmean

from scimc.analysis.verdict.harms import offences
from scimc.analysis.verdict.models import PURPOSES, Advice, CorrelationMarks, Diagnosis, FitMarks, Purpose, RankedMethod
from scimc.analysis.verdict.phrases import joined

PSEUDOBULK = "Your conditions are compared on the raw counts, by pseudobulk: see “Conditions”."
NOISE_ALLOWED_FOR = "See “Genes” for correlations that allow for noise."
FAILED = "gave no result on the whole data"
# Values nearer the truth need not serve these purposes better, so each has a test of its own.
BETTER = {
    Purpose.CLUSTERING: "better clusters",
    Purpose.TRAJECTORIES: "better order of cells",
    Purpose.CORRELATIONS: "truer correlations",
}


def gain(entry: RankedMethod, raw: RankedMethod) -> float:
    return 1 - entry.score / raw.score if raw.score else 0


@dataclass(frozen=True)
class Adviser:
    diagnosis: Diagnosis
    raw: RankedMethod
    closer: list[RankedMethod]  # to the hidden data than the raw counts, the best first
    better: list[RankedMethod]  # those of them that cut the error by enough
    labels: dict[str, str]
    why_not: str  # why none does
    has_conditions: bool
    failed: Collection[str]  # on the whole data, after their test

    def advice(self) -> list[Advice]:
        return [self._on(purpose) for purpose in Purpose]

    def passed_over(self, purpose: Purpose) -> list[str]:
        """The methods that would come before the advised one, had they not failed."""
        return list(takewhile(self.failed.__contains__, (entry.method for entry in self._fit_for(purpose))))

    def _on(self, purpose: Purpose) -> Advice:
        helpful, passed_over = self._helpful(purpose), [self.labels[name] for name in self.passed_over(purpose)]
        chosen = next((entry for entry in self._fit_for(purpose) if entry.method not in self.failed), self.raw)
        if chosen is not self.raw:
            sentence = f"Use {self.labels[chosen.method]}: {self._merit(purpose, chosen)}."
            if passed_over:
                sentence += f" {joined(passed_over)} came before it, but {FAILED}."
        elif passed_over:
            sentence = f"Use the raw counts: {joined(passed_over)} would help, but {FAILED}."
        elif helpful:
            harm = joined(offences(helpful[0], [purpose]))
            sentence = f"Use the raw counts: {self.labels[helpful[0].method]} would help, but it {harm}."
            sentence += " Others do harm too." * (len(helpful) > 1)
        else:
            sentence = f"Use the raw counts: {self._why_none_helps(purpose)}."
        if purpose is Purpose.TESTING and self.has_conditions:
            sentence += f" {PSEUDOBULK}"
        if purpose is Purpose.CORRELATIONS and chosen is self.raw and self.diagnosis.has_structure:
            sentence += f" {NOISE_ALLOWED_FOR}"
        return Advice(purpose=purpose, label=PURPOSES[purpose].capitalize(), method=chosen.method, sentence=sentence)

    def _fit_for(self, purpose: Purpose) -> list[RankedMethod]:
        return [entry for entry in self._helpful(purpose) if not offences(entry, [purpose])]

    def _helpful(self, purpose: Purpose) -> list[RankedMethod]:
        if purpose not in BETTER:
            return self.better
        return [entry for entry in self.closer if (marks := entry.marks_for(purpose)) and marks.better_than_raw]

    def _merit(self, purpose: Purpose, entry: RankedMethod) -> str:
        def explained(what: str, ours: FitMarks, raws: FitMarks) -> str:
            own, raw = (fmean(marks.explained.values()) for marks in (ours, raws))
            return f"its {what} {own:.1%} of the hidden data, against {raw:.1%} for the raw counts"

        match entry.marks_for(purpose), self.raw.marks_for(purpose):
            case FitMarks() as ours, FitMarks() as raws:
                return explained("clusters explain" if purpose is Purpose.CLUSTERING else "order explains", ours, raws)
            case CorrelationMarks(error=own), CorrelationMarks(error=raw):
                return f"its correlations are {1 - own / raw:.0%} closer to the hidden data's"
        return f"it cuts the error by {gain(entry, self.raw):.0%} and passed the harm checks for this use"

    def _why_none_helps(self, purpose: Purpose) -> str:
        if purpose not in BETTER or not self.closer:
            return self.why_not
        if purpose is Purpose.TRAJECTORIES and self.diagnosis.is_continuum is False:
            return "the cells form separate groups, not a continuum"
        if not self.raw.marks_for(purpose):
            return "this was not tested on these data"
        return (
            f"no method that cuts the error gives {'a ' * (purpose is Purpose.TRAJECTORIES)}clearly {BETTER[purpose]}"
        )
