"""Fits zinb-factor: tunes it on held-out entries of a sample, then extends it to all cells and genes, in blocks."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from methods.core.record import Context
from methods.networks.zinb_factor import Noise, Prior, Side, log_means, newton_step, on_principal_axes
from scimc.arrays import Array, Sparse, spans
from scimc.matrices.units import cell_totals
from scimc.numerics.decomposition import randomised_svd
from scimc.numerics.dropout_model import CURVE_ENTRIES, CoarseModel, Curve, fit_curve
from scimc.numerics.likelihoods import NegativeBinomial
from scimc.numerics.training import PASS_ENTRIES, Rows, as_array, as_tensor

HELD_OUT_SHARE = 0.05
STRATUM_GENES = 500  # genes of like abundance that share a prior
EXTENSION_STEPS = 5
DISPERSION_PRIOR = 2.0  # the precision of ln dispersion around its stratum's
DISPERSION_RANGE = (1e-3, 30)


@dataclass
class Fit:
    cells: Side
    genes: Side
    dispersions: Tensor
    curve: Curve | None

    def keep_factors(self, rank: int) -> None:
        leading = torch.eye(self.cells.rank, device=self.dispersions.device)[:, :rank]
        self.cells, self.genes = self.cells.transformed(leading), self.genes.transformed(leading)


def blocks(n_rows: int, n_columns: int, device: str) -> list[slice]:
    return spans(n_rows, max(PASS_ENTRIES[device] // n_columns, 32))


def first_guess(start: CoarseModel, rank: int, held_out: Array, context: Context) -> Fit:
    """Factors from the residuals of one population. Loadings start at zero, with their prior to be learnt."""
    residuals = start.residuals()
    residuals.flat[held_out] = 0
    factors = randomised_svd(residuals, rank, context.rng, iterations=3, centre=True).left
    cells = np.column_stack([np.log(start.sizes), factors * np.sqrt(len(factors))])
    genes = np.zeros((start.counts.shape[1], cells.shape[1]))
    genes[:, 0] = np.log(start.profiles[0])
    sides = (Side.certain(as_tensor(coefficients, context.device)) for coefficients in (cells, genes))
    return Fit(*sides, as_tensor(start.dispersions, context.device), start.curve)


class Tuner:
    """Alternates between genes and cells on a dense sample, of which some entries are held out."""

    def __init__(self, counts: Array, fit: Fit, held_out: Array, context: Context) -> None:
        self.fit, self.device = fit, context.device
        self.by_cell, self.by_gene = as_tensor(counts, self.device), as_tensor(counts.T, self.device)
        self.held_out = torch.as_tensor(held_out, device=self.device)
        self.seen_by_cell = torch.ones_like(self.by_cell)
        self.seen_by_cell.view(-1)[self.held_out] = 0
        self.seen_by_gene = self.seen_by_cell.T.contiguous()
        seen = np.setdiff1d(context.rng.choice(counts.size, min(counts.size, CURVE_ENTRIES), replace=False), held_out)
        self.curve_entries = torch.as_tensor(seen, device=self.device)
        standard = Prior.standard(fit.cells.rank, self.device)
        self.prior = standard._replace(precision=standard.precision * 4 * fit.cells.rank)

    def show_all(self) -> None:
        self.seen_by_cell.fill_(1)
        self.seen_by_gene.fill_(1)

    def sweep(self) -> None:
        fit = self.fit
        typical = fit.dispersions.log().mean()
        for genes in blocks(*self.by_gene.shape, self.device):
            counts, seen = self.by_gene[genes], self.seen_by_gene[genes]
            noise = Noise(fit.dispersions[genes, None], fit.curve)
            newton_step(counts, seen, fit.genes[genes], fit.cells, self.prior, noise)
            dispersion_step(counts, seen, log_means(fit.genes[genes], fit.cells), noise, typical)
        standard, noise = Prior.standard(fit.cells.rank, self.device), Noise(fit.dispersions, fit.curve)
        for cells in blocks(*self.by_cell.shape, self.device):
            newton_step(self.by_cell[cells], self.seen_by_cell[cells], fit.cells[cells], fit.genes, standard, noise)
        if fit.curve:
            self._refit_curve(fit.curve)
        self.prior = self.prior.learnt_from(fit.genes)
        fit.cells, fit.genes = on_principal_axes(fit.cells, fit.genes)
        self.prior = Prior.standard(fit.cells.rank, self.device).learnt_from(fit.genes)
        for _ in range(3):
            self.prior = self.prior.learnt_from(fit.genes)

    def held_out_losses(self) -> Array:
        """Mean loss with the first 0, 1, 2... factors."""
        counts, terms, dispersions = self._entries(self.held_out)
        predicted, curve = terms.cumsum(dim=1).clamp_(-20, 25), self.fit.curve
        logits = None if curve is None else curve.intercept + curve.slope * predicted
        return as_array(
            NegativeBinomial(predicted, 1 / dispersions[:, None], logits).loss(counts[:, None]).double().mean(dim=0)
        )

    def _entries(self, places: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Their counts, the terms of their log means (offsets first) and their dispersions."""
        cells, genes = places // self.by_cell.shape[1], places % self.by_cell.shape[1]
        of_cells, of_genes = self.fit.cells.coefficients[cells], self.fit.genes.coefficients[genes]
        terms = of_cells * of_genes
        terms[:, 0] = of_cells[:, 0] + of_genes[:, 0]
        return self.by_cell[cells, genes], terms, self.fit.dispersions[genes]

    def _refit_curve(self, curve: Curve) -> None:
        counts, terms, dispersions = self._entries(self.curve_entries)
        predicted = terms.sum(dim=1).clamp_(-20, 25)
        zero_chance = (1 + dispersions * predicted.exp()) ** (-1 / dispersions)
        self.fit.curve = fit_curve(as_array(counts == 0), as_array(predicted), as_array(zero_chance), curve)


