"""Told the design, zinb-factor keeps the changes that there are, and invents none."""

import numpy as np
import pytest

from benchmarks.design import Change, kept, load, log2_changes, planted, prediction_gains, real_changes
from scimc.data import blocks
from scimc.methods.core.runner import run_method
from scimc.methods.zinb_factor import METHOD, NO_CHANGE, Parameters
from tests.support import needs
from tests.support.planted import planted_study
from tests.support.studies import study_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
STUDY = planted_study(sizes=(260, 200, 140), n_genes=300)
EVERYONE = np.ones(600, bool)


def values_of(study):
    return run_method(METHOD, study).matrix.dense()


def thinned(cells, genes, share=0.25):
    counts = STUDY.counts.toarray()
    counts[np.ix_(cells, genes)] = np.random.default_rng(0).binomial(counts[np.ix_(cells, genes)].astype(int), share)
    return counts


def abundant_genes(n_genes):
    return np.argsort(-STUDY.counts.sum(axis=0))[60 : 60 + n_genes]


@pytest.mark.parametrize(("size", "in_one_type"), [(-0.5, False), (-2, False), (-2, True)])
def test_a_planted_change_is_kept_and_stays_in_its_cells(size, in_one_type):
    study, change = planted(STUDY, size, in_one_type=in_one_type)
    values = values_of(study)
    assert kept(values, study, [change]) == pytest.approx(1, abs=0.06)
    if in_one_type:
        assert abs(log2_changes(values, change._replace(cells=~change.cells)).mean()) < 0.05 * abs(size)


def test_keeping_a_change_costs_next_to_nothing_in_predicting_hidden_counts():
    treated = np.arange(600) % 2 == 1
    study = study_of(thinned(treated, abundant_genes(3)), condition=treated)
    likelihood, error = prediction_gains(study)
    assert likelihood > -0.5  # of a gain of hundreds
    assert error > -0.2  # per cent


@pytest.mark.parametrize("role", ["condition", "sample", "batch"])
def test_one_gene_in_one_of_many_levels_is_kept(role):
    levels, genes = np.arange(600) % 12, abundant_genes(1)
    study = study_of(thinned(levels == 7, genes, 0.1), **{role: levels})
    result = run_method(METHOD, study)
    assert result.inputs_used == {role}
    assert 1 <= result.chosen[f"genes changed by {role}"] < 15
    assert kept(result.matrix.dense(), study, [Change(levels == 7, EVERYONE, genes)]) == pytest.approx(1, abs=0.1)


def test_a_level_of_which_the_sample_has_few_cells_keeps_its_change():
    levels, genes = (np.arange(600) % 15 == 7), abundant_genes(2)
    study = study_of(thinned(levels, genes, 0.1), condition=levels)
    values = run_method(METHOD, study, Parameters(tuning_cells=100, fitting_cells=100)).matrix.dense()
    assert kept(values, study, [Change(levels, EVERYONE, genes)]) == pytest.approx(1, abs=0.1)


def test_columns_that_say_the_same_do_not_count_a_change_twice():
    samples, genes = np.arange(600) % 6, abundant_genes(5)
    study = study_of(thinned(samples < 3, genes), sample=samples, condition=samples < 3, batch=samples < 3)
    assert kept(values_of(study), study, [Change(samples < 3, EVERYONE, genes)]) == pytest.approx(1, abs=0.05)


def misses_with_dropouts(seed):
    """Of a change's true size: when told the design, in the counts, and when not told."""
    rng, treated, genes = np.random.default_rng(seed), np.arange(600) % 2 == 1, np.arange(4)
    means = np.tile(rng.lognormal(2, 0.7, 300), (600, 1))
    means[np.ix_(treated, genes)] /= 3
    truth = rng.poisson(rng.gamma(10, means / 10))
    counts = truth * (rng.random(means.shape) > 1 / (1 + means / 8))
    result = run_method(METHOD, study_of(counts, condition=treated))
    values = result.matrix.dense()
    assert result.chosen["dropouts"] == "yes"
    assert np.array_equal(values[counts > 0], counts[counts > 0])
    untold = values_of(study_of(counts))
    return [
        abs(kept(each, study_of(truth), [Change(treated, EVERYONE, genes)]) - 1) for each in (values, counts, untold)
    ]


def test_with_dropouts_a_change_comes_nearer_the_truth_and_observed_counts_stay():
    misses = np.array([misses_with_dropouts(seed) for seed in range(4)])
    assert (misses.argmin(axis=1) == 0).all()
    assert misses[:, 0].mean() < 0.2  # one draw of four genes lies anywhere from 0 to that


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.98, 0.02), (0.025,) * 40], ids=["even", "lopsided", "many"])
def test_a_shuffled_condition_changes_nothing_even_beside_outlying_cells(shares):
    rng, counts = np.random.default_rng(1), STUDY.counts.toarray()
    counts[rng.integers(600, size=40), rng.integers(300, size=40)] += 200
    result = run_method(METHOD, study_of(counts, condition=rng.choice(len(shares), 600, p=shares)))
    assert np.array_equal(result.matrix.dense(), values_of(study_of(counts)))
    assert result.notes == (NO_CHANGE,)


def test_tight_cell_types_do_not_make_shuffled_levels_look_real():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(1, 1.5, (3, 100))[np.arange(240) % 3])
    for _ in range(8):
        assert run_method(METHOD, study_of(counts, condition=rng.integers(2, size=240))).notes == (NO_CHANGE,)


def test_neither_order_nor_spelling_nor_blocks_matter(monkeypatch):
    study, change = planted(STUDY, -1, in_one_type=True)
    values, order = values_of(study), np.random.default_rng(0).permutation(600)
    again = study_of(study.counts.toarray()[order], condition=np.where(change.treated, "a", "z")[order])
    assert np.array_equal(values_of(again), values[order])
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 1)
    np.testing.assert_allclose(values_of(study), values, rtol=1e-3)


@pytest.mark.parametrize("dropouts", ["yes", "no"])
@pytest.mark.parametrize("levels", [np.arange(40), np.arange(40) // 20, np.arange(40) % 8], ids=["own", "two", "tiny"])
@pytest.mark.parametrize(
    "counts",
    [np.ones((40, 5)), np.eye(40), np.repeat([[9, 0, 5], [0, 9, 5]], 20, axis=0), np.tri(40) * 1e8, np.tri(40) * 1e-6],
    ids=["constant", "one count a cell", "on or off", "huge", "tiny"],
)
def test_odd_data_and_designs_give_a_result(counts, levels, dropouts):
    study = study_of(counts, condition=levels, sample=np.arange(40) // 10)
    assert 0.2 < run_method(METHOD, study, Parameters(dropouts=dropouts)).matrix.dense().sum() / counts.sum() < 40


def test_a_knockdown_in_real_cells_is_kept():
    needs.dataset("kang-knockdown")
    study = load("kang-knockdown")
    [(_, changes)] = real_changes(study)
    assert kept(values_of(study), study, changes) == pytest.approx(1, abs=0.05)
