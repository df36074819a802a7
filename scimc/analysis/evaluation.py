"""One matrix under analysis. Every matrix takes this same path with the same seeds."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from scimc.errors import NotApplicable
from scimc.matrices.blocks import BlockMatrix
from scimc.matrices.study import Study

T = TypeVar("T")


@dataclass(frozen=True)
class AnalysisOptions:
    n_groups: int  # given, counted from the labels, or estimated once for all matrices
    compare: tuple[str, str] | None = None  # the groups to test; the two largest by default
    embedding_clusters: bool = False  # also cluster the t-SNE and UMAP pictures, as the scIMC paper did
    seed: int = 0


@dataclass(frozen=True)
class Evaluation:
    study: Study
    matrix: BlockMatrix  # linear and not negative, with the study's cells and genes
    options: AnalysisOptions
    computed: dict[Callable[..., Any], Any] = field(default_factory=dict, repr=False)

    def rng(self, purpose: str) -> np.random.Generator:
        """The same draws for every matrix, whatever else has been computed before."""
        return np.random.default_rng([self.options.seed, zlib.crc32(purpose.encode())])


def intermediate(compute: Callable[[Evaluation], T]) -> Callable[[Evaluation], T]:
    """Compute once a matrix, on first use. That it does not apply is remembered too."""

    @wraps(compute)
    def remembered(view: Evaluation) -> T:
        if compute not in view.computed:
            try:
                view.computed[compute] = compute(view)
            except NotApplicable as reason:
                view.computed[compute] = reason
        if isinstance(result := view.computed[compute], NotApplicable):
            raise result
        return result

    return remembered
