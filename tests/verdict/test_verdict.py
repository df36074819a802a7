"""The whole verdict, on planted methods whose worth is known."""

import re

import pytest

from scimc.analysis.verdict.decide import decide, without
from scimc.analysis.verdict.guidance import guidance_on, in_a_paper
from scimc.analysis.verdict.models import Protocol, Purpose, Verdict
from scimc.errors import NotApplicable
from tests.support.planted import KINDS_OF_DATA, PLANTED, Judged, planted_study

USELESS = ("average", "zeros", "rescaled")


@pytest.fixture(scope="module", params=KINDS_OF_DATA)
def judged(request):
    study = planted_study(**KINDS_OF_DATA[request.param])
    return Judged(study, PLANTED)


def entry_of(verdict, method):
    return verdict.scores[verdict.ranking.index(method)]


def harms_done(verdict, method):
    return {harm.id for harm in entry_of(verdict, method).harms if harm.harmful}


def test_a_method_that_knows_the_groups_wins_and_is_recommended(judged):
    verdict = judged.verdict("groups", *USELESS)
    assert verdict.ranking[0] == verdict.recommended == "groups"
    assert verdict.impute
    assert verdict.headline.startswith("Impute with Groups for viewing expression")
    assert entry_of(verdict, "groups").high < entry_of(verdict, "raw").low
    assert Verdict.model_validate_json(verdict.model_dump_json()) == verdict


@pytest.mark.parametrize("method", USELESS)
def test_a_useless_method_never_wins(judged, method):
    verdict = judged.verdict(method)
    assert verdict.ranking == ["raw", method]
    assert (verdict.impute, verdict.recommended) == (False, "raw")
    assert verdict.headline.startswith("Do not impute")
    assert {item.method for item in verdict.advice} == {"raw"}


def test_rescaling_ties_with_raw_and_zeros_are_worse(judged):
    verdict = judged.verdict(*USELESS)
    rescaled, raw = entry_of(verdict, "rescaled"), entry_of(verdict, "raw")
    assert rescaled.rank == raw.rank == 1
    assert rescaled.score == pytest.approx(raw.score, rel=1e-4)
    assert not rescaled.worse_than_raw
    assert not harms_done(verdict, "rescaled")
    assert entry_of(verdict, "zeros").worse_than_raw
    assert any("Zeros" in warning for warning in verdict.warnings)


@pytest.mark.parametrize(
    ("method", "harms"),
    [
        ("groups", {"false_genes", "false_correlations"}),
        ("average", {"marker_leak", "variance_lost", "absorbed"}),
        ("blend", {"marker_leak", "variance_lost"}),
        ("merge", {"absorbed"}),
    ],
)
def test_planted_harm_is_found(judged, method, harms):
    assert harms <= harms_done(judged.verdict(method), method)


def test_no_method_is_advised_for_a_purpose_that_it_harms(judged):
    verdict = judged.verdict(*PLANTED)
    assert not harms_done(verdict, "groups") & {"marker_leak", "absorbed"}
    assert [item.purpose for item in verdict.advice] == list(Purpose)
    for item in verdict.advice:
        assert not any(harm.harmful and item.purpose in harm.purposes for harm in entry_of(verdict, item.method).harms)
    assert verdict.advice[2].method != "groups"
    assert "Do not use Groups's result for testing genes" in verdict.warnings[0]


def test_a_harmless_runner_up_is_advised_for_viewing_but_not_where_its_own_tests_show_no_gain(judged):
    raw, groups = judged.assessments["raw"], judged.assessments["groups"]
    assessments = {
        "raw": raw,
        "harmless": raw.model_copy(update={"cell_errors": groups.cell_errors}),
        "leaking": judged.assessments["blend"].model_copy(
            update={"cell_errors": [error / 2 for error in groups.cell_errors]}
        ),
    }
    verdict = decide(judged.trial.diagnosis, assessments, {name: name for name in assessments}, {})
    assert guidance_on(verdict, "harmless").advised_for == [Purpose.VIEWING, Purpose.TESTING]
    assert (
        guidance_on(verdict, "raw").sentence == "Recommended for clustering, trajectories and gene-gene relationships."
    )
    assert guidance_on(verdict, "leaking").warnings[0].startswith("Do not use it for any purpose: ")


