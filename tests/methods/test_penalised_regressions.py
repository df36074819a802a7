import numpy as np
import pytest
from sklearn.linear_model import ElasticNet

from scimc.methods.saver import poisson_lasso
from scimc.methods.saver.poisson_lasso import PoissonLassos, Predictors
from scimc.methods.viper import elastic_net
from scimc.methods.viper.elastic_net import ElasticNets


def correlated_predictors(rng, n_predictors=150, n_observations=80):
    values = rng.normal(size=(n_predictors, n_observations)) + rng.normal(size=n_observations)
    return ((values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, keepdims=True)).astype(np.float32)


@pytest.mark.parametrize("crowded_share", [1, 0], ids=["singly", "together"])
@pytest.mark.parametrize("mix", [0.5, 1])
def test_elastic_nets_match_scikit_learn_without_the_barred_predictor(mix, crowded_share, monkeypatch):
    monkeypatch.setattr(elastic_net, "CROWDED_SHARE", crowded_share)
    predictors, problems = correlated_predictors(np.random.default_rng(0)), np.array([0, 5, 149])
    gram = predictors @ predictors.T / np.float32(80)
    nets = ElasticNets(gram, gram[problems], problems, mix, tolerance=1e-12)
    for penalty in (0.3, 0.1):
        nets.solve(np.arange(3), np.full(3, penalty))
    for coefficients, problem in zip(nets.coefficients, problems, strict=True):
        others = np.delete(predictors, problem, axis=0).T.astype(float)
        expected = ElasticNet(alpha=0.1, l1_ratio=mix, fit_intercept=False, tol=1e-10).fit(others, predictors[problem])
        assert np.allclose(coefficients, np.insert(expected.coef_, problem, 0), atol=1e-4)


@pytest.mark.parametrize("in_integers", [False, True])
@pytest.mark.parametrize("outlier", [0, 500])
def test_poisson_lassos_meet_the_conditions_for_an_optimum_on_their_own_observations(outlier, in_integers, monkeypatch):
    if in_integers:
        monkeypatch.setattr(poisson_lasso, "INTEGER_ENTRIES", 0)
    rng = np.random.default_rng(1)
    predictors, penalty = correlated_predictors(rng), 0.1
    responses = rng.poisson(np.exp(0.8 * predictors[:4] - 0.5 * predictors[4:8])).astype(float)
    responses[:, 50] += outlier
    responses /= responses.mean(axis=1, keepdims=True)
    weights = np.ones((4, 80))
    weights[2:, :20] = 0
    weights /= weights.sum(axis=1, keepdims=True)
    lassos = PoissonLassos(Predictors(predictors), responses, weights, np.array([0, -1, 2, -1]), tolerance=1e-9)
    lassos.solve(np.arange(4), np.full(4, penalty))

    linear = lassos.coefficients @ predictors + lassos.intercepts[:, None]
    assert np.allclose(lassos.linear, linear, atol=1e-3)
    residuals = weights * (responses - np.exp(linear))
    gradients, active = residuals @ predictors.T, lassos.coefficients != 0
    assert active.any(axis=1).all()
    assert not active[[0, 2], [0, 2]].any()
    gradients[[0, 2], [0, 2]] = 0
    assert np.allclose(residuals.sum(axis=1), 0, atol=1e-3)
    assert np.allclose(gradients[active], penalty * np.sign(lassos.coefficients[active]), atol=3e-3)
    assert np.abs(gradients).max() < 1.04 * penalty
