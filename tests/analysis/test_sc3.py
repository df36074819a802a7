import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.svm import SVC

from scimc.analysis.consensus import consensus, predicted_clusters
from scimc.analysis.expression import log_normalised, values_of
from scimc.analysis.metrics import sc3
from tests.support.originals import original
from tests.support.results import scores_of, view_of
from tests.support.studies import study_of

STUDY, EXPECTED = original("sc3")
MATRIX, GENES = log_normalised(view_of(STUDY)), sc3._filtered_genes(view_of(STUDY))


def view(study=STUDY, matrix=None, **options):
    return view_of(study, matrix, analyses=("sc3",), **options)


def test_the_consensus_and_its_clusters_are_the_originals():
    found = consensus(values_of(MATRIX, np.arange(150), GENES), 4, np.random.default_rng(0))
    assert np.corrcoef(found.together.ravel(), EXPECTED["percent_together"].ravel())[0, 1] > 0.995
    assert adjusted_rand_score(found.clusters, EXPECTED["clusters"]) > 0.95


def test_the_scores_are_those_of_the_originals_clusters():
    found = scores_of(view(), "sc3")
    assert found["ari_sc3"].value == pytest.approx(adjusted_rand_score(STUDY.labels, EXPECTED["clusters"]), abs=0.05)
    assert found["silhouette_sc3"].value == pytest.approx(EXPECTED["silhouette"], abs=0.02)
    assert 0 < found["ari_sc3"].spread < 0.1
    assert found["purity_sc3"].baseline == np.unique(STUDY.labels, return_counts=True)[1].max() / 150


def test_the_other_cells_are_predicted_as_by_the_original():
    cells, expected = np.flatnonzero(EXPECTED["trained"]), EXPECTED["predicted"].astype(int) - 1
    np.testing.assert_array_equal(predicted_clusters(MATRIX, cells, GENES, expected[cells]), expected)


def test_two_clusters_are_predicted_the_right_way_round():
    cells, halves = np.arange(100), (EXPECTED["clusters"] > 2).astype(int)
    values = MATRIX.take(GENES)
    scaled = (values - values[cells].mean(axis=0)) / values[cells].std(axis=0, ddof=1)
    expected = SVC(kernel="linear").fit(scaled[cells], halves[cells]).predict(scaled[100:])
    np.testing.assert_array_equal(predicted_clusters(MATRIX, cells, GENES, halves[cells])[100:], expected)


def test_a_sample_of_the_cells_gives_clusters_to_all(monkeypatch):
    monkeypatch.setattr(sc3, "CONSENSUS_CELLS", 110)
    found = sc3.stored_consensus.compute(view())
    assert len(found["widths"]) == 110 and adjusted_rand_score(found["clusters"], EXPECTED["clusters"]) > 0.6


def test_counts_without_zeros_are_clustered_on_all_genes_and_need_no_labels():
    found = scores_of(view(study_of(EXPECTED["counts"][:60] + 1), n_groups=3), "sc3")
    assert list(found) == ["silhouette_sc3"] and 0 < found["silhouette_sc3"].value <= 1


@pytest.mark.parametrize(
    ("options", "reason"), [({"matrix": np.ones(STUDY.counts.shape)}, "alike"), ({"n_groups": 1}, "single group")]
)
def test_what_cannot_be_clustered_says_why(options, reason):
    assert reason in scores_of(view(**options), "sc3")["ari_sc3"].reason
