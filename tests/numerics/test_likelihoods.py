import numpy as np
import pytest
import torch
from scipy import special, stats

from scimc.numerics import vector_maths
from scimc.numerics.networks import count_heads
from scimc.numerics.networks.count_heads import Heads
from scimc.numerics.networks.likelihoods import NegativeBinomial


def random_model(inflated, theta_shape=(40, 30)):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(0, 2, (40, 30))).astype(float)
    parts = [rng.normal(0, 2, (40, 30)), rng.lognormal(0, 2, theta_shape), rng.normal(0, 2, (40, 30))]
    return counts, parts[: 2 + inflated]


@pytest.mark.parametrize("inflated", [False, True])
def test_the_loss_is_that_of_scipy(inflated):
    counts, parts = random_model(inflated)
    log_chance = stats.nbinom.logpmf(counts, parts[1], parts[1] / (parts[1] + np.exp(parts[0])))
    if inflated:
        log_chance += special.log_expit(-parts[2])
        log_chance = np.where(counts > 0, log_chance, np.logaddexp(log_chance, special.log_expit(parts[2])))
    loss = NegativeBinomial(*map(torch.tensor, parts)).loss(torch.tensor(counts))
    assert np.allclose(loss.numpy() + special.gammaln(counts + 1), -log_chance)


@pytest.mark.parametrize("theta_shape", [(40, 30), (30,)])
@pytest.mark.parametrize("inflated", [False, True])
def test_the_quick_gradient_is_that_of_the_loss(inflated, theta_shape):
    counts, parts = random_model(inflated, theta_shape)
    counts, parts = torch.tensor(counts * 1.37).float(), [torch.tensor(part).float().requires_grad_() for part in parts]
    exact = torch.autograd.grad(NegativeBinomial(*(part.double() for part in parts)).loss(counts).sum() / 3, parts)
    found = torch.autograd.grad(NegativeBinomial(*parts).objective(counts) / 3, parts)
    for quick, expected in zip(found, exact, strict=True):
        assert torch.allclose(quick, expected, rtol=5e-3, atol=5e-3)


@pytest.mark.parametrize("n_heads", [2, 3])
def test_the_heads_compiled_gradient_is_that_of_a_gpu_even_where_outputs_are_clipped(n_heads, monkeypatch):
    monkeypatch.setattr(count_heads, "TILE_GENES", 13)
    torch.manual_seed(0)
    counts, log_sizes = torch.tensor(random_model(False)[0]).float(), torch.randn(40, 1)
    hidden, weights, biases = parts = [torch.rand(40, 4), torch.randn(n_heads, 30, 4), torch.randn(n_heads, 30)]
    biases[0, :2], biases[1, 2:4] = torch.tensor([-30, 30]), torch.tensor([-30, 2e4])
    for part in parts:
        part.requires_grad_()
    heads = Heads(weights, biases)
    compiled = torch.autograd.grad(heads.objective(hidden, log_sizes, counts) / 3, parts)
    plain = torch.autograd.grad(heads.model(hidden, log_sizes).objective(counts) / 3, parts)
    assert not compiled[2][0, :2].any()
    for found, expected in zip(compiled, plain, strict=True):
        assert torch.allclose(found, expected, rtol=1e-3, atol=1e-3)


def test_the_kernels_exponential_and_logarithm_hold_over_the_range_of_float32():
    powers = np.linspace(-87, 87, 1001, dtype=np.float32)
    values = np.exp(powers)
    np.testing.assert_allclose([vector_maths.exp(power) for power in powers], values, rtol=1e-5)
    np.testing.assert_allclose([vector_maths.log(value) for value in values], powers, rtol=1e-6, atol=1e-6)
    assert 0 < vector_maths.exp(np.float32(-1e30)) < vector_maths.exp(np.float32(1e30)) < np.inf
