"""Runs one method to a file, and records what it did."""

import platform
import sys
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

import scimc
from methods.core.record import Method
from methods.core.runner import Result, run_method
from scimc.arrays import Array, Progress
from scimc.jobs.machine import peak_bytes
from scimc.jobs.outputs import MethodRun
from scimc.matrices.blocks import BlockMatrix
from scimc.matrices.study import RAW, Study

LIBRARIES = {"numpy": "numpy", "scipy": "scipy", "numba": "numba", "sklearn": "scikit-learn", "torch": "torch"}
FITTING_SHARE = 0.85


def library_versions() -> dict[str, str]:
    loaded = {package: version(package) for module, package in LIBRARIES.items() if module in sys.modules}
    return {"scimc": scimc.__version__, "python": platform.python_version(), **loaded}


def impute_to_file(
    method: Method,
    study: Study,
    parameters: dict[str, Any],
    path: Path,
    *,
    n_groups: int | None,
    seed: int,
    device: str,
    progress: Progress,
) -> MethodRun:
    """The raw counts are on disk already, and are not written again."""
    start = time.process_time()
    result = run_method(
        method,
        study,
        method.parameters(**parameters),
        n_groups=n_groups,
        seed=seed,
        device=device,
        progress=lambda share: progress(FITTING_SHARE * share),
    )
    n_entries = study.counts.shape[0] * study.counts.shape[1]
    changed, nonzeros = 0, study.counts.nnz
    if method.id != RAW:
        changed, nonzeros = _save_counting(result, path, progress)
    return MethodRun(
        label=method.label,
        caveat=method.caveat,
        version=method.version,
        citation=method.citation,
        departures=list(method.departures),
        parameters=parameters,
        inputs_used=sorted(result.inputs_used),
        chosen=result.chosen,
        notes=list(result.notes),
        changed_share=changed / n_entries,
        zero_share=1 - nonzeros / n_entries,
        device=device if method.gpu else "cpu",
        cpu_seconds=time.process_time() - start,
        peak_mb=peak_bytes() / 1e6,
        versions=library_versions(),
    )


def _save_counting(result: Result, path: Path, progress: Progress) -> tuple[int, int]:
    """How many values changed, and how many are not zero. Counted on the way, as the blocks are computed once."""
    matrix = result.matrix
    changed = nonzeros = 0

    def counted(genes: slice) -> Array:
        nonlocal changed, nonzeros
        block, observed = matrix.read(genes), result.observed[:, genes].tocoo()
        at_observed, filled = block[observed.row, observed.col], int(np.count_nonzero(block != 0))
        changed += filled - int(np.count_nonzero(at_observed) - np.count_nonzero(at_observed != observed.data))
        nonzeros += filled
        return block

    BlockMatrix(matrix.shape, counted).save(path, lambda share: progress(FITTING_SHARE + (1 - FITTING_SHARE) * share))
    return changed, nonzeros
