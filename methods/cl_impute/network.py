"""CL-Impute's encoder: one layer of attention among cells, trained to match two masked views of each."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.utils.checkpoint import checkpoint

from scimc.arrays import Array, Sparse, spans
from scimc.methods import Context
from scimc.methods.cl_impute.parameters import PAIRS_AT_ONCE, SHORTENING, Parameters
from scimc.numerics.networks.layers import dropped
from scimc.numerics.networks.rows import Rows
from scimc.numerics.networks.training import Adam, as_array, seeded, train

HEADS = 4
DROPOUT = 0.2
TEMPERATURE = 1.5


def in_blocks(compute: Callable[[slice], Tensor], n_rows: int, n_cells: int) -> list[Tensor]:
    """For rows that each meet all cells. Of many, a block's scores are dropped, and made again for the gradient."""
    if n_cells**2 <= PAIRS_AT_ONCE:
        return [compute(slice(0, n_rows))]
    return [checkpoint(compute, rows, use_reentrant=False) for rows in spans(n_rows, PAIRS_AT_ONCE // n_cells)]


class Encoder(nn.Module):
    def __init__(self, n_genes: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Linear(n_genes, width)
        self.queries, self.keys, self.values = (nn.Linear(width, HEADS * width) for _ in range(3))
        self.mixing = nn.Linear(width, width)
        self.norm = nn.LayerNorm(width, eps=1e-12)

    def forward(self, views: Tensor, dropout: float = 0) -> Tensor:
        """Views by cells by genes. A cell attends to all those of its own view."""
        embedded = self.embedding(views)
        queries, keys, values = (
            layer(embedded).unflatten(2, (HEADS, -1)).transpose(1, 2)
            for layer in (self.queries, self.keys, self.values)
        )
        _, n_cells, width = embedded.shape

        def attend(cells: slice) -> Tensor:
            # Raw counts give huge scores, at which the gradient of torch's fused attention overflows.
            attention = (queries[:, :, cells] * width**-0.5 @ keys.mT).softmax(dim=3)
            return (attention @ values).mean(dim=1)

        attended = torch.cat(in_blocks(attend, n_cells, n_cells), dim=1)
        return self.norm(dropped(self.mixing(attended), dropout) + embedded)


def masked_views(counts: Tensor, share: float) -> Tensor:
    return counts.new_empty(2, *counts.shape).uniform_().ge_(share).mul_(counts)


def contrastive_loss(codes: Tensor) -> Tensor:
    """Each of the two views of a cell must pick out the other from all the rest, by plain dot products."""
    stacked = codes.flatten(0, 1)
    other_view = torch.arange(len(stacked), device=codes.device).roll(codes.shape[1])

    def summed(rows: slice) -> Tensor:
        scores = (stacked[rows] / TEMPERATURE) @ stacked.T
        scores.diagonal(rows.start).fill_(-math.inf)
        return cross_entropy(scores, other_view[rows], reduction="sum")

    return torch.stack(in_blocks(summed, len(stacked), codes.shape[1])).sum() / len(stacked)


def embed(counts: Sparse, parameters: Parameters, context: Context) -> Array:
    plan, batch_size = SHORTENING.when(parameters.shortened), parameters.batch_size or counts.shape[0]
    with seeded(context.seed(), context.device):
        rows, encoder = Rows(counts, context.device), Encoder(counts.shape[1], parameters.width).to(context.device)
        adam = Adam(encoder.parameters(), plan.rate(parameters.learning_rate), betas=plan.betas)

        def step(cells: Tensor) -> None:
            adam.descend(contrastive_loss(encoder(masked_views(rows[cells], parameters.masked_share), DROPOUT)))

        train(
            step,
            rows.all(),
            batch_size=batch_size,
            epochs=math.inf,
            max_steps=plan.steps(parameters.epochs),
            progress=context.progress,
        )
        # The cells come in an order that has nothing to do with their kind, so runs of them are random batches.
        batches = rows.all().tensor_split(math.ceil(counts.shape[0] / batch_size))
        with torch.no_grad():
            return as_array(torch.cat([encoder(rows[cells][None])[0] for cells in batches]))
