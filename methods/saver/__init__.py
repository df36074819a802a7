"""SAVER: predicts each gene from the others by Poisson lasso, then blends prediction and count in a posterior."""

import math
from functools import partial
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from scimc.arrays import Array
from scimc.methods import Context, Cost, Data, Family, Imputed, Method, Original, ScheduledParameters, Shape, Training

if TYPE_CHECKING:
    from scimc.methods.saver.regressions import GeneRegressions

PILOT_GENES = 100
WORTHWHILE_ROOT_GAIN = 0.5


class Parameters(ScheduledParameters):
    fast: bool = Field(
        True, description="Learn the penalty from a few hundred genes, instead of cross-validating every gene."
    )
    null_model: bool = Field(False, description="Use each gene's mean as its prior, with no regression.")
    training_cells: Annotated[int | None, Original(None)] = Field(
        5000,
        ge=100,
        le=1_000_000,
        description="The regressions are fitted on at most this many cells; automatic is all.",
    )


def impute(data: Data, parameters: Parameters, context: Context) -> Imputed:
    from scimc.methods.saver.regressions import GeneRegressions
    from scimc.numerics.statistics.gamma_poisson import posterior_means

    n_cells, n_genes = data.matrix.shape
    training_cells, notes = np.arange(n_cells), []
    if parameters.training_cells and n_cells > parameters.training_cells:
        training_cells = np.sort(context.rng.choice(n_cells, parameters.training_cells, replace=False))
        notes.append(f"The regressions were fitted on {len(training_cells):,} of the {n_cells:,} cells.")
    regressions = GeneRegressions(data.matrix, training_cells)
    if not parameters.null_model:
        if parameters.fast:
            fit_in_stages(regressions, context.part(0, 0.8))
        else:
            regressions.cross_validate(np.arange(n_genes), context.rng, context.part(0, 0.8).progress)
    coefficients = regressions.coefficients()
    values = posterior_means(data.matrix, partial(regressions.predict, coefficients), context.part(0.8, 1).progress)
    n_modelled = int(np.count_nonzero(np.diff(coefficients.indptr)))
    return Imputed(values, chosen={"genes with a regression": n_modelled}, notes=tuple(notes))


def fit_in_stages(regressions: "GeneRegressions", context: Context) -> None:
    """A gene's best correlation with a predictor foretells whether a regression is worth fitting, and its penalty."""
    correlations = regressions.best_correlations
    pilot, rest = np.split(context.rng.permutation(len(correlations)), [PILOT_GENES])
    gains, pilot_depths = regressions.cross_validate(pilot, context.rng, context.part(0, 0.1).progress)
    intercept, slope = _line(correlations[pilot], np.sqrt(gains))
    if slope <= 0:
        regressions.cross_validate(rest, context.rng, context.part(0.1, 1).progress)
        return
    cutoff = max((WORTHWHILE_ROOT_GAIN - intercept) / slope, 0)

    share = np.mean(correlations[pilot] > cutoff)
    second, rest = np.split(rest, [math.ceil(PILOT_GENES / share) if share else len(rest)])
    second = second[correlations[second] > cutoff]
    _, second_depths = regressions.cross_validate(second, context.rng, context.part(0.1, 0.2).progress)

    validated, depths = correlations[np.concatenate([pilot, second])], np.concatenate([pilot_depths, second_depths])
    telling = (validated > cutoff) & np.isfinite(depths)
    intercept, slope = _line(validated[telling], depths[telling] ** 2)
    squared_depths = intercept + slope * correlations[rest]
    worthwhile = (correlations[rest] > cutoff) & (squared_depths > 0)
    regressions.fit(rest[worthwhile], np.sqrt(squared_depths[worthwhile]), context.part(0.2, 1).progress)


def _line(x: Array, y: Array) -> tuple[float, float]:
    """The intercept and slope of least squares; level where the points cannot tell."""
    if len(x) < 2 or np.ptp(x) < 1e-6:
        return float(y.sum() / max(len(y), 1)), 0.0
    slope, intercept = np.polyfit(x, y, 1)
    return intercept, slope


def fitted_cells(shape: Shape, parameters: Parameters) -> int:
    return min(parameters.training_cells or shape.cells, shape.cells)


def cost(shape: Shape, parameters: Parameters) -> Cost:
    fitted_share = fitted_cells(shape, parameters) / max(shape.cells, 1)
    # Midway between data in which few genes predict others and data in which many do, which differ sixfold.
    regressions = (0.25 + 3e-8 * shape.entries + 1.2e-6 * shape.nonzeros) * fitted_share
    regressions *= max(fitted_share * shape.cells / 1700, 1)  # with more cells, more genes get larger models
    effort = 0 if parameters.null_model else 1 if parameters.fast else 8
    return Cost(effort * regressions + 2.5e-8 * shape.entries + 2.5e-7 * shape.nonzeros, 1.6e8 + 26 * shape.nonzeros)


METHOD = Method(
    id="saver",
    label="SAVER",
    family=Family.STATISTICAL,
    summary="Predicts each gene from the others, then weighs that prediction against the count that was observed.",
    citation="Huang et al. (2018), Nature Methods 15:539. doi:10.1038/s41592-018-0033-z",
    run=impute,
    cost=cost,
    parameters=Parameters,
    training=Training(
        "Above 5,000 cells the regressions are fitted on a sample of 5,000, which in the original is only an option.",
        work=fitted_cells,
    ),
    departures=(
        "Each cell is returned at its own depth; the original scales all to the mean depth, and adds standard errors.",
        "Cross-validation tries fewer penalties, stops after three without a gain, and standardises predictors once.",
        "No prediction exceeds the gene's highest normalised count.",
        "The weighted mean of a poorly determined variance is integrated, not sampled.",
        "If better-correlated genes gain no more from a regression, every gene is cross-validated; the original goes "
        "on with a meaningless cutoff.",
        "A gene that is constant after normalisation keeps its values; the original stops.",
    ),
)
