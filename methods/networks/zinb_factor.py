"""The model behind zinb-factor: ln mean = cell offset + gene offset + factors @ loadings.

Cells and genes play the same part, so one Newton step serves both. Each keeps a Gaussian posterior (variational Bayes
on the working response), and the priors are learnt from those posteriors.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from scimc.numerics.dropout_model import Curve

LOG_MEAN_RANGE = (-20, 25)
LARGEST_STEP = 2.0  # in any log mean
OFFSET_PRECISION = 0.01
TAIL_DEGREES = 4  # of the loadings' t prior: markers are far out


@dataclass(frozen=True)
class Side:
    """Cells or genes, a row each. Slices share memory."""

    coefficients: Tensor  # the offset, then the factors or loadings
    moments: Tensor  # the posterior mean of r r' for r = (1, factors), as its packed upper triangle

    @classmethod
    def certain(cls, coefficients: Tensor) -> Self:
        regressors = _regressors(coefficients)
        return cls(coefficients, _packed(regressors[:, :, None] * regressors[:, None]))

    def __getitem__(self, rows: slice | Tensor) -> "Side":
        return Side(self.coefficients[rows], self.moments[rows])

    def __len__(self) -> int:
        return len(self.coefficients)

    @property
    def rank(self) -> int:
        return self.coefficients.shape[1] - 1

    def transformed(self, matrix: Tensor, shift: Tensor | None = None) -> "Side":
        """With `(factors - shift) @ matrix` for factors."""
        whole = torch.block_diag(matrix.new_ones(1, 1), matrix)
        if shift is not None:
            whole[0, 1:] = -shift @ matrix
        coefficients = _regressors(self.coefficients) @ whole
        coefficients[:, 0] = self.coefficients[:, 0]
        return Side(coefficients, _packed(whole.T @ _unpacked(self.moments, self.rank + 1) @ whole))

    def spread(self, weights: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The mean and covariance of the factors, their uncertainty included."""
        weights = torch.ones_like(self.moments[:, 0]) if weights is None else weights
        moments = _unpacked(weights @ self.moments, self.rank + 1)
        mean = moments[0, 1:] / moments[0, 0]
        return mean, (moments[1:, 1:] - moments[0, 0] * mean.outer(mean)) / len(self)


class Prior(NamedTuple):
    """On the factors or loadings: Gaussian, or with `heavy_tails` a multivariate t."""

    mean: Tensor
    precision: Tensor
    heavy_tails: bool

    @classmethod
    def standard(cls, rank: int, device: torch.device | str) -> "Prior":
        return cls(torch.zeros(rank, device=device), torch.eye(rank, device=device), False)

    def learnt_from(self, side: Side) -> "Prior":
        mean, covariance = side.spread(self.weights(side))
        return Prior(mean, torch.linalg.inv(covariance + 1e-6 * torch.eye(side.rank, device=mean.device)), True)

    def weights(self, side: Side) -> Tensor:
        """What multiplies the precision for each row."""
        if not self.heavy_tails:
            return torch.ones_like(side.moments[:, 0])
        centring = torch.cat([-self.mean[None], torch.eye(side.rank, device=self.mean.device)])
        form = centring @ self.precision @ centring.T
        distances = side.moments @ _packed(2 * form - form.diag().diag())
        return (TAIL_DEGREES + side.rank) / (TAIL_DEGREES + distances.clamp_min(0))


class Noise(NamedTuple):
    dispersions: Tensor  # shaped to broadcast over the counts
    curve: Curve | None

    def kept(self, counts: Tensor, log_means: Tensor, pooled: Tensor) -> Tensor:
        """The chance that each entry is no dropout, given its count. `pooled` is 1 + dispersion * mean."""
        assert self.curve
        log_odds = pooled.log().div_(self.dispersions).add_(log_means, alpha=self.curve.slope)
        return torch.maximum(log_odds.add_(self.curve.intercept).neg_().sigmoid_(), counts.sign())

    def score_and_weight(self, counts: Tensor, log_means: Tensor) -> tuple[Tensor, Tensor]:
        """The log likelihood's slope in each log mean, and its expected curvature."""
        means = log_means.exp()
        pooled = (means * self.dispersions).add_(1)
        score, weight = (counts - means).div_(pooled), means.div_(pooled)
        if self.curve:
            intercept, slope = self.curve
            kept = self.kept(counts, log_means, pooled)
            survival = (log_means * -slope).sub_(intercept).sigmoid_()
            score.mul_(kept).add_(survival - kept, alpha=slope)
            weight.mul_(kept).addcmul_(survival, 1 - survival, value=slope**2)
        return score, weight


