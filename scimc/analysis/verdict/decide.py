"""From the methods' marks to an answer in plain words."""

import math
from collections.abc import Sequence
from pathlib import Path

from scimc.analysis.verdict.harms import OFFENCES
from scimc.analysis.verdict.models import (
    DIAGNOSIS_FILE,
    Advice,
    Assessment,
    Diagnosis,
    Protocol,
    Purpose,
    RankedMethod,
    Verdict,
)
from scimc.analysis.verdict.ranking import rank
from scimc.errors import NotApplicable
from scimc.matrices.study import RAW

# A smaller cut in error does not repay working with estimates. Where no counts are missing, imputation has to halve the
# squared error, as sequencing twice as deep would.
WORTHWHILE_GAIN = {Protocol.ENTRIES: 0.1, Protocol.MOLECULES: 1 - 0.5**0.5}
PURPOSES = {
    Purpose.VIEWING: "viewing expression",
    Purpose.CLUSTERING: "clustering",
    Purpose.TESTING: "testing genes",
    Purpose.TRAJECTORIES: "trajectories",
}


def decide(
    trial_folder: Path, assessments: dict[str, Assessment], labels: dict[str, str], unranked: dict[str, str]
) -> Verdict:
    """`labels` gives each method's display name; it is all that is known of a method beside its marks."""
    if RAW not in assessments:
        raise NotApplicable("There is no verdict, because the raw counts could not be scored.")
    diagnosis = Diagnosis.model_validate_json((trial_folder / DIAGNOSIS_FILE).read_bytes())
    scores = rank(assessments)
    raw = next(entry for entry in scores if entry.method == RAW)
    least_gain = WORTHWHILE_GAIN[diagnosis.protocol] if diagnosis.has_structure else math.inf
    better = [entry for entry in scores if entry.rank < raw.rank and _gain(entry, raw) >= least_gain]
    why_not = _why_none_is_better(scores, raw, diagnosis)

    advice = [_advise(purpose, better, raw, labels, why_not) for purpose in Purpose]
    advised = {item.method for item in advice}
    chosen = next(entry for entry in scores if entry.method in advised)
    flat = [labels[method] for method, assessment in assessments.items() if assessment.flat and method != RAW]
    return Verdict(
        headline=_headline(chosen, advice, labels, "every method that helps also does harm" if better else why_not),
        impute=chosen is not raw,
        recommended=chosen.method,
        ranking=[entry.method for entry in scores],
        scores=scores,
        advice=advice,
        reasons=_reasons(scores, raw, chosen, labels, flat),
        warnings=_warnings(scores, chosen, diagnosis, labels),
        unranked=unranked,
        diagnosis=diagnosis,
    )


def _gain(entry: RankedMethod, raw: RankedMethod) -> float:
    return 1 - entry.score / raw.score if raw.score else 0


def _why_none_is_better(scores: list[RankedMethod], raw: RankedMethod, diagnosis: Diagnosis) -> str:
    if not diagnosis.has_structure:
        return "no real differences between these cells stand out from noise, so imputation could only invent some"
    if len(scores) == 1:
        return "no method could be ranked against the raw counts"
    if raw.rank == 1:
        return "no method comes clearly closer to the hidden data than the raw counts do"
    return f"the best method cuts the error by only {_gain(scores[0], raw):.0%}, too little to give up measured values"


def _offences(entry: RankedMethod, purposes: Sequence[Purpose]) -> list[str]:
    return [OFFENCES[harm.id] for harm in entry.harms if harm.harmful and set(purposes) & set(harm.purposes)]


def _listed(items: Sequence[str], conjunction: str = "and") -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} {conjunction} {items[-1]}"


def _advise(
    purpose: Purpose, better: list[RankedMethod], raw: RankedMethod, labels: dict[str, str], why_not: str
) -> Advice:
    chosen = next((entry for entry in better if not _offences(entry, [purpose])), raw)
    if chosen is not raw:
        sentence = (
            f"Use {labels[chosen.method]}: it cuts the error by {_gain(chosen, raw):.0%} "
            "and passed the harm checks for this purpose."
        )
    elif better:
        sentence = (
            "Use the raw counts: every method that cuts the error enough does harm here. "
            f"The best, {labels[better[0].method]}, {_listed(_offences(better[0], [purpose]))}."
        )
    else:
        sentence = f"Use the raw counts: {why_not}."
    return Advice(purpose=purpose, label=PURPOSES[purpose].capitalize(), method=chosen.method, sentence=sentence)


def _headline(chosen: RankedMethod, advice: list[Advice], labels: dict[str, str], why_not: str) -> str:
    if chosen.method == RAW:
        return f"Do not impute: {why_not}."
    uses = [PURPOSES[item.purpose] for item in advice if item.method == chosen.method]
    others = [PURPOSES[item.purpose] for item in advice if item.method != chosen.method]
    limit = f", but not for {_listed(others, 'or')}" if others else ""
    return f"Impute with {labels[chosen.method]} for {_listed(uses)}{limit}."


def _reasons(
    scores: list[RankedMethod], raw: RankedMethod, chosen: RankedMethod, labels: dict[str, str], flat: list[str]
) -> list[str]:
    best, reasons = scores[0], []
    if best is raw:
        reasons.append(f"The raw counts rank first, with an estimated error of {raw.score:.3f}.")
    else:
        reasons.append(
            f"{labels[best.method]} comes closest to the hidden data: its estimated error is {best.score:.3f}, "
            f"against {raw.score:.3f} for the raw counts."
        )
    if tied := [labels[entry.method] for entry in scores[1:] if entry.rank == 1]:
        reasons.append(f"{_listed(tied)} {'ties' if len(tied) == 1 else 'tie'} for first place.")
    if chosen is not best and (offences := _offences(best, list(Purpose))):
        reasons.append(f"{labels[best.method]} is not recommended, and on these data it {_listed(offences)}.")
    if flat:
        reasons.append(f"{_listed(flat)} gave every cell the same profile; such a result ranks below the raw counts.")
    return reasons


def _warnings(
    scores: list[RankedMethod], chosen: RankedMethod, diagnosis: Diagnosis, labels: dict[str, str]
) -> list[str]:
    warnings = []
    if harmed := [purpose for purpose in Purpose if _offences(chosen, [purpose])]:
        warnings.append(
            f"Do not use {labels[chosen.method]}'s result for {_listed([PURPOSES[use] for use in harmed], 'or')}: "
            f"on these data it {_listed(_offences(chosen, harmed))}."
        )
    if not diagnosis.has_structure:
        warnings.append("Do not trust clusters, differential genes or trajectories found in any imputed matrix here.")
    if worse := [labels[entry.method] for entry in scores if entry.worse_than_raw]:
        warnings.append(f"Do not use {_listed(worse, 'or')}: worse than the raw counts on these data.")
    if diagnosis.protocol is Protocol.ENTRIES:
        warnings.append(
            "Non-zero values were taken as right, so the ranking gives no credit for removing noise from them."
        )
    warnings.append("Imputed values are estimates, not measurements: confirm any finding in the raw counts.")
    return warnings
