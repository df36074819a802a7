"""From the methods' marks to an answer in plain words."""

from collections.abc import Collection

from scimc.analysis.verdict.advice import FAILED, Adviser, gain
from scimc.analysis.verdict.guidance import ESTIMATES, ruled_out_for
from scimc.analysis.verdict.harms import offences
from scimc.analysis.verdict.models import (
    PURPOSES,
    Advice,
    Assessment,
    Diagnosis,
    Protocol,
    Purpose,
    RankedMethod,
    Verdict,
)
from scimc.analysis.verdict.opinions import is_backed_by_protein, second_opinions
from scimc.analysis.verdict.phrases import joined
from scimc.analysis.verdict.ranking import rank
from scimc.data.study import RAW
from scimc.errors import NotApplicable

# A smaller cut in error does not repay working with estimates. Where no counts are missing, imputation has to halve the
# squared error, as sequencing twice as deep would.
WORTHWHILE_GAIN = {Protocol.ENTRIES: 0.1, Protocol.MOLECULES: 1 - 0.5**0.5}
CANNOT_TELL = "there are too few cells, genes or counts to tell whether imputing would help"


def decide(
    diagnosis: Diagnosis,
    assessments: dict[str, Assessment],
    labels: dict[str, str],
    unranked: dict[str, str],
    *,
    has_conditions: bool = False,
) -> Verdict:
    """`labels` gives each method's display name; it is all that is known of a method beside its marks."""
    if RAW not in assessments:
        raise NotApplicable("There is no verdict, because the raw counts could not be scored.")
    if len(assessments) == 1:
        raise NotApplicable("There is no verdict, because no method could be tested on hidden data.")
    flat = [method for method, assessment in assessments.items() if assessment.flat and method != RAW]
    return _conclude(rank(assessments), diagnosis, labels, unranked, flat, has_conditions, failed=())


def without(failed: Collection[str], verdict: Verdict, labels: dict[str, str], *, has_conditions: bool) -> Verdict:
    """The same ranking, with advice that passes over the methods that have since failed on the whole data."""
    anew = _conclude(verdict.scores, verdict.diagnosis, labels, verdict.unranked, verdict.flat, has_conditions, failed)
    return anew.model_copy(update={"shortened": verdict.shortened})


def _conclude(
    scores: list[RankedMethod],
    diagnosis: Diagnosis,
    labels: dict[str, str],
    unranked: dict[str, str],
    flat: list[str],
    has_conditions: bool,
    failed: Collection[str],
) -> Verdict:
    raw = next(entry for entry in scores if entry.method == RAW)
    closer = [entry for entry in scores if entry.rank < raw.rank and diagnosis.has_structure]
    better = [entry for entry in closer if gain(entry, raw) >= WORTHWHILE_GAIN[diagnosis.protocol]]
    why_not = _why_none_is_better(scores, raw, diagnosis)

    adviser = Adviser(diagnosis, raw, closer, better, labels, why_not, has_conditions, failed)
    advice = adviser.advice()
    advised = [entry for entry in scores if entry.method in {item.method for item in advice}]
    chosen = advised[0]
    reasons = _reasons(scores, raw, chosen, labels, [labels[method] for method in flat])
    if better:
        why_not = "every method that helps also does harm"
    if passed_over := list(dict.fromkeys(method for purpose in Purpose for method in adviser.passed_over(purpose))):
        names = joined([labels[method] for method in passed_over])
        why_not = f"{names} would help, but {FAILED}"
        reasons.append(f"{names} would be advised, but {FAILED}.")
    return Verdict(
        headline=_headline(chosen, advice, labels, diagnosis, why_not),
        impute=chosen is not raw,
        recommended=chosen.method,
        ranking=[entry.method for entry in scores],
        scores=scores,
        advice=advice,
        reasons=reasons,
        warnings=_warnings(scores, advised, diagnosis, labels),
        unranked=unranked,
        diagnosis=diagnosis,
        flat=flat,
        passed_over=passed_over,
    )


def _why_none_is_better(scores: list[RankedMethod], raw: RankedMethod, diagnosis: Diagnosis) -> str:
    if diagnosis.inconclusive:
        return CANNOT_TELL
    if not diagnosis.has_structure:
        return "no real differences between these cells stand out from noise, so imputation could only invent some"
    if raw.rank == 1:
        return "no method predicts hidden values clearly better than the raw counts do"
    return f"the best method cuts the error by only {gain(scores[0], raw):.0%}, too little to give up measured values"


