from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from benchmarks import datasets
from scimc.analysis.differential import call_agreement, comparison
from scimc.analysis.differential.comparison import compared_groups, edger_test, wilcoxon_test
from scimc.analysis.differential.reference import edger_reference
from scimc.analysis.evaluation import AnalysisOptions
from scimc.analysis.figure import Selection
from scimc.analysis.figures import differential as figures
from scimc.data.bulk_names import group_of_sample
from scimc.data.study import Bulk
from scimc.jobs.step_files import MemoIn
from scimc.numerics.clustering import agreement
from tests.support.needs import shared
from tests.support.results import results_of, scores_of, view_of
from tests.support.studies import grouped_study, study_of

STUDY = grouped_study((20, 30, 25), n_genes=320)


def with_bulk(samples, study=STUDY, lacking=0):
    """Samples named in order after groups 1, 2, 1, 2..., without the first genes."""
    truth, rng = study.truth.dense(), np.random.default_rng(0)
    profiles = [truth[study.labels == study.groups[1 + place % 2]].mean(axis=0) for place in range(len(samples))]
    values = rng.poisson(100 * np.array(profiles)).astype(float)
    values[:, :lacking] = np.nan
    return replace(study, bulk=Bulk(samples, values))


def scores(study, matrix=None, **options):
    return scores_of(view_of(study, matrix, **options), "differential")


def test_raw_cells_against_bulk_score_as_in_r():
    shared("data/chu-h1-dec")
    found = scores(datasets.load("chu-h1-dec"))
    assert found["jaccard"].value == pytest.approx(0.633, abs=0.005)  # R's counts were rounded
    assert found["jaccard"].baseline == pytest.approx(0.775, abs=0.001)
    assert found["spearman_de"].value == pytest.approx(0.635, abs=0.005)
    assert (found["genes_down"].value, found["genes_up"].value) == pytest.approx((393, 873), abs=10)


def test_the_truth_scores_perfectly_on_any_scale_and_shuffled_genes_do_not():
    truth = STUDY.truth.dense()
    perfect, shuffled = scores(STUDY, 1024 * truth), scores(STUDY, np.roll(truth, 1, axis=1))
    for id in ("jaccard", "nmi_de", "ari_de", "purity_de", "spearman_de", "top300_de", "f1_de"):
        for variant in (id, f"{id}_wilcoxon"):
            assert perfect[variant].value == pytest.approx(1)
            assert shuffled[variant].value < 0.97
    assert abs(shuffled["spearman_de"].value) < 0.2


def test_the_two_largest_groups_are_compared_unless_others_are_chosen():
    assert compared_groups(STUDY, AnalysisOptions(3)) == ("group1", "group2")
    for test in (edger_test, wilcoxon_test):
        forwards = test(view_of(STUDY, compare=("group0", "group2")))
        backwards = test(view_of(STUDY, compare=("group2", "group0")))
        np.testing.assert_allclose(forwards["changes"], -backwards["changes"], atol=1e-5)
        means = [STUDY.counts[STUDY.labels == group].mean(axis=0) for group in ("group0", "group2")]
        assert forwards["changes"][np.argmax(means[1] - means[0])] > 0


def test_without_a_reference_there_are_only_counts():
    found = scores(replace(STUDY, bulk=None, truth=None))
    assert all(id.startswith("genes_") for id in found)
    assert sum(score.value for score in found.values()) == 2 * 320
    assert not scores(STUDY.with_roles(labels=None), n_groups=2)


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        *((name, "H1") for name in ("H1_rep1", "H1.1", "h1 rep 2", "H1rep3", "rep1_H1", "bulk-H1-a")),
        ("H1975_rep1", "H1975"),
        ("H11_2", "H11"),
        ("H19_rep1", None),
        ("T.cell.1", "T cell"),
        ("Tcell2", "T cell"),
        ("T cell naive 1", "T cell naive"),
        ("CD34+_1", "CD34+"),
        ("CD34-_1", "CD34-"),
        ("CD14._1", "CD14+"),
        ("X012h_rep2", "12"),
        ("2_rep12", "2"),
        ("sample_rep2", None),
        ("(*)_1", "(*)"),
    ],
)
def test_bulk_samples_are_matched_by_name(sample, expected):
    groups = ["H1", "H11", "H1975", "T cell", "T cell naive", "CD34+", "CD34-", "CD14+", "12", "2", "(*)"]
    assert group_of_sample(sample, groups) == expected


def test_genes_that_the_bulk_lacks_are_left_out():
    study = with_bulk(["group1_a", "group2_a", "group1_b", "group2_b"], lacking=10)
    reference = edger_reference(view_of(study))
    assert reference["source"] == "bulk"
    assert "lacks (10)" in str(reference["note"])
    assert scores(study)["jaccard"].baseline == pytest.approx(np.mean(reference["p_values"][10:] < 0.05))


