import math

import numpy as np
import pytest
import torch
from scipy import sparse, special, stats

from scimc.arrays import no_progress
from scimc.numerics import training
from scimc.numerics.likelihoods import NegativeBinomial
from scimc.numerics.training import Adam, PaddedRows, Plateau, Rows, seeded, train


def test_every_way_of_reading_rows_gives_the_matrix(monkeypatch):
    values = np.random.default_rng(0).poisson(0.5, (9, 7)).astype(np.float32)
    values[[3, 8]] = 0
    matrix, cells = sparse.csr_array(values), torch.tensor([8, 0, 3, 5, 5, 7])
    readers = [Rows(matrix, "cpu"), PaddedRows(matrix, "cpu")]
    monkeypatch.setattr(training, "DENSE_ENTRIES", 0)
    for rows in [*readers, Rows(matrix, "cpu")]:
        assert np.array_equal(rows[cells], values[cells])


def test_a_seed_fixes_the_draws_and_leaves_those_outside_alone():
    before, draws = torch.get_rng_state(), []
    for seed in (1, 1, 2):
        with seeded(seed, "cpu"):
            draws.append(torch.rand(1).item())
    assert draws[0] == draws[1] != draws[2]
    assert torch.equal(torch.get_rng_state(), before)


def test_each_epoch_sees_each_cell_once_in_even_batches():
    batches, cells = [], torch.arange(10, 20)
    with seeded(0, "cpu"):
        assert train(batches.append, cells, batch_size=9, epochs=2, progress=no_progress) == 4
    first, second = torch.cat(batches).split(10)
    assert [len(batch) for batch in batches] == [5] * 4
    assert sorted(first.tolist()) == sorted(second.tolist()) == cells.tolist()
    assert not torch.equal(first, second)


def test_training_stops_on_a_plateau_or_at_the_cap():
    losses, plateau = iter([3, 2, 2.5, 1, 1, 1.5, 0]), Plateau(2)
    common = {"batch_size": 2, "epochs": math.inf, "progress": no_progress, "max_steps": 100}
    stop = {"should_stop": lambda: plateau.reached(next(losses)), "check_every": 3}
    assert train(len, torch.arange(20), **common, **stop) == 18
    assert train(len, torch.arange(20), **common) == 100


def test_adam_steps_against_the_gradient_by_its_rate():
    point = torch.tensor([3.0, -2.0], requires_grad=True)
    Adam([point], 0.1).descend(point.square().sum())
    assert point.tolist() == pytest.approx([2.9, -1.9])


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
    counts, parts = torch.tensor(counts * 1.37), [torch.tensor(part, requires_grad=True) for part in parts]
    model = NegativeBinomial(*parts)
    exact = torch.autograd.grad(model.loss(counts).sum() / 3, parts)
    for quick, expected in zip(torch.autograd.grad(model.objective(counts) / 3, parts), exact, strict=True):
        assert torch.allclose(quick, expected, rtol=5e-3, atol=5e-3)
