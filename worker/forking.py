"""The fork server: a process that imports the libraries once, so that each step forked from it starts at once."""

import multiprocessing.util
import os
import shutil
import signal
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import psutil

FOR_READING = ("scimc.worker.child", "scimc.worker.steps", "scimc.methods.core.r_function")
# Not umap-learn: importing it starts numba's OpenMP, which no fork survives.
FOR_COMPUTING = (
    *("scimc.analysis.verdict.assess", "scimc.numerics.clustering.kmeans"),
    *("scipy.stats", "sklearn.manifold", "sklearn.metrics", "sklearn.neighbors", "sknetwork.clustering"),
)
TORCH_MODULES = ("torch", "scimc.numerics.networks.training")
# The fork server takes no arguments, so these variables tell `preload` what to import.
AT_ONCE, AFTER_FIRST_FORK = "SCIMC_PRELOAD", "SCIMC_PRELOAD_LATER"
# glibc would give each block's memory back and ask for it again, and a step would spend its time on page faults.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**27)}


def process_context(start_method: str, preload: Iterable[str], *, reads_first: bool = False) -> Any:
    """With `reads_first`, the first step is forked as soon as it could read files, and the imports go on beside it."""
    # A step that is killed cannot give back its libraries' semaphores. They are removed, which needs no warning.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    context = multiprocessing.get_context(start_method)
    if start_method == "forkserver":
        os.environ.update(KEEP_FREED_MEMORY | os.environ)
        rest = (*FOR_COMPUTING, *preload)
        os.environ[AT_ONCE] = " ".join(FOR_READING if reads_first else FOR_READING + rest)
        os.environ[AFTER_FIRST_FORK] = " ".join(rest if reads_first else ())
        context.set_forkserver_preload(["scimc.worker.preload"])
        _start_forkserver()
    return context


def end_helper_processes() -> None:
    """The forkserver, and any step that is still starting, would otherwise go on with their imports for a while."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            process.terminate()
    shutil.rmtree(multiprocessing.util.get_temp_dir(), ignore_errors=True)


def _start_forkserver() -> None:
    """Ahead of the first step. It inherits a deafness to Ctrl-C, which would end its imports with a traceback."""
    from multiprocessing import forkserver, resource_tracker

    resource_tracker.ensure_running()  # first, since starting it unblocks the signal
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
