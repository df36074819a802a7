"""ALRA: a low-rank approximation, thresholded gene by gene so that true zeros survive."""

import math

import numpy as np
from pydantic import Field

from scimc.arrays import Array, Sparse
from scimc.data.blocks import BlockMatrix
from scimc.data.units import LOG_PER_10K
from scimc.methods import Context, Cost, Data, Family, Imputed, Method, MethodParameters, Shape
from scimc.numerics.linalg.decomposition import randomised_svd
from scimc.numerics.linalg.transposition import transposed
from scimc.numerics.neighbours.selection import smallest

WHOLE_CELL = math.log1p(9_999)  # just under it, whatever the rounding
SPECTRUM_LENGTH = 100
FALLBACK_RANK = 2
SHOWN_BEYOND_RANK = 10


class Parameters(MethodParameters):
    rank: int | None = Field(
        None, ge=1, le=500, description="Components kept; automatic finds the last gap in the spectrum."
    )
    q: int = Field(10, ge=0, le=100, description="Power iterations of the randomised SVD.")
    quantile: float = Field(0.001, ge=0, le=0.5, description="The quantile of a gene that sets its threshold.")


def impute(data: Data, parameters: Parameters, context: Context) -> Imputed:
    rank, spectrum, notes = parameters.rank, None, []
    if rank is None:
        spectrum = noisy_spectrum(data.matrix, context.rng)
        rank = last_gap(spectrum)
    if rank is None:
        rank = FALLBACK_RANK
        notes.append(f"No gap in the spectrum stands out from noise, so the rank is {rank}. Set it to overrule that.")
    context.progress(0.5)
    svd = randomised_svd(data.matrix, rank, context.rng, iterations=parameters.q)
    notes.append(_spectrum_in_words(svd.values if spectrum is None else spectrum, len(svd.values)))
    scores, by_gene = svd.scores, transposed(data.matrix).T

    def complete(genes: slice) -> Array:
        return _threshold_and_rescale(svd.right[:, genes].T @ scores.T, by_gene[:, genes].T, parameters.quantile).T

    return Imputed(BlockMatrix(data.matrix.shape, complete), chosen={"rank": len(svd.values)}, notes=tuple(notes))


def noisy_spectrum(matrix: Sparse, rng: np.random.Generator) -> Array:
    """Two iterations underestimate the tail, and the rule for the rank relies on that: an exact SVD picks more."""
    return randomised_svd(matrix, min(SPECTRUM_LENGTH, max(min(matrix.shape) - 1, 1)), rng, iterations=2).values


def last_gap(spectrum: Array) -> int | None:
    """The last spacing that lies six standard deviations above those of the spectrum's final fifth."""
    spacings = -np.diff(spectrum.astype(np.float64))
    noise = spacings[max(math.ceil(0.8 * len(spectrum)) - 2, 0) :]
    if len(noise) < 5:
        return None
    gaps = np.flatnonzero(spacings > noise.mean() + 6 * noise.std(ddof=1))
    return int(gaps[-1]) + 1 if len(gaps) else None


def _spectrum_in_words(spectrum: Array, rank: int) -> str:
    shown = [np.format_float_positional(value, 4, fractional=False, trim="-") for value in spectrum]
    kept, dropped = ", ".join(shown[:rank]), ", ".join(shown[rank : rank + SHOWN_BEYOND_RANK])
    return f"Rank {rank} keeps these singular values: {kept}." + (f" The next are {dropped}." if dropped else "")


def _threshold_and_rescale(low_rank: Array, observed: Sparse, quantile: float) -> Array:
    """Both matrices have genes as rows."""
    position = quantile * (low_rank.shape[1] - 1)
    below, above = math.floor(position), math.ceil(position)
    lowest = np.sort(np.take_along_axis(low_rank, smallest(low_rank, above + 1), axis=1), axis=1)
    threshold = np.abs(lowest[:, below] + (position - below) * (lowest[:, above] - lowest[:, below]))
    kept = (low_rank > threshold[:, None]).astype(np.float32)
    low_rank *= kept

    with np.errstate(divide="ignore", invalid="ignore"):
        n_kept, n_observed = kept.sum(axis=1), np.diff(observed.indptr)
        mean = (low_rank.sum(axis=1) / np.maximum(n_kept, 1)).astype(np.float32)
        low_rank -= mean[:, None]
        low_rank *= kept
        spread = np.sqrt(np.einsum("ij,ij->i", low_rank, low_rank) / (n_kept - 1))
        observed_mean = observed.sum(axis=1, dtype=np.float64) / n_observed
        squares = (observed.astype(np.float64) ** 2).sum(axis=1) - n_observed * observed_mean**2
        stretch = np.sqrt(np.maximum(squares, 0) / (n_observed - 1)) / spread
    rescaled = np.isfinite(stretch) & (n_kept > 1) & (n_observed > 1)
    low_rank *= np.where(rescaled, stretch, 1).astype(np.float32)[:, None]
    low_rank += np.where(rescaled, observed_mean, mean).astype(np.float32)[:, None]
    low_rank *= kept

    entries = observed.tocoo()
    lost = low_rank[entries.row, entries.col] <= 0
    low_rank[entries.row[lost], entries.col[lost]] = entries.data[lost]
    return np.clip(low_rank, 0, WHOLE_CELL, out=low_rank)


def cost(shape: Shape, parameters: Parameters) -> Cost:
    width = (parameters.rank or 15) + 10
    columns = 2 * (parameters.q + 1) * width + (0 if parameters.rank else 6 * SPECTRUM_LENGTH)
    seconds = 2e-10 * columns * shape.nonzeros + 3e-9 * shape.entries
    return Cost(seconds, bytes=20 * shape.nonzeros + 30 * max(width, SPECTRUM_LENGTH) * shape.cells)


METHOD = Method(
    id="alra",
    label="ALRA",
    family=Family.LOW_RANK,
    summary="Takes a low-rank approximation, then resets to zero what cannot be told from noise, keeping true zeros.",
    citation="Linderman et al. (2022), Nature Communications 13:192. doi:10.1038/s41467-021-27729-z",
    run=impute,
    cost=cost,
    parameters=Parameters,
    takes=LOG_PER_10K,
    returns=LOG_PER_10K,
    departures=(
        "With 100 cells or genes or fewer, the rank is chosen from a shorter spectrum; the original stops.",
        "Rank 1 works, and a spectrum without a gap gives rank 2; the original stops in both cases.",
        "No value exceeds its cell's total count; the original's rescaling of a rare gene can.",
    ),
)
