"""Fits zinb-factor: tunes it on a sample, places all cells as they stream by, then regresses every gene on them.

The cells are in no order, so the first few are a fair sample. Only those are ever in memory together.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from scimc.arrays import Array, Sparse
from scimc.data.sparse_rows import row_blocks
from scimc.methods import Context, Stream
from scimc.methods.zinb_factor.mixture import Mixture
from scimc.methods.zinb_factor.model import Columns, Prior, Side, dispersion_step, newton_step
from scimc.methods.zinb_factor.noise import Noise, within_range
from scimc.methods.zinb_factor.parameters import Parameters
from scimc.methods.zinb_factor.tuning import Tuned, blocks_of, tune
from scimc.numerics.clustering.kmeans import kmeans
from scimc.numerics.linalg.transposition import transposed
from scimc.numerics.networks.rows import Rows
from scimc.numerics.networks.training import as_array, as_tensor
from scimc.numerics.statistics.dropout_model import Curve
from scimc.numerics.threads import map_on_threads, run_on_threads

MOST_STEPS = 7
MANY_CELLS = 8000  # with fewer, the priors learn slowly, so every gene takes another step
ABUNDANT_STRATA = 6  # these hold the markers, which a prior that has not settled would shrink, and take three more
SETTLED_STEP = 9  # its squared length in standard errors; the next would be a small part of one
SETTLED_DISPERSION = 0.3  # a step in its log
STRATUM_GENES = 500  # genes of like abundance, which share a prior


@dataclass(frozen=True)
class Fit:
    cells: Tensor  # the offset, then the factors
    genes: Tensor  # the offset, then the loadings
    dispersions: Tensor
    curve: Curve | None
    inflation: float
    sweeps: int
    is_from_sample: bool  # the genes were fitted to only the first cells


def fit_factors(stream: Stream, parameters: Parameters, context: Context) -> tuple[Fit, Rows]:
    """With the counts, by gene, of the cells that the genes were fitted to."""
    n_cells, n_genes = stream.shape
    n_fitted = min(max(parameters.fitting_cells, parameters.tuning_cells), n_cells)
    counts = stream.of_cells(np.arange(n_fitted))
    genes = _most_deviant(counts, stream.totals[:n_fitted], parameters.tuning_genes)
    sample = counts[: parameters.tuning_cells][:, genes].toarray()
    by_gene = Rows(transposed(counts), context.device)
    del counts

    work = np.cumsum([10 * sample.size, 2 * n_cells * len(genes), n_fitted * n_genes])
    tuned_at, placed_at, _ = (work / work[-1]).tolist()
    tuned = tune(sample, parameters, context.part(0, tuned_at))
    placing = Placing(tuned, sample, context)
    coefficients, fitted, totals = placing.place_all(stream, genes, n_fitted, context.part(tuned_at, placed_at))
    rates = as_tensor(np.log(totals), context.device) - coefficients[:, 0].logsumexp(dim=0)
    loadings, dispersions = _regress_genes(tuned, fitted, by_gene, genes, rates, context.part(placed_at, 1))
    return Fit(
        coefficients, loadings, dispersions, tuned.curve, tuned.inflation, tuned.sweeps, n_fitted < n_cells
    ), by_gene


def _most_deviant(counts: Sparse, cell_totals: Array, n_genes: int) -> Array:
    """The genes that one profile, scaled to each cell's depth, fits worst by Poisson deviance."""

    def sums(part: tuple[slice, Sparse]) -> Array:
        cells, block = part
        shares = block.data / np.repeat(cell_totals[cells].astype(np.float32), np.diff(block.indptr))
        terms = block.data, block.data * np.log(shares)
        return np.array([np.bincount(block.indices, own, block.shape[1]) for own in terms])

    totals, deviances = np.sum(list(map_on_threads(sums, row_blocks(counts))), axis=0)
    seen = np.flatnonzero(totals)
    deviances = deviances[seen] - totals[seen] * np.log(totals[seen] / totals.sum())
    return np.sort(seen[np.argsort(-deviances, kind="stable")[:n_genes]])


