import numpy as np
import pytest
from scipy import sparse

from methods import saver
from methods.core.runner import run_method
from methods.kernels.saver import GeneRegressions
from scimc.arrays import no_progress
from tests.support.studies import grouped_study


def test_a_gene_is_predicted_from_its_partner_even_in_cells_that_were_not_fitted():
    rng = np.random.default_rng(0)
    activity = rng.lognormal(2, 0.7, 400)
    counts = rng.poisson(np.column_stack([activity, activity, np.full((400, 40), 50)]))
    regressions = GeneRegressions(sparse.csr_array(counts.astype(np.float32)), np.arange(200))
    gains, _ = regressions.cross_validate(np.arange(6), rng, no_progress)
    assert gains[:2].min() > 3 > gains[2:].max()
    coefficients = regressions.coefficients()
    assert not coefficients.diagonal().any()
    assert np.abs(coefficients[[0]].toarray()).argmax() == 1
    predicted = regressions.predict(coefficients, slice(0, 1))[0, 200:]
    assert np.corrcoef(predicted, activity[200:])[0, 1] > 0.8
    assert predicted.mean() == pytest.approx(activity[200:].mean(), rel=0.15)


def test_options_decide_which_genes_and_cells_are_fitted():
    study = grouped_study((60, 60), n_genes=40)
    null = run_method(saver.METHOD, study, saver.Parameters(null_model=True))
    sampled = run_method(saver.METHOD, study, saver.Parameters(fast=False, training_cells=100))
    assert null.chosen["genes with a regression"] == 0
    assert sampled.chosen["genes with a regression"] > 15
    assert "100 of the 120 cells" in sampled.notes[0]
