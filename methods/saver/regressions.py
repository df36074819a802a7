"""SAVER's regressions of genes on genes."""

import math

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from scimc.arrays import Array, Progress, Sparse, spans
from scimc.methods.saver.poisson_lasso import LARGEST_LINEAR, PoissonLassos, Predictors
from scimc.numerics.linalg.panel_products import panel_multiplier
from scimc.numerics.linalg.transposition import transposed
from scimc.numerics.neighbours.sparse_kernels import add_product
from scimc.numerics.statistics.correlation import inverse_spreads, row_moments
from scimc.numerics.statistics.gamma_poisson import size_factors_of
from scimc.numerics.threads import map_on_threads

PREDICTOR_MEAN = 0.1
FOLDS = 5
MAX_ACTIVE = 300
VALIDATED_STEP = 0.14  # of the log penalty, as are the next
UNVALIDATED_STEP = 0.6
PATIENCE = 3
BATCH_ENTRIES, BATCH_FITS = 2_000_000, 300
PREDICTORS_AT_ONCE = 128


class GeneRegressions:
    """Every gene starts with its mean for a prediction, and keeps it until it is fitted."""

    def __init__(self, counts: Sparse, training_cells: Array) -> None:
        size_factors, by_gene = size_factors_of(counts), transposed(counts)
        values = by_gene.data / size_factors[by_gene.indices]
        normalised = sparse.csr_array((values, by_gene.indices, by_gene.indptr), by_gene.shape)
        self._training = normalised[:, training_cells].astype(np.float32)
        self._highest = np.log(normalised.max(axis=1).toarray())
        self._intercepts = np.log(normalised.mean(axis=1))
        self._fitted: list[tuple[Array, Array, Array]] = []  # coefficients, with their genes and predictors

        chosen = np.flatnonzero(by_gene.sum(axis=1, dtype=np.float64) >= PREDICTOR_MEAN * len(size_factors))
        self._predictor_genes, self._place_as_predictor = chosen, np.full(by_gene.shape[0], -1)
        self._place_as_predictor[chosen] = np.arange(len(chosen))
        self._logs, self._log_sizes = by_gene[chosen].log1p(), np.log(size_factors).astype(np.float32)
        predictors = self._logs[:, training_cells].toarray() - self._log_sizes[training_cells]
        self._centres, self._spreads = predictors.mean(axis=1), predictors.std(axis=1)
        self._spreads[self._spreads < 1e-6] = np.inf
        predictors -= self._centres[:, None]
        predictors /= self._spreads[:, None]
        self._predictors, self._for_lassos = predictors, Predictors(predictors)
        self.best_correlations = self._best_correlations()

    def cross_validate(self, genes: Array, rng: np.random.Generator, progress: Progress) -> tuple[Array, Array]:
        """Fit each gene at its best penalty.

        Returns each one's gain in standard errors, and its depth: the log of its largest penalty over the best.
        A gene that cannot be fitted gains 0 at a depth of NaN.
        """
        gains, depths = np.zeros(len(genes)), np.full(len(genes), np.nan)
        batches = self._batches(len(genes), FOLDS + 1)

        def validate(task: tuple[slice, np.random.Generator]) -> int:
            batch, own_rng = task
            responses = self._training[genes[batch]].toarray()
            folds = own_rng.permuted(np.broadcast_to(np.arange(responses.shape[1]) % FOLDS, responses.shape), axis=1)
            held_out = folds[:, None, :] == np.arange(FOLDS + 1)[:, None]  # the last fit holds nothing out
            usable = ((responses[:, None] > 0) & ~held_out).any(axis=2).all(axis=1)
            places = batch.start + np.flatnonzero(usable & (self.best_correlations[genes[batch]] > 0))
            if len(places) and responses.shape[1] >= FOLDS:
                gains[places], depths[places] = self._validate_batch(genes[places], held_out[places - batch.start])
            return batch.stop

        for done in map_on_threads(validate, zip(batches, rng.spawn(len(batches)), strict=True)):
            progress(done / len(genes))
        return gains, depths

    def fit(self, genes: Array, depths: Array, progress: Progress) -> None:
        """Fit each gene at its largest penalty times exp(-depth)."""

        def fit_batch(batch: slice) -> int:
            some, goals = genes[batch], depths[batch]
            lassos, _, largest = self._lassos(some, np.zeros((len(some), 1, self._training.shape[1]), bool))
            reached, waiting = np.zeros(len(some)), np.arange(len(some))
            # The penalties on the way only give the last a good start, so they are not solved to the end.
            while len(waiting := waiting[goals[waiting] > reached[waiting] + UNVALIDATED_STEP]):
                reached[waiting] += UNVALIDATED_STEP
                lassos.solve(waiting, largest[waiting] * np.exp(-reached[waiting]), roughly=True)
                is_large = np.count_nonzero(lassos.coefficients, axis=1) > MAX_ACTIVE
                goals = np.where(is_large, reached, goals)
            lassos.solve(np.arange(len(some)), largest * np.exp(-goals))
            self._keep(some, lassos.coefficients, lassos.intercepts)
            return batch.stop

        for done in map_on_threads(fit_batch, self._batches(len(genes), 1)):
            progress(done / len(genes))

    def coefficients(self) -> Sparse:
        """Genes by predictors."""
        shape = len(self._intercepts), len(self._predictors)
        if not self._fitted:
            return sparse.csr_array(shape, dtype=np.float32)
        values, genes, predictors = map(np.concatenate, zip(*self._fitted, strict=True))
        return sparse.csr_array((values, (genes, predictors)), shape, np.float32)

    def predict(self, coefficients: Sparse, genes: slice) -> Array:
        """Genes by all cells."""
        own, intercepts, highest = coefficients[genes], self._intercepts[genes, None], self._highest[genes, None]
        means = np.empty((own.shape[0], len(self._log_sizes)), np.float32)
        means[:] = np.exp(np.clip(intercepts, -LARGEST_LINEAR, highest))
        modelled = np.flatnonzero(np.diff(own.indptr))
        linear = add_product(own[modelled], self._logs, np.outer(-own[modelled].sum(axis=1), self._log_sizes))
        linear += intercepts[modelled].astype(np.float32)
        means[modelled] = np.exp(np.clip(linear, -LARGEST_LINEAR, highest[modelled].astype(np.float32)))
        return means

    def _best_correlations(self) -> Array:
        """The predictors are centred, so the responses need not be, and stay sparse."""
        n_genes, n_cells = self._training.shape
        batches, best = spans(len(self._predictors), PREDICTORS_AT_ONCE), np.zeros(n_genes)
        multiply = panel_multiplier(self._training, PREDICTORS_AT_ONCE, len(batches))
        for batch in batches:
            products = np.abs(multiply(self._predictors[batch].T))
            products[self._predictor_genes[batch], np.arange(products.shape[1])] = 0
            np.maximum(best, products.max(axis=1), out=best)
        return best * inverse_spreads(row_moments(self._training), n_cells) / math.sqrt(n_cells)

    def _validate_batch(self, genes: Array, held_out: Array) -> tuple[Array, Array]:
        """The folds go down the path in step, and a gene stops once its error has stopped falling."""
        lassos, responses, largest = self._lassos(genes, held_out)
        n_predictors, n_cells = self._predictors.shape
        deepest = math.log(10_000 if n_cells >= n_predictors else 100)
        problems = np.arange(len(lassos.linear)).reshape(len(genes), FOLDS + 1)
        folds, fold_sizes = held_out.argmax(axis=1), held_out[0, :FOLDS].sum(axis=1)
        saturated = xlogy(responses, responses) - responses
        coefficients, intercepts = np.zeros((len(genes), n_predictors), np.float32), np.zeros(len(genes))
        first, (gains, depths), lowest = None, np.zeros((2, len(genes))), np.full(len(genes), np.inf)
        waiting = np.arange(len(genes))
        for depth in np.arange(0, deepest, VALIDATED_STEP):
            lassos.solve(problems[waiting].ravel(), np.repeat(largest[waiting] * math.exp(-depth), FOLDS + 1))
            linear = lassos.linear[problems[waiting, :1] + folds[waiting], np.arange(n_cells)].astype(np.float64)
            deviances = 2 * (saturated[waiting] - responses[waiting] * linear + np.exp(linear.clip(max=LARGEST_LINEAR)))
            errors = deviances.mean(axis=1)
            fold_errors = np.einsum("gc,gfc->gf", deviances, held_out[waiting, :FOLDS]) / fold_sizes
            spreads = np.sqrt((fold_errors - errors[:, None]) ** 2 @ fold_sizes / n_cells / (FOLDS - 1))
            first = errors if first is None else first

            better = errors < lowest[waiting]
            improved, full_fits = waiting[better], problems[waiting[better], FOLDS]
            lowest[improved], depths[improved] = errors[better], depth
            gains[improved] = (first[improved] - errors[better]) / np.maximum(spreads[better], 1e-12)
            coefficients[improved], intercepts[improved] = lassos.coefficients[full_fits], lassos.intercepts[full_fits]
            small = np.count_nonzero(lassos.coefficients[problems[waiting, FOLDS]], axis=1) <= MAX_ACTIVE
            waiting = waiting[small & (depth - depths[waiting] < (PATIENCE - 0.5) * VALIDATED_STEP)]
            if not len(waiting):
                break
        modelled = depths > 0
        self._keep(genes[modelled], coefficients[modelled], intercepts[modelled])
        return gains, depths

    def _lassos(self, genes: Array, held_out: Array) -> tuple[PoissonLassos, Array, Array]:
        """A problem for each gene and fit of `held_out`, the responses scaled to mean 1, and the largest penalties."""
        responses = self._training[genes].toarray()
        responses /= responses.mean(axis=1, keepdims=True)
        n_fits, used = held_out.shape[1], ~held_out.reshape(-1, held_out.shape[2])
        lassos = PoissonLassos(
            self._for_lassos,
            np.repeat(responses, n_fits, axis=0),
            used / used.sum(axis=1, keepdims=True, dtype=np.float32),
            np.repeat(self._place_as_predictor[genes], n_fits),
        )
        return lassos, responses, self.best_correlations[genes] * responses.std(axis=1)

    def _keep(self, genes: Array, coefficients: Array, intercepts: Array) -> None:
        """Store fits in terms of the predictors and responses as they were before scaling."""
        rows, predictors = np.nonzero(coefficients)
        values = coefficients[rows, predictors] / self._spreads[predictors]
        self._fitted.append((values, genes[rows], predictors))
        offsets = np.bincount(rows, values * self._centres[predictors], len(genes))
        self._intercepts[genes] = intercepts - offsets + np.log(self._training[genes].mean(axis=1))

    def _batches(self, n_genes: int, fits_per_gene: int) -> list[slice]:
        return spans(n_genes, min(BATCH_FITS, BATCH_ENTRIES // max(self._predictors.shape)) // fits_per_gene)
