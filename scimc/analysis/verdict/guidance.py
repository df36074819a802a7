"""The verdict as it bears on one method's result, to travel with that result."""

from collections.abc import Mapping

from scimc.analysis.verdict.advice import FAILED
from scimc.analysis.verdict.harms import offences
from scimc.analysis.verdict.models import PURPOSES, Purpose, RankedMethod, Record, Verdict
from scimc.analysis.verdict.phrases import joined
from scimc.data.study import RAW

UNTESTED = "It was not tested on hidden data, so it is advised for nothing. Do not test genes on it."
ESTIMATES = "Imputed values are estimates, not measurements: confirm any finding in the raw counts."


class Guidance(Record):
    sentence: str
    advised_for: list[Purpose] = []  # noqa: RUF012
    warnings: list[str] = []  # noqa: RUF012


def guidance_on(verdict: Verdict, method: str) -> Guidance:
    advised = [item.purpose for item in verdict.advice if item.method == method]
    uses, others = (
        [PURPOSES[item.purpose] for item in verdict.advice if (item.method == method) is wanted]
        for wanted in (True, False)
    )
    if method == RAW:
        return Guidance(sentence=f"Recommended for {joined(uses)}." if uses else "", advised_for=advised)
    if method in verdict.passed_over:
        sentence = f"Not recommended: it {FAILED}."
    elif not advised:
        sentence = "Not recommended for any purpose."
    else:
        sentence = f"Recommended for {joined(uses)}" + (f", but not for {joined(others, 'or')}." if others else ".")
    harm = ruled_out_for(verdict.scores[verdict.ranking.index(method)])
    warnings = [f"Do not use it for {harm}."] if harm else []
    return Guidance(sentence=sentence, advised_for=advised, warnings=[*warnings, *[ESTIMATES] * bool(advised)])


def in_a_paper(verdict: Verdict, labels: Mapping[str, str]) -> str:
    """The recommendation for a methods paragraph, with its purposes and the harms that limit it."""
    sentences = [f"{labels[method]} would have been recommended, but {FAILED}." for method in verdict.passed_over]
    if not verdict.impute:
        return " ".join([*sentences, "Imputation was not recommended."])
    for entry in verdict.scores:
        uses = [PURPOSES[item.purpose] for item in verdict.advice if item.method == entry.method]
        if uses and entry.method == RAW:
            sentences.append(f"The unimputed counts were recommended for {joined(uses)}.")
        elif uses:
            only = " only" if len(uses) < len(verdict.advice) else ""
            sentences.append(f"{labels[entry.method]} was recommended for {joined(uses)}{only}.")
            if harm := ruled_out_for(entry):
                sentences.append(f"It was ruled out for {harm}.")
    return " ".join(sentences)


def ruled_out_for(entry: RankedMethod) -> str | None:
    """What rules out even viewing rules out everything."""
    if not (harmed := [purpose for purpose in Purpose if offences(entry, [purpose])]):
        return None
    uses = "any purpose" if Purpose.VIEWING in harmed else joined([PURPOSES[use] for use in harmed], "or")
    return f"{uses}: on these data it {joined(offences(entry, harmed))}"
