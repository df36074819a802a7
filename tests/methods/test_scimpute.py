import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from scimc.methods import scimpute, screcover
from scimc.methods.core.runner import run_method
from scimc.methods.scimpute import kernels
from tests.support.studies import grouped_study


@pytest.mark.parametrize("embedded_cells", [3000, 60])
def test_clusters_and_an_outlier_are_found_with_or_without_sampling(monkeypatch, embedded_cells):
    monkeypatch.setattr(kernels, "EMBEDDED_CELLS", embedded_cells)
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(3), 60)
    scores = np.vstack([10 * np.eye(3)[groups] + rng.normal(size=(180, 3)), [[50, 50, 50]]])
    clusters = kernels.find_clusters(scores, 3, rng)
    placed = np.flatnonzero(clusters != kernels.OUTLIER)
    assert clusters[-1] == kernels.OUTLIER
    assert len(placed) > 160
    assert adjusted_rand_score(groups[placed], clusters[placed]) == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_distinct", [1, 2])
def test_a_sample_of_identical_cells_is_clustered_too(monkeypatch, n_distinct):
    monkeypatch.setattr(kernels, "EMBEDDED_CELLS", 40)
    kinds = np.arange(90) % n_distinct
    clusters = kernels.find_clusters(10 * np.eye(3)[kinds], 2, np.random.default_rng(0))
    assert clusters.min() >= 0
    assert n_distinct == 1 or adjusted_rand_score(kinds, clusters) == 1


def test_the_result_does_not_depend_on_how_many_genes_are_fitted_at_once(monkeypatch):
    study = grouped_study()
    whole = run_method(scimpute.METHOD, study, n_groups=3).matrix.dense()
    monkeypatch.setattr(scimpute, "VALUES_AT_ONCE", 100)
    np.testing.assert_allclose(run_method(scimpute.METHOD, study, n_groups=3).matrix.dense(), whole, atol=0.011)


def test_nothing_is_a_dropout_at_a_threshold_of_one():
    study = grouped_study()
    result = run_method(scimpute.METHOD, study, scimpute.Parameters(dropout_threshold=1), n_groups=3)
    assert np.array_equal(result.matrix.dense(), study.counts.toarray())


def test_screcover_keeps_more_of_scimputes_values_the_deeper_it_looks():
    study = grouped_study()
    zeros, full = study.counts.toarray() == 0, run_method(scimpute.METHOD, study, n_groups=3).matrix.dense()
    filled = []
    for depth in (1, 2, 20):
        values = run_method(screcover.METHOD, study, screcover.Parameters(depth=depth), n_groups=3).matrix.dense()
        assert ((values == full) | (zeros & (values == 0))).all()
        filled.append(np.count_nonzero(values[zeros]))
    assert 0 == filled[0] < filled[1] < filled[2] < np.count_nonzero(full[zeros])
