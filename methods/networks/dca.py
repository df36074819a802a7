"""DCA's autoencoder and its training."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import hardtanh, softplus

from methods.core.record import Context, Data, Imputed
from scimc.arrays import Progress
from scimc.matrices.units import LOG_NORMALISED
from scimc.numerics.correlation import Moments, row_moments
from scimc.numerics.layers import dropped, glorot_linear, some_outputs
from scimc.numerics.likelihoods import NegativeBinomial
from scimc.numerics.training import Adam, Plateau, Rows, as_tensor, lazy_result, seeded, train

if TYPE_CHECKING:
    from methods.dca import Parameters

LOG_MEAN_RANGE = (math.log(1e-5), math.log(1e6))
THETA_RANGE = (1e-4, 1e4)
STEPS_BETWEEN_CHECKS = 200
MAX_HELD_OUT = 1000
CLOSING_SHARE = 0.15  # of the steps allowed, which are taken at the reduced rate at the latest


class Autoencoder(nn.Module):
    """`sizes` is a column of the cells' size factors."""

    def __init__(self, moments: Moments, parameters: "Parameters") -> None:
        super().__init__()
        spreads = np.where(moments.variances > 1e-10, np.sqrt(moments.variances), 1)
        self.gain = nn.Buffer(as_tensor(1 / spreads, "cpu"))
        self.offset = nn.Buffer(as_tensor(-moments.means / spreads, "cpu"))
        self.dropout = parameters.dropout
        n_genes, n_hidden = len(spreads), parameters.hidden_units
        widths = (n_hidden, parameters.latent_units, n_hidden)
        # Batch normalisation would cancel a bias. Here it has a shift but no scale.
        self.layers = nn.ModuleList(glorot_linear(*ends, bias=False) for ends in pairwise((n_genes, *widths)))
        self.norms = nn.ModuleList(nn.BatchNorm1d(width, eps=1e-3, momentum=0.3, affine=False) for width in widths)
        self.shifts = nn.ParameterList(torch.zeros(width) for width in widths)
        self.mean = glorot_linear(n_hidden, n_genes)
        self.theta = glorot_linear(n_hidden, n_genes)
        self.inflation = glorot_linear(n_hidden, n_genes) if parameters.noise == "zinb" else None

    def hidden(self, counts: Tensor, sizes: Tensor) -> Tensor:
        values = (counts / sizes).add_(1).log_().mul_(self.gain).add_(self.offset)
        for layer, norm, shift in zip(self.layers, self.norms, self.shifts, strict=True):
            values = dropped((norm(layer(values)) + shift).relu_(), self.dropout if self.training else 0)
        return values

    def forward(self, counts: Tensor, sizes: Tensor) -> NegativeBinomial:
        hidden = self.hidden(counts, sizes)
        log_mean = hardtanh(self.mean(hidden), *LOG_MEAN_RANGE).add_(sizes.log())
        theta = hardtanh(softplus(self.theta(hidden)), *THETA_RANGE)
        return NegativeBinomial(log_mean, theta, self.inflation(hidden) if self.inflation else None)

    def means(self, hidden: Tensor, sizes: Tensor, genes: slice) -> Tensor:
        return some_outputs(self.mean, hidden, genes).clamp_(*LOG_MEAN_RANGE).exp_().mul_(sizes)


def denoise(data: Data, parameters: "Parameters", batch_size: int, context: Context) -> Imputed:
    moments = row_moments(LOG_NORMALISED.apply(data.matrix).T)
    rows = Rows(data.matrix, context.device)
    sizes = as_tensor(data.totals / np.median(data.totals), context.device)[:, None]
    with seeded(context.seed(), context.device):
        network = Autoencoder(moments, parameters).to(context.device)
        steps = _fit(network, rows, sizes, parameters, batch_size, context.part(0, 0.95).progress)
    network.eval()
    hidden = rows.map(lambda cells: network.hidden(rows[cells], sizes[cells]))
    means = lazy_result(rows.shape, lambda genes: network.means(hidden, sizes, genes))
    return Imputed(means, chosen={"training steps": steps})


def _fit(
    network: Autoencoder, rows: Rows, sizes: Tensor, parameters: "Parameters", batch_size: int, progress: Progress
) -> int:
    training, held_out = rows.split(min(math.ceil(rows.shape[0] / 10), MAX_HELD_OUT))
    # Adam without momentum is RMSprop, and is fused.
    optimiser = Adam(network.parameters(), parameters.learning_rate, betas=(0, 0.9), eps=1e-7)
    slowing, stopping = Plateau(parameters.reduce_lr, margin=1e-4), Plateau(parameters.early_stop)

    def mean_loss(cells: Tensor, summed: Callable[[NegativeBinomial, Tensor], Tensor]) -> Tensor:
        counts = rows[cells]
        model = network(counts, sizes[cells])
        total = summed(model, counts)
        if parameters.ridge and model.dropout_logit is not None:
            total = total + parameters.ridge * model.dropout_logit.sigmoid().square().sum()
        return total / counts.numel()

    def close_gently(done: float) -> None:
        if done >= 1 - CLOSING_SHARE:
            optimiser.rate = min(optimiser.rate, parameters.learning_rate / 10)

    def should_stop() -> bool:
        network.eval()
        totals = rows.map(lambda cells: len(cells) * mean_loss(cells, _exact_loss)[None], held_out)
        network.train()
        loss = totals.sum().item() / len(held_out)
        if slowing.reached(loss):
            optimiser.rate /= 10
        return stopping.reached(loss)

    return train(
        lambda cells: optimiser.descend(mean_loss(cells, NegativeBinomial.objective)),
        training,
        batch_size=batch_size,
        epochs=parameters.epochs,
        max_steps=parameters.max_steps,
        progress=progress,
        set_schedule=close_gently,
        should_stop=should_stop,
        check_every=STEPS_BETWEEN_CHECKS,
    )


def _exact_loss(model: NegativeBinomial, counts: Tensor) -> Tensor:
    return model.loss(counts).sum()
