"""Depth normalisation and logarithms, and their undoing."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from scimc.arrays import Array, Sparse
from scimc.data.elementary import expm1, log1p
from scimc.data.sparse_rows import row_blocks


def cell_totals(counts: Array | Sparse) -> Array:
    blocks = (block for _, block in row_blocks(counts)) if getattr(counts, "format", "") == "csr" else [counts]
    return np.concatenate([np.asarray(block.sum(axis=1, dtype=np.float64)) for block in blocks])


def scale_cells(matrix: Sparse, factors: Array) -> Sparse:
    """A copy with each cell multiplied by its factor."""
    scaled = matrix.astype(np.float32)
    scaled.data *= np.repeat(factors.astype(np.float32), np.diff(scaled.indptr))
    return scaled


@dataclass(frozen=True)
class Units:
    """Counts, with each cell scaled to the total `depth` if given, then log(1 + x) to `log_base` if given."""

    depth: float | Literal["median"] | None = None
    log_base: float | None = None

    def factors(self, totals: Array) -> Array:
        """What each cell's counts are multiplied by."""
        if self.depth is None:
            return np.ones(len(totals), np.float32)
        depth = np.median(totals) if self.depth == "median" else self.depth
        return (depth / np.where(totals > 0, totals, np.inf)).astype(np.float32)

    def apply(self, counts: Sparse, factors: Array | None = None) -> Sparse:
        """A copy. Where these are only some of the cells, give their `factors`."""
        converted = scale_cells(counts, self.factors(cell_totals(counts)) if factors is None else factors)
        converted.data = self._logged(converted.data)
        return converted

    def apply_to_block(self, block: Array, totals: Array) -> Array:
        """Convert some genes of a matrix whose cells have these totals over all genes."""
        return self._logged(block * self.factors(totals)[:, None])

    def undo_on_block(self, block: Array, totals: Array) -> Array:
        """Turn some genes back into counts of cells with these totals."""
        linear = block if self.log_base is None else expm1(block * math.log(self.log_base))
        return linear if self.depth is None else linear / self.factors(totals)[:, None]

    def _logged(self, values: Array) -> Array:
        if self.log_base is not None:
            values = log1p(values)
            if self.log_base != math.e:
                values /= math.log(self.log_base)
        return values


COUNTS = Units()
LOG_COUNTS = Units(log_base=math.e)
LOG10_COUNTS = Units(log_base=10)
LOG_PER_10K = Units(depth=10_000, log_base=math.e)
NORMALISED = Units(depth="median")
LOG_NORMALISED = Units(depth="median", log_base=math.e)
