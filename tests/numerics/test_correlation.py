import numpy as np
import pytest
from scipy import sparse, stats

from scimc.numerics.statistics import correlation
from scimc.numerics.statistics.correlation import correlations, most_correlated, row_moments, row_ranks, unit_rows

COUNTS = np.random.default_rng(0).poisson(0.8, (30, 50)).astype(np.float32)
either_form = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


@either_form
def test_moments_are_numpys(form):
    means, variances = row_moments(form(COUNTS))
    np.testing.assert_allclose(means, COUNTS.mean(axis=1), rtol=1e-6)
    np.testing.assert_allclose(variances, COUNTS.var(axis=1, ddof=1), rtol=1e-5)


@either_form
def test_correlations_are_numpys(form):
    rows = unit_rows(form(COUNTS))
    np.testing.assert_allclose(rows @ rows.T, np.corrcoef(COUNTS), atol=1e-5)
    np.testing.assert_allclose(correlations(form(COUNTS)), np.corrcoef(COUNTS), atol=1e-5)


def test_long_rows_are_added_up_in_pieces(monkeypatch):
    monkeypatch.setattr(correlation, "BLOCK_ENTRIES", 1)
    long = np.random.default_rng(1).poisson(1, (4, 5000)).astype(np.float64)
    np.testing.assert_allclose(correlations(sparse.csr_array(long)), np.corrcoef(long), atol=1e-12)


@either_form
def test_a_constant_row_correlates_with_nothing(form):
    matrix = np.vstack([np.full(50, 0.1), np.zeros(50), COUNTS])
    assert not correlations(form(matrix))[:2].any()


def test_most_correlated_rows_come_best_first_and_exclude_the_row(monkeypatch):
    monkeypatch.setattr(correlation, "TILE_ROWS", 149)
    matrix = np.random.default_rng(2).normal(size=(300, 20))
    expected = np.corrcoef(matrix) - 3 * np.eye(300)
    indices, values = most_correlated(matrix, 3)
    assert np.array_equal(indices, np.argsort(-expected, axis=1)[:, :3])
    np.testing.assert_allclose(values, np.take_along_axis(expected, indices, axis=1))


def test_of_equally_correlated_rows_the_earlier_come_first(monkeypatch):
    monkeypatch.setattr(correlation, "TILE_ROWS", 2)
    indices, _ = most_correlated(sparse.csr_array(np.tile([0.0, 2, 0, 2], (5, 1))), 3)
    assert indices.tolist() == [[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2], [0, 1, 2]]


def test_ranks_are_scipys_less_the_zeros_rank(monkeypatch):
    monkeypatch.setattr(correlation, "RANKED_VALUES", 200)
    ranks = stats.rankdata(COUNTS, axis=1)
    assert np.array_equal(row_ranks(sparse.csr_array(COUNTS)).toarray(), ranks - ranks.min(axis=1, keepdims=True))


def test_pearson_on_ranks_is_spearman_even_without_zeros():
    matrix = np.vstack([COUNTS, COUNTS[:3] + 0.5])
    expected = stats.spearmanr(matrix, axis=1).statistic
    np.testing.assert_allclose(correlations(row_ranks(sparse.csr_array(matrix))), expected, atol=1e-5)