def log_means(rows: Side, columns: Side) -> Tensor:
    offsets = columns.coefficients[:, 0]
    return torch.addmm(offsets, rows.coefficients, _regressors(columns.coefficients).T).clamp_(*LOG_MEAN_RANGE)


def newton_step(counts: Tensor, seen: Tensor | None, rows: Side, columns: Side, prior: Prior, noise: Noise) -> None:
    """Improve `rows` in place, from their counts in all `columns`. Entries where `seen` is 0 count for nothing."""
    regressors, size = _regressors(columns.coefficients), rows.rank + 1
    own_part = rows.coefficients @ regressors.T
    score, weight = noise.score_and_weight(counts, (own_part + columns.coefficients[:, 0]).clamp_(*LOG_MEAN_RANGE))
    if seen is not None:
        score, weight = score.mul_(seen), weight.mul_(seen)
    curvature = _unpacked(weight @ columns.moments, size)
    pull = score.addcmul_(weight, own_part) @ regressors

    tightness = prior.weights(rows)
    curvature[:, 1:, 1:] += tightness[:, None, None] * prior.precision
    pull[:, 1:] += tightness[:, None] * (prior.precision @ prior.mean)
    # The offset is only held back, not drawn to any value.
    curvature[:, 0, 0] += OFFSET_PRECISION
    pull[:, 0] += OFFSET_PRECISION * rows.coefficients[:, 0]
    covariance = torch.linalg.inv_ex(curvature.double()).inverse
    step = (covariance @ pull.double()[:, :, None])[:, :, 0].float() - rows.coefficients

    reach = torch.mm(step, regressors.T, out=own_part).abs_().amax(dim=1, keepdim=True)
    rows.coefficients.addcdiv_(step, (reach / LARGEST_STEP).clamp_min_(1))
    updated = _regressors(rows.coefficients)
    moments = updated[:, :, None] * updated[:, None]
    moments[:, 1:, 1:] += covariance[:, 1:, 1:]
    rows.moments.copy_(_packed(moments))


def on_principal_axes(cells: Side, genes: Side) -> tuple[Side, Side]:
    """The same means, from centred and white factors in order of strength. This also hastens the priors' learning."""
    centre, covariance = cells.spread()
    root = torch.linalg.cholesky(covariance + 1e-6 * torch.eye(cells.rank, device=centre.device))
    loadings = genes.coefficients[:, 1:] @ root
    axes = torch.linalg.eigh(loadings.T @ loadings).eigenvectors.flip(1)
    turned = genes.transformed(root @ axes)
    turned.coefficients[:, 0] += genes.coefficients[:, 1:] @ centre
    return cells.transformed(torch.linalg.inv(root).T @ axes, centre), turned


def _regressors(coefficients: Tensor) -> Tensor:
    return torch.cat([torch.ones_like(coefficients[:, :1]), coefficients[:, 1:]], dim=1)


def _packed(matrices: Tensor) -> Tensor:
    size = matrices.shape[-1]
    rows, columns = torch.triu_indices(size, size, device=matrices.device)
    return matrices.flatten(-2).index_select(-1, rows * size + columns)


def _unpacked(packed: Tensor, size: int) -> Tensor:
    index = torch.arange(size, device=packed.device)
    low, high = torch.minimum(index[:, None], index), torch.maximum(index[:, None], index)
    places = low * (2 * size - low - 1) // 2 + high
    return packed.index_select(-1, places.flatten()).unflatten(-1, (size, size))