def test_the_score_estimates_the_true_error(judged):
    verdict = judged.verdict(*PLANTED)
    methods = ["raw", "groups", "blend", "merge", "zeros"]
    true_errors = [judged.true_error(method) for method in methods]
    assert [entry_of(verdict, method).score for method in methods] == pytest.approx(true_errors, abs=0.12)


def test_harm_is_found_without_labels():
    study = planted_study()
    judged = Judged(study.with_roles(labels=None), ["groups", "average"], study.labels)
    verdict = judged.verdict("groups", "average")
    assert "false_genes" in harms_done(verdict, "groups")
    assert {"marker_leak", "absorbed"} <= harms_done(verdict, "average")
    assert "estimated cluster" in next(
        harm.sentence for harm in entry_of(verdict, "average").harms if harm.id == "absorbed"
    )


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("dropouts", [False, True])
def test_nothing_is_recommended_on_structureless_counts(dropouts, labelled):
    study = planted_study(effect=0, dropouts=dropouts)
    methods = ["groups", "blend", *USELESS]
    verdict = Judged(study if labelled else study.with_roles(labels=None), methods, study.labels).verdict(*methods)
    assert entry_of(verdict, "groups").score < entry_of(verdict, "raw").score
    assert verdict.ranking[0] not in USELESS
    assert verdict.ranking.index("raw") < verdict.ranking.index("average")
    assert verdict.headline.startswith("Do not impute: no real differences")
    assert not verdict.impute
    assert {item.method for item in verdict.advice} == {"raw"}


def test_where_the_data_cannot_tell_the_verdict_says_so():
    verdict = Judged(planted_study(effect=0.2, sizes=(15, 15), n_genes=30), ["groups"]).verdict("groups")
    assert verdict.headline.startswith("There are too few cells, genes or counts to tell")
    assert verdict.recommended == "raw"
    assert not any("no real differences" in item.sentence for item in verdict.advice)


def test_the_protocol_follows_the_diagnosis(judged):
    diagnosis = judged.verdict("groups").diagnosis
    assert diagnosis.protocol is (Protocol.ENTRIES if diagnosis.has_dropouts else Protocol.MOLECULES)


def test_unranked_matrices_are_listed_and_raw_is_needed(judged):
    assert judged.verdict("groups", unranked={"mine": "It cannot be re-run."}).unranked == {
        "mine": "It cannot be re-run."
    }
    with pytest.raises(NotApplicable, match="raw counts"):
        judged.verdict(raw=False)


def test_there_is_no_verdict_where_nothing_was_tested(judged):
    with pytest.raises(NotApplicable, match="no method could be tested"):
        judged.verdict()


def test_a_recommendation_never_travels_without_its_limits(judged):
    verdict = judged.verdict("groups", "zeros")
    guidance, paragraph = guidance_on(verdict, "groups"), in_a_paper(verdict, {"groups": "Groups"})
    assert (
        guidance.sentence.startswith("Recommended for viewing expression")
        and Purpose.TESTING not in guidance.advised_for
    )
    assert re.search("but not for .*testing genes", guidance.sentence)
    assert re.match("Do not use it for .*testing genes.*invents differential genes", guidance.warnings[0])
    assert re.match(
        r"Groups was recommended for viewing expression.* only\. It was ruled out for .*testing genes", paragraph
    )
    assert guidance_on(verdict, "zeros").sentence == "Not recommended for any purpose."


def test_a_method_that_later_fails_keeps_its_rank_and_loses_its_advice(judged):
    verdict = judged.verdict("groups", "zeros")
    labels = {name: name.title() for name in verdict.ranking}
    assert without({"zeros"}, verdict, labels, has_conditions=False) == verdict
    anew = without({"groups"}, verdict, labels, has_conditions=False)
    assert (anew.scores, anew.recommended, anew.impute) == (verdict.scores, "raw", False)
    assert guidance_on(anew, "groups").sentence == "Not recommended: it gave no result on the whole data."
    assert in_a_paper(anew, labels).startswith("Groups would have been recommended, but gave no result")