def dispersion_step(counts: Tensor, seen: Tensor | None, predicted: Tensor, noise: Noise, typical: Tensor) -> None:
    """One Newton step, in place, on the log dispersion of each gene, here a row."""
    theta = 1 / noise.dispersions
    logits = None if noise.curve is None else noise.curve.intercept + noise.curve.slope * predicted
    slopes = NegativeBinomial(predicted, theta, logits).gradients(counts)[1].mul_(theta)
    if seen is not None:
        slopes.mul_(seen)
    pull = slopes.sum(dim=1, keepdim=True) - DISPERSION_PRIOR * (noise.dispersions.log() - typical)
    step = pull / (slopes.square_().sum(dim=1, keepdim=True) + DISPERSION_PRIOR)
    noise.dispersions.mul_(step.clamp_(-1, 1).exp_()).clamp_(*DISPERSION_RANGE)


def extend_to_cells(fit: Fit, counts: Sparse, sample: Array, context: Context) -> None:
    """Place every cell of `counts` by the loadings that were fitted to those in `sample`."""
    rows, rank = Rows(counts, context.device), fit.cells.rank
    depths = as_tensor(np.log1p(cell_totals(counts)), context.device)
    coefficients = torch.zeros(len(depths), rank + 1, device=context.device)
    places = torch.as_tensor(sample, device=context.device)
    coefficients[:, 0] = depths + (fit.cells.coefficients[:, 0] - depths[places]).mean()
    coefficients[places] = fit.cells.coefficients
    fit.cells, everyone = Side.certain(coefficients), rows.all()
    prior, noise = Prior.standard(rank, context.device), Noise(fit.dispersions, fit.curve)
    for cells in blocks(*counts.shape, context.device):
        block = rows[everyone[cells]]
        for _ in range(EXTENSION_STEPS):
            newton_step(block, None, fit.cells[cells], fit.genes, prior, noise)
        context.progress(cells.stop / len(everyone))


def extend_to_genes(fit: Fit, by_gene: Rows, fitted: Array, totals: Array, prior: Prior, context: Context) -> None:
    """Regress every gene on the factors. Genes go from abundant to rare, each stratum with a prior of its own."""
    device, n_cells = context.device, by_gene.shape[1]
    coefficients = torch.zeros(len(totals), fit.cells.rank + 1, device=device)
    coefficients[:, 0] = as_tensor(np.log(totals), device) - fit.cells.coefficients[:, 0].logsumexp(dim=0)
    typical = fit.dispersions.log().mean()
    dispersions = typical.exp().repeat(len(totals))
    places = torch.as_tensor(fitted, device=device)
    coefficients[places], dispersions[places] = fit.genes.coefficients, fit.dispersions
    genes = Side.certain(coefficients)

    order = torch.as_tensor(np.argsort(-totals, kind="stable"), device=device)
    strata = order.tensor_split(max(len(order) // STRATUM_GENES, 1))
    for done, members in enumerate(strata, 1):
        stratum, spreads = genes[members], dispersions[members, None]
        parts = [(part, by_gene[members[part]]) for part in blocks(len(members), n_cells, device)]
        for step in range(EXTENSION_STEPS):
            for part, counts in parts:
                noise = Noise(spreads[part], fit.curve)
                newton_step(counts, None, stratum[part], fit.cells, prior, noise)
                if step:
                    dispersion_step(counts, None, log_means(stratum[part], fit.cells), noise, typical)
            prior, typical = prior.learnt_from(stratum), spreads.log().mean()
        genes.coefficients[members], genes.moments[members] = stratum.coefficients, stratum.moments
        dispersions[members] = spreads[:, 0]
        context.progress(done / len(strata))
    fit.genes, fit.dispersions = genes, dispersions


def expression(fit: Fit, counts: Tensor, genes: slice) -> Tensor:
    """Genes by cells: the values whose ln(1 + x) is expected, given the model and each entry's own count."""
    predicted, noise = log_means(fit.genes[genes], fit.cells), Noise(fit.dispersions[genes, None], fit.curve)
    means = predicted.exp()
    pooled = (means * noise.dispersions).add_(1)
    if fit.curve:
        lost = 1 - noise.kept(counts, predicted, pooled)
        return _typical_value(means, pooled).log1p_().mul_(lost).expm1_().add_(counts)
    scale = means.div_(pooled)
    return _typical_value((counts * noise.dispersions).add_(1).mul_(scale), scale.mul_(noise.dispersions))


def _typical_value(mean: Tensor, variance_over_mean: Tensor) -> Tensor:
    """exp(E ln(1 + x)) - 1, to second order, in a form that stays positive."""
    return (variance_over_mean / (mean + 1)).add_(1).rsqrt_().mul_(mean)
