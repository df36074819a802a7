import numpy as np
import pytest
from scipy import stats

from scimc.matrices import blocks
from scimc.matrices.blocks import BlockMatrix
from scimc.numerics.rank_tests import benjamini_hochberg, wilcoxon, wilcoxon_in_blocks


@pytest.mark.parametrize("decimals", [0, 6])
def test_wilcoxon_agrees_with_scipy(decimals, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 1)
    values = np.random.default_rng(0).normal(size=(70, 150)).round(decimals).astype(np.float32)
    values[40:, :50] += 1
    expected = stats.mannwhitneyu(values[40:].astype(float), values[:40].astype(float), method="asymptotic")
    found = wilcoxon_in_blocks(BlockMatrix.of(values), np.arange(40), np.arange(40, 70))
    np.testing.assert_allclose(found.p_values, expected.pvalue, rtol=1e-9)
    np.testing.assert_allclose(found.auc, expected.statistic / (40 * 30))


def test_a_constant_gene_is_not_different():
    found = wilcoxon(np.zeros((5, 2), np.float32), np.zeros((7, 2), np.float32))
    assert found.p_values.tolist() == [1, 1]
    assert found.auc.tolist() == [0.5, 0.5]


def test_false_discovery_rates():
    np.testing.assert_allclose(benjamini_hochberg(np.array([0.04, 0.01, 0.03, 0.8])), [0.16 / 3, 0.04, 0.16 / 3, 0.8])