class Placing:
    """Finds any cell's factors, from its counts of the genes that were tuned."""

    def __init__(self, tuned: Tuned, sample: Array, context: Context) -> None:
        self.tuned, self.device, self.noise = tuned, context.device, Noise(tuned.dispersions, tuned.curve)
        counts, coefficients = as_tensor(sample, self.device), tuned.cells.coefficients
        self.genes = Columns.of(tuned.genes, tuned.cells, counts, self.noise)
        centres = kmeans(as_array(coefficients[:, 1:]), tuned.cells.rank + 1, context.rng, starts=3).centres
        self.centres = as_tensor(centres, self.device)
        self.mixture = Mixture.learnt_from(tuned.cells, self.centres)

        loadings = tuned.genes.coefficients
        log_means = within_range(self.centres @ loadings[:, 1:].T + loadings[:, 0])
        self.log_totals, self.log_shares = log_means.logsumexp(dim=1), log_means.log_softmax(dim=1)
        self.offset_shift = 0.0
        self.offset_shift = float((coefficients[:, 0] - self._first_guess(counts)[:, 0]).mean())

    def place_all(self, stream: Stream, genes: Array, n_kept: int, context: Context) -> tuple[Tensor, Side, Array]:
        """Every cell's coefficients, the first few cells' posteriors, and each gene's total."""

        def place(cells: slice) -> tuple[Side, Array]:
            counts = stream.of_cells(np.arange(cells.start, cells.stop))
            placed = self._place(as_tensor(counts[:, genes].toarray(), self.device), self.tuned.cells[cells])
            return placed, np.ones(counts.shape[0]) @ counts

        blocks, tuned = blocks_of(stream.shape[0], len(genes), self.device), self.tuned.cells
        coefficients = tuned.coefficients.new_empty(stream.shape[0], tuned.rank + 1)
        moments, totals = tuned.moments.new_empty(n_kept, tuned.moments.shape[1]), np.zeros(stream.shape[1])
        for cells, (placed, own_totals) in zip(blocks, map_on_threads(place, blocks), strict=True):
            coefficients[cells], moments[cells] = placed.coefficients, placed.moments[: len(moments[cells])]
            totals += own_totals
            context.progress(cells.stop / stream.shape[0])
        return coefficients, Side(coefficients[:n_kept], moments), totals

    def _place(self, counts: Tensor, known: Side) -> Side:
        """The first of these cells may be `known` from the tuning."""
        cells = Side.certain(self._first_guess(counts))
        cells[: len(known)] = known
        standard, unsettled = Prior.standard(cells.rank, self.device), torch.arange(len(cells), device=self.device)
        for _ in range(MOST_STEPS):
            some = cells[unsettled]
            lengths = self._step(counts if len(some) == len(cells) else counts[unsettled], some, standard)
            cells[unsettled] = some
            if not len(unsettled := unsettled[lengths > SETTLED_STEP]):
                break
        self._step(counts, cells, self.mixture.prior_for(cells))
        return cells

    def _step(self, counts: Tensor, cells: Side, prior: Prior) -> Tensor:
        return newton_step(
            self.genes.predictors.block(counts, cells.coefficients), cells, self.genes, prior, self.noise
        )

    def _first_guess(self, counts: Tensor) -> Tensor:
        """The centre under which the counts are likeliest, at the cell's own depth."""
        best = (self.log_shares @ counts.T).argmax(dim=0)
        offsets = counts.sum(dim=1).log1p() - self.log_totals[best] + self.offset_shift
        return torch.cat([offsets[:, None], self.centres[best]], dim=1)


def _regress_genes(
    tuned: Tuned, cells: Side, by_gene: Rows, known: Array, rates: Tensor, context: Context
) -> tuple[Tensor, Tensor]:
    """Their coefficients and dispersions. Genes go from abundant to rare, each stratum with a prior of its own."""
    coefficients = rates.new_zeros(len(rates), cells.rank + 1)
    coefficients[:, 0], places = rates, torch.as_tensor(known, device=context.device)
    prior, typical = tuned.gene_prior, tuned.dispersions.log().mean()
    dispersions = typical.exp().repeat(len(rates))
    coefficients[places], dispersions[places] = tuned.genes.coefficients, tuned.dispersions

    strata = rates.argsort(descending=True, stable=True).tensor_split(max(len(rates) // STRATUM_GENES, 1))
    for number, members in enumerate(strata):
        genes, noise = Side.certain(coefficients[members]), Noise(dispersions[members, None], tuned.curve)
        blocks = blocks_of(len(members), len(cells), context.device)
        counts = list(map_on_threads(by_gene.__getitem__, [members[span] for span in blocks]))
        columns = Columns.of(cells, genes[blocks[0]], counts[0], noise.of_rows(blocks[0]), number)
        parts = [
            _Regression(own, genes[span], noise.of_rows(span), columns)
            for own, span in zip(counts, blocks, strict=True)
        ]
        fewest_steps = 2 + (len(cells) < MANY_CELLS) + 3 * (number < ABUNDANT_STRATA)
        for step in range(MOST_STEPS):
            if not (parts := [part for part in parts if len(part.unsettled)]):
                break
            take_step = partial(_Regression.step, prior=prior, typical=typical, is_first=step == 0)
            run_on_threads(partial(take_step, may_settle=step + 1 >= fewest_steps), parts)
            prior, typical = prior.learnt_from(genes), noise.dispersions.log().mean()
        coefficients[members], dispersions[members] = genes.coefficients, noise.dispersions[:, 0]
        context.progress((number + 1) / len(strata))
    return coefficients, dispersions


class _Regression:
    """Of a block of genes, which are improved in place. After a few steps, only those go on that still move."""

    def __init__(self, counts: Tensor, genes: Side, noise: Noise, cells: Columns) -> None:
        self.counts, self.genes, self.noise, self.cells = counts, genes, noise, cells
        self.unsettled = torch.arange(len(genes), device=counts.device)

    def step(self, prior: Prior, typical: Tensor, is_first: bool, may_settle: bool) -> None:
        rows = self.unsettled
        genes, noise = self.genes[rows], self.noise.of_rows(rows)
        counts = self.counts if len(rows) == len(self.genes) else self.counts[rows]
        block = self.cells.predictors.block(counts, genes.coefficients)
        if not is_first:
            dispersion_step(block, noise, typical)
        is_moving = newton_step(block, genes, self.cells, prior, noise) > SETTLED_STEP
        is_moving |= (noise.dispersions / self.noise.dispersions[rows]).log()[:, 0].abs() > SETTLED_DISPERSION
        self.genes[rows], self.noise.dispersions[rows] = genes, noise.dispersions
        if may_settle:
            self.unsettled = rows[is_moving]
