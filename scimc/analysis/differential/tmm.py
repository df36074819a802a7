"""Robinson and Oshlack's trimmed mean of M-values: each cell's size, corrected for its composition."""

from collections.abc import Iterator

import numpy as np

from scimc.arrays import Array, spans
from scimc.matrices.blocks import BlockMatrix

# Each cell's values are needed side by side, so a larger matrix is read again for each batch of cells.
HELD_ENTRIES = 100_000_000
RATIO_TRIM, ABUNDANCE_TRIM = 0.3, 0.05


def tmm_factors(matrix: BlockMatrix, expressed: Array) -> Array:
    """`expressed` lists the genes that are not all zero. The factors' geometric mean is 1."""
    totals = matrix.cell_totals
    reference = _reference_cell(matrix, expressed)
    profile = np.concatenate([block[reference].copy() for _, block in matrix.blocks()])
    genes = np.flatnonzero(profile)
    profile = profile[genes].astype(np.float64)
    cells = zip(_cell_by_cell(matrix, genes), totals, strict=True)
    log_factors = np.array([_trimmed_log_ratio(cell, total, profile, totals[reference]) for cell, total in cells])
    return np.exp2(log_factors - log_factors.mean())


def _cell_by_cell(matrix: BlockMatrix, genes: Array) -> Iterator[Array]:
    for batch in spans(matrix.shape[0], HELD_ENTRIES // len(genes)):
        held = _rows(matrix, batch).take(genes)
        for cells in spans(len(held), 32):
            yield from held[cells].copy(order="C")
        del held  # before the next batch is read


def _rows(matrix: BlockMatrix, cells: slice) -> BlockMatrix:
    return BlockMatrix((cells.stop - cells.start, matrix.shape[1]), lambda genes: matrix.read(genes)[cells])


def _reference_cell(matrix: BlockMatrix, genes: Array) -> int:
    below, beyond = divmod(3 * (len(genes) - 1), 4)
    around = np.array([np.sort(cell)[below : below + 2].tolist() for cell in _cell_by_cell(matrix, genes)])
    upper_quartiles = around @ [1 - beyond / 4, beyond / 4] / matrix.cell_totals
    if np.median(upper_quartiles) < 1e-20:
        return int(matrix.map(np.sqrt).cell_totals.argmax())
    return int(np.abs(upper_quartiles - upper_quartiles.mean()).argmin())


def _trimmed_log_ratio(cell: Array, total: float, reference: Array, reference_total: float) -> float:
    shared = np.flatnonzero(cell > 0)
    counts, reference = cell[shared].astype(np.float64), reference[shared]
    shares, reference_shares = counts / total, reference / reference_total
    ratios = np.log2(shares / reference_shares)
    if np.abs(ratios).max(initial=0) < 1e-6:
        return 0
    abundances = np.log2(shares) + np.log2(reference_shares)
    kept = np.flatnonzero(_in_the_middle(ratios, RATIO_TRIM) & _in_the_middle(abundances, ABUNDANCE_TRIM))
    weights = 1 / (1 / counts[kept] - 1 / total + 1 / reference[kept] - 1 / reference_total)
    return float(weights @ ratios[kept] / weights.sum()) if len(kept) else 0


def _in_the_middle(values: Array, trim: float) -> Array:
    """Whether each value's rank, with ties averaged, survives trimming that share from both ends."""
    first = int(trim * len(values))
    last = len(values) - 1 - first
    low, high = _ranked(values, first, last)

    def mean_position(value: float) -> float:
        return (np.count_nonzero(values < value) + np.count_nonzero(values <= value) - 1) / 2

    above = values >= low if mean_position(low) >= first else values > low
    return above & (values <= high if mean_position(high) <= last else values < high)


def _ranked(values: Array, first: int, last: int) -> tuple[float, float]:
    """Two positions of the sorted values. numpy selects one at a time far quicker than two."""
    upper = np.partition(values, first)[first:]
    return float(upper[0]), float(np.partition(upper, last - first)[last - first])