def _headline(
    chosen: RankedMethod, advice: list[Advice], labels: dict[str, str], diagnosis: Diagnosis, why_not: str
) -> str:
    if diagnosis.inconclusive:
        return f"{CANNOT_TELL.capitalize()}. Keep to the raw counts."
    if chosen.method == RAW:
        return f"Do not impute: {why_not}."
    uses: dict[str, list[str]] = {chosen.method: []}
    for item in advice:
        uses.setdefault(item.method, []).append(PURPOSES[item.purpose])
    limit = f", but not for {joined(uses.pop(RAW), 'or')}" if RAW in uses else ""
    *others, last = (f"with {labels[method]} for {joined(own)}" for method, own in uses.items())
    return f"Impute {''.join(f'{clause}, ' for clause in others)}{'and ' * bool(others)}{last}{limit}."


def _reasons(
    scores: list[RankedMethod], raw: RankedMethod, chosen: RankedMethod, labels: dict[str, str], flat: list[str]
) -> list[str]:
    best, reasons = scores[0], ["Part of your data was hidden, and each method was asked to predict it."]
    if best is raw:
        reasons.append(f"The raw counts rank first, with an estimated error of {raw.score:.3f}.")
    else:
        reasons.append(
            f"{labels[best.method]} came closest: its estimated error is {best.score:.3f}, "
            f"against {raw.score:.3f} for the raw counts."
        )
    if tied := [labels[entry.method] for entry in scores[1:] if entry.rank == 1]:
        reasons.append(f"{joined(tied)} {'ties' if len(tied) == 1 else 'tie'} for first place.")
    reasons += second_opinions(scores, labels)
    if chosen is not best and (harm := offences(best, list(Purpose))):
        reasons.append(f"{labels[best.method]} is not recommended, and on these data it {joined(harm)}.")
        reasons += [effect.sentence for effect in best.effects if effect.erased][:1]  # the others are in the table
    told = chosen if chosen is not raw else best
    if told is not raw and told.planted_kept is not None:
        reasons.append(
            f"Of a change in a few genes that no column describes, about {min(max(told.planted_kept, 0), 1):.0%} "
            f"would survive {labels[told.method]}."
        )
    if flat:
        reasons.append(f"{joined(flat)} gave every cell the same profile; such a result ranks below the raw counts.")
    return reasons


def _warnings(
    scores: list[RankedMethod], advised: list[RankedMethod], diagnosis: Diagnosis, labels: dict[str, str]
) -> list[str]:
    warnings = []
    for entry in advised:
        if harm := ruled_out_for(entry):
            warnings.append(f"Do not use {labels[entry.method]}'s result for {harm}.")
    if diagnosis.inconclusive:
        warnings.append("Do not conclude that the cells are all alike: in so little data, real groups can go unseen.")
    if not diagnosis.has_structure:
        warnings.append("Do not trust clusters, differential genes or trajectories found in any imputed matrix here.")
    erasing = [entry for entry in scores if any(effect.erased for effect in entry.effects)]
    if barred := [labels[entry.method] for entry in erasing if not is_backed_by_protein(entry)]:
        warnings.append(f"Do not use {joined(barred, 'or')}: real differences between groups of your cells are lost.")
    if backed := [labels[entry.method] for entry in erasing if is_backed_by_protein(entry)]:
        warnings.append(
            f"Do not compare groups of cells in {joined(backed, 'or')}: "
            "closer to your proteins than the raw counts, but real differences between groups are lost."
        )
    if worse := [labels[entry.method] for entry in scores if entry.worse_than_raw and not is_backed_by_protein(entry)]:
        warnings.append(f"Do not use {joined(worse, 'or')}: further from the hidden data than the raw counts.")
    if mixed := [labels[entry.method] for entry in scores if entry.worse_than_raw and is_backed_by_protein(entry)]:
        warnings.append(
            f"The evidence on {joined(mixed)} is mixed: further from the hidden data than the raw counts, "
            "but closer to your proteins."
        )
    if diagnosis.protocol is Protocol.ENTRIES:
        warnings.append(
            "Non-zero values were taken as right, so the ranking gives no credit for removing noise from them."
        )
    warnings.append(ESTIMATES)
    return warnings
