"""On a new installation, where no kernel is compiled yet."""

import os
import subprocess
import sys

import psutil

from benchmarks.services import wait_for
from scimc.worker import warm_up

IMPUTE = """
import sys, numpy, scimc
from scimc.simulation.generate import simulate
from scimc.simulation.recipe import Simulation
study = simulate(Simulation(cells=300, genes=300, groups=3, de_probability=0.5))
numpy.save(sys.argv[1], scimc.impute(study.counts.toarray(), "saver", progress=False))
"""


def test_the_run_that_compiles_gives_what_later_ones_give(tmp_path):
    results = tmp_path / "first.npy", tmp_path / "second.npy"
    for path in results:
        subprocess.run(
            [sys.executable, "-c", IMPUTE, path], env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, check=True
        )
    assert results[0].read_bytes() == results[1].read_bytes()


def test_a_spare_core_compiles_once_and_never_outlasts_the_call(tmp_path, monkeypatch):
    def compilers():
        return [child for child in psutil.Process().children() if child not in before]

    before = psutil.Process().children()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(warm_up, "blas_threads", lambda: 2)
    with warm_up.compiling_ahead():
        assert len(compilers()) == 1
    assert not compilers()

    with warm_up.compiling_ahead():
        wait_for(warm_up.stamp("ahead").exists, "the kernels to be compiled", 180)
    assert list(tmp_path.rglob("poisson_lasso*")) and list(tmp_path.rglob("rank_tests*"))
    with warm_up.compiling_ahead():
        assert not compilers()
