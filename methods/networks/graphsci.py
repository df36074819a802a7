"""GraphSCI's variational graph network and the autoencoder that it gates."""

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm, mse_loss, softplus

from methods.core.record import Context
from methods.graphsci import SHORTENING, Parameters
from scimc.arrays import Array, Sparse
from scimc.numerics.layers import dropped, glorot_linear
from scimc.numerics.likelihoods import NegativeBinomial
from scimc.numerics.training import Adam, as_array, as_tensor, seeded, train

NORM_EPSILON = 1e-3
SQUARED_ERROR_WEIGHT = 0.005
LOG_MEAN_RANGE = (-11.5129, 13.8155)  # of 1e-5 and 1e6


class Graph:
    def __init__(self, adjacency: Sparse, device: str) -> None:
        n_genes, self.total = adjacency.shape[0], float(adjacency.sum())
        targets = as_tensor(adjacency.toarray(), device) + torch.eye(n_genes, device=device)
        scales = targets.sum(dim=1).rsqrt()
        self.propagation = scales[:, None] * targets * scales
        self._places = targets.flatten().nonzero().squeeze(1)
        self._targets = targets.take(self._places)

    def loss(self, logits: Tensor) -> Tensor:
        """Weighted cross-entropy: every pair is scored as unlinked, and the few links are then corrected."""
        unlinked = logits.numel() - self.total
        linked = logits.flatten().index_select(0, self._places)
        correction = self._targets @ ((unlinked / self.total - 1) * softplus(-linked) - linked)
        return (softplus(logits).sum() + correction) / (2 * unlinked)


class NormalisedLayer(nn.Module):
    """A dense layer, then batch normalisation with running statistics that are never updated."""

    def __init__(self, n_in: int, n_out: int) -> None:
        super().__init__()
        self.dense = glorot_linear(n_in, n_out)
        self.scale, self.shift = nn.Parameter(torch.ones(n_out)), nn.Parameter(torch.zeros(n_out))

    def forward(self, inputs: Tensor, from_data: bool = True) -> Tensor:
        if from_data:
            return batch_norm(self.dense(inputs), None, None, self.scale, self.shift, training=True, eps=NORM_EPSILON)
        return self.dense(inputs) * self.scale / (1 + NORM_EPSILON) ** 0.5 + self.shift


class Network(nn.Module):
    def __init__(self, n_cells: int, n_genes: int, parameters: Parameters) -> None:
        super().__init__()
        first, second, self.dropout = parameters.first_width, parameters.second_width, parameters.dropout
        self.graph_first = glorot_linear(n_cells, first, bias=False)
        self.graph_second = glorot_linear(first, second, bias=False)
        self.graph_heads = nn.ModuleList(glorot_linear(second, n_genes, bias=False) for _ in range(2))
        self.gated = glorot_linear(n_genes, n_genes)
        self.first, self.second = NormalisedLayer(n_genes, first), NormalisedLayer(first, second)
        self.mean, self.theta, self.dropout_logit = (NormalisedLayer(second, n_genes) for _ in range(3))

    def draw_gates(self, features: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
        """Genes by genes, and their divergence from the prior. Propagation is done at the narrow end of a layer."""
        hidden = (graph.propagation @ self.graph_first(dropped(features, self.dropout).T)).tanh()
        hidden = self.graph_second(graph.propagation @ dropped(hidden, self.dropout)).relu()
        inputs = graph.propagation @ torch.hstack([dropped(hidden, self.dropout) for _ in self.graph_heads])
        means, log_spreads = (head(part) for head, part in zip(self.graph_heads, inputs.chunk(2, dim=1), strict=True))
        spreads = log_spreads.exp()
        squares = sum(part.flatten() @ part.flatten() for part in (means, spreads))
        divergence = (squares / 2 - log_spreads.sum()) / means.numel() - 0.5
        return torch.addcmul(means, torch.randn_like(means), spreads), divergence

    def hidden(self, features: Tensor, gates: Tensor, *, from_data: bool) -> Tensor:
        gated = torch.addmm(self.gated.bias, features, self.gated.weight * gates).relu()
        return self.second(self.first(gated, from_data).relu(), from_data).relu()

    def log_means(self, hidden: Tensor, log_sizes: Tensor) -> Tensor:
        return self.mean(hidden).clamp(*LOG_MEAN_RANGE) + log_sizes

    def objective(self, features: Tensor, counts: Tensor, log_sizes: Tensor, graph: Graph) -> Tensor:
        """Has the gradient of the loss."""
        gates, divergence = self.draw_gates(features, graph)
        hidden = self.hidden(features, gates, from_data=True)
        log_means, theta = self.log_means(hidden, log_sizes), softplus(self.theta(hidden)).clamp(1e-4, 1e4)
        likelihood = NegativeBinomial(log_means, theta, self.dropout_logit(hidden)).objective(counts) / counts.numel()
        squared_error = SQUARED_ERROR_WEIGHT / len(counts) * mse_loss(log_means.exp(), counts)
        return graph.loss(gates) + likelihood + divergence + squared_error


def fit(
    features: Array, counts: Array, sizes: Array, adjacency: Sparse, parameters: Parameters, context: Context
) -> Array:
    """The fitted means, as the original predicts them: from one more random draw."""
    device, plan = context.device, SHORTENING.when(parameters.shortened)
    inputs, targets, log_sizes = as_tensor(features, device), as_tensor(counts, device), as_tensor(sizes, device).log()
    log_sizes, graph = log_sizes[:, None], Graph(adjacency, device)
    with seeded(context.seed(), device):
        network = Network(len(counts), counts.shape[1], parameters).to(device)
        adam = Adam(network.parameters(), parameters.learning_rate, betas=plan.betas)

        def set_rate(done: float) -> None:
            adam.rate = plan.rate(parameters.learning_rate * 0.9 ** (done * parameters.epochs / 50), done)

        train(
            lambda _: adam.descend(network.objective(inputs, targets, log_sizes, graph)),
            torch.arange(len(counts)),
            batch_size=len(counts),
            epochs=plan.steps(parameters.epochs),
            progress=context.progress,
            set_schedule=set_rate,
        )
        with torch.no_grad():
            gates, _ = network.draw_gates(inputs, graph)
            return as_array(network.log_means(network.hidden(inputs, gates, from_data=False), log_sizes).exp_())
