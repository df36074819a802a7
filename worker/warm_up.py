"""Fills numba's caches on disk by running a tiny job. On a new installation that takes a minute or two."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

import scimc
from scimc.analysis.evaluation import AnalysisOptions, Evaluation
from scimc.data.blocks import BlockMatrix
from scimc.data.study import Study
from scimc.errors import NotApplicable
from scimc.methods.core.choice import presets
from scimc.methods.core.registry import get_method
from scimc.methods.core.runner import run_method
from scimc.numerics.threads import at_most_threads, blas_threads
from scimc.simulation.generate import simulate
from scimc.simulation.recipe import Simulation


def stamp(of: str = "warm") -> Path:
    """Lies with the caches, and says that they are full."""
    caches = Path(os.environ.get("NUMBA_CACHE_DIR") or Path(__file__).with_name("__pycache__"))
    return caches / f"{of}-{scimc.__version__}-{version('numba')}-{version('umap-learn')}"


def warm_up(preset: str = "default") -> None:
    from scimc.analysis.embeddings import embed_matrix
    from scimc.analysis.expression import COMPONENTS, PICTURE_CELLS
    from scimc.analysis.groups import estimate_groups
    from scimc.analysis.verdict.assess import assess
    from scimc.analysis.verdict.trial import design_trial
    from scimc.numerics.neighbours.layouts import umap_layout

    view = _score(with_times=True)
    study = _tiny_study()
    estimate_groups(study, seed=0)
    trial = design_trial(study, 2, 0)
    assess(trial, BlockMatrix.of(trial.study.counts))
    _impute(presets()[preset])
    embed_matrix(view, ["umap"])
    rng = view.rng("warm-up")
    umap_layout(rng.random((PICTURE_CELLS, COMPONENTS)), rng)  # umap-learn has other kernels for many points
    with suppress(OSError):
        stamp().touch()


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """For a first comparison in one process: a spare core compiles what its later steps need."""
    if stamp().exists() or stamp("ahead").exists() or blas_threads() < 2 or not os.access(stamp().parent, os.W_OK):
        yield
        return
    silent = subprocess.DEVNULL
    with subprocess.Popen([sys.executable, "-P", "-m", __name__], stdout=silent, stderr=silent) as process:
        try:
            yield
        finally:
            process.kill()


def _tiny_study() -> Study:
    return simulate(Simulation(cells=100, genes=120, groups=2, de_probability=0.5))


def _impute(method_ids: Iterable[str]) -> None:
    for method_id in method_ids:
        with suppress(NotApplicable):
            run_method(get_method(method_id), _tiny_study(), n_groups=2).matrix.dense()


def _score(*, with_times: bool) -> Evaluation:
    from scimc.analysis.differential.stand_ins import MOST_REAL_CELLS
    from scimc.analysis.scoring import score_matrix

    study = simulate(Simulation(cells=MOST_REAL_CELLS + 1, genes=100, groups=2, paths=with_times, de_probability=0.5))
    score_matrix(view := Evaluation(study, BlockMatrix.of(study.counts), AnalysisOptions(n_groups=2)))
    return view


if __name__ == "__main__":
    with at_most_threads(1):
        _impute(["saver"])  # the steps before it have compiled their own kernels by then
        _score(with_times=False)
    stamp("ahead").touch()
