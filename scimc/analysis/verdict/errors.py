"""A result's estimated distance from the truth."""

import math
from typing import TYPE_CHECKING

import numpy as np

from scimc.arrays import Array
from scimc.data.blocks import BlockMatrix
from scimc.data.units import Units

if TYPE_CHECKING:
    from scimc.analysis.verdict.trial import Marking


def cell_errors(marking: "Marking", result: BlockMatrix) -> Array:
    """Each trial cell's squared error on the log scale. `result` is on the trial, without the copies of genes."""
    units = Units(depth=float(marking.depth), log_base=math.e)
    misses = units.apply_to_block(result.take(marking.scored_genes), result.cell_totals) - marking.targets
    return np.einsum("ij,ij,ij->i", misses, misses, marking.weights, dtype=np.float64) - marking.noise