def test_bulk_without_replicates_gets_a_stated_dispersion():
    study = with_bulk(["group1", "group2"])
    assert "assumed to vary by 20%" in str(edger_reference(view_of(study))["note"])
    assert scores(study)["spearman_de"].value > 0.7


def test_unmatched_bulk_gives_way_to_the_truth_or_says_what_to_do():
    study = with_bulk(["group1_rep1", "other"])
    assert edger_reference(view_of(study))["source"] == "truth"
    assert "call them group2_rep1" in scores(replace(study, truth=None))["jaccard"].reason


def test_the_reference_is_computed_once_a_job(tmp_path, monkeypatch):
    first = edger_reference(view_of(STUDY, shared=MemoIn(tmp_path)))
    monkeypatch.setattr(comparison, "edger_of", None)
    np.testing.assert_array_equal(
        edger_reference(view_of(STUDY, shared=MemoIn(tmp_path)))["p_values"], first["p_values"]
    )


@pytest.mark.parametrize(
    ("study", "matrix", "reason"),
    [
        (STUDY, np.zeros((75, 320)), "group1 has 0"),
        (STUDY, np.ones((75, 320)), "alike"),
        (STUDY, np.outer(np.arange(1, 76), np.arange(320) / 7), "alike"),
        (grouped_study((30, 1)), None, "group1 has 1"),
        (study_of(STUDY.counts.toarray()[:, :5], labels=STUDY.labels), None, "needs 10 genes"),
    ],
)
def test_degenerate_matrices_get_a_reason(study, matrix, reason):
    assert reason in scores(study, matrix)["genes_up"].reason


@pytest.fixture(scope="module")
def results():
    study = with_bulk(["group1_a", "<i>2_a", "group1_b"], lacking=10)
    labels = np.where(study.labels == "group2", "<i>2", study.labels)
    study = replace(study.with_roles(labels=labels), var=study.var.add_prefix("<a>", axis=0))
    return results_of(study, {"empty": np.zeros((75, 320))})


@pytest.mark.parametrize("draw", [figures.volcano, figures.wilcoxon_volcano, figures.top_genes])
def test_panels_escape_names_and_explain_what_is_missing(results, draw):
    text = str(draw(results, Selection(["raw", "empty"])))
    assert "&lt;i&gt;2" in text
    assert "&lt;a&gt;gene" in text
    assert "<i>" not in text
    assert "<a>" not in text
    assert ("A test needs 2 cells" in text) == (draw is not figures.top_genes)


def test_bars_show_the_scored_counts_after_the_bulks(results):
    plot = figures.differential_counts(results, Selection(["raw"]))
    down, unchanged, up = (trace["x"] for trace in plot["data"][:3])
    assert plot["layout"]["yaxis"]["ticktext"] == ["Bulk (edgeR)", "raw", "empty", "truth"]
    assert down[0] + unchanged[0] + up[0] == 310
    assert (down[1], up[1]) == (results.score("raw", "genes_down").value, results.score("raw", "genes_up").value)


def test_the_table_lists_every_gene_with_the_most_significant_first(results):
    columns = figures.gene_table(results, "raw")
    assert sorted(columns["gene"]) == sorted(results.study.genes)
    assert list(columns["p_value"]) == sorted(columns["p_value"])
    assert np.isnan(columns["bulk_p_value"]).sum() == 10


@pytest.mark.parametrize("shares", [(0.3, 0.4), (0.02, 0.9), (0.5, 1), (0.5, 0), (1, 1), (1, 0.5)])
def test_agreement_from_counts_is_scikit_learns(shares):
    draws = np.random.default_rng(0).random((2, 500))
    wanted, found = draws[0] < shares[0], draws.mean(axis=0) < shares[1]
    for ours, theirs in [
        (call_agreement.jaccard, metrics.jaccard_score),
        (call_agreement.f1, metrics.f1_score),
        (agreement.adjusted_rand, metrics.adjusted_rand_score),
        (agreement.mutual_information, metrics.normalized_mutual_info_score),
    ]:
        assert ours(call_agreement.contingency(wanted, found)) == pytest.approx(theirs(wanted, found), abs=1e-9)


def test_scores_against_the_reference_have_resamples_about_their_value():
    scores = scores_of(view_of(grouped_study(n_genes=400)), "differential")
    judged = [score for score in scores.values() if not score.metric.startswith("genes_")]
    assert len(judged) == 14
    for score in judged:
        assert min(score.resamples) < score.value < max(score.resamples)
