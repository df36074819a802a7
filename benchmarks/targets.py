"""The server's and the commands' targets, in wall time on an idle machine: python -m benchmarks.targets [CASE ...]"""

import argparse
import os
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import anndata
import numpy as np
import pandas as pd
import psutil
from scipy import sparse

from benchmarks import datasets
from benchmarks.datasets import SHARED, folder_of
from benchmarks.installation import ENDED, Installation
from benchmarks.large_inputs import write_atlas
from benchmarks.large_jobs import RESULTS
from benchmarks.measuring import warm_up
from benchmarks.services import wait_for
from benchmarks.tables import Target, at_least, at_most, print_targets
from benchmarks.watching import PeakMemory, machine, seconds_for, time_command
from scimc.data.study import Study
from scimc.jobs.store import folder_bytes
from scimc.methods.core.choice import DEFAULT_SET
from scimc.methods.core.registry import get_method
from scimc.methods.core.runner import run_method
from scimc.numerics.threads import at_most_threads, lend_threads

ATLAS_SEED = 4217  # nothing was tuned on this one


def _files(dataset: str) -> dict[str, Path]:
    return {"matrix": SHARED / "data" / dataset / "counts.csv.gz", "labels": SHARED / "data" / dataset / "labels.csv"}


class Followed(NamedTuple):
    job: dict[str, Any]
    reached: dict[str, float]  # the seconds from submitting to the verdict, to each matrix's scores, and to the end
    latencies: list[float]  # of the status calls
    disk_bytes: int  # the most that the data folder held


def _follow(site: Installation, files: dict[str, Path], pause: float = 0.1, **fields: Any) -> Followed:
    start, disk_bytes = time.perf_counter(), 0
    job_id, reached, latencies = site.submit(files, **fields), dict[str, float](), []
    while "ended" not in reached:
        asked = time.perf_counter()
        job = site.job(job_id)
        latencies.append(time.perf_counter() - asked)
        done = [step for step in job["steps"] if step["status"] == "succeeded" and step["kind"] in ("verdict", "score")]
        for event in [*(step["method"] or "verdict" for step in done), *["ended"] * (job["status"] in ENDED)]:
            reached.setdefault(event, time.perf_counter() - start)
        disk_bytes = max(disk_bytes, folder_bytes(site.data_dir))
        time.sleep(pause)
    assert {step["status"] for step in job["steps"]} == {"succeeded"}, job
    return Followed(job, reached, latencies, disk_bytes)


def small_job(folder: Path) -> Iterator[Target]:
    with Installation(folder) as site:
        yield at_most("Server ready", 5, seconds_for(site.serve), "s")
        with PeakMemory(site.server.pid) as memory:
            job, reached, latencies, _ = _follow(site, _files("cellbench-celseq2"), methods="magic,alra")
            for name in ("imputed/magic.csv.gz", "imputed/magic.h5ad", "report.html"):
                site.client.get(f"/api/jobs/{job['id']}/{name}").raise_for_status()
        scored = max(reached[name] for name in ("raw", "magic", "alra"))
        yield at_most(
            "cellbench-celseq2, magic and alra: submit to all scores, on a server just started", 15, scored, "s"
        )
        yield at_most("Status calls meanwhile, p95", 100, 1000 * float(np.quantile(latencies, 0.95)), "ms")
        yield at_most("Web process, downloads and report included", 300, memory.own, "MB")
        yield at_most("Cancel, until the method's process is gone", 2, _seconds_to_cancel(site), "s")


def _seconds_to_cancel(site: Installation) -> float:
    def processes() -> set[psutil.Process]:
        return set(psutil.Process(site.server.pid).children(recursive=True))

    idle, job_id = processes(), site.submit(_files("pbmc-facs"), methods="dca")
    wait_for(lambda: any(s["method"] == "dca" and s["progress"] for s in site.job(job_id)["steps"]), "dca to start")
    start = time.perf_counter()
    site.client.post(f"/api/jobs/{job_id}/cancel")
    wait_for(lambda: processes() <= idle, "the steps to stop")
    return time.perf_counter() - start


def _default_job(folder: Path, name: str, files: dict[str, Path], results: str, **limits: float) -> Iterator[Target]:
    """From the start of the upload, on a server that has run a job before. Each step's seconds go to stderr."""
    with Installation(folder, max_upload_bytes="10GB") as site:
        site.serve()
        site.client.delete(f"/api/jobs/{site.wait(site.submit({}, simulate='default'))['id']}")
        with PeakMemory(site.server.pid) as memory:
            job, reached, _, disk_bytes = _follow(site, files, pause=0.5, results=results)
    print(*(f"{step['title']}: {step['seconds']:.1f} s" for step in job["steps"]), sep="\n", file=sys.stderr)
    measured = {
        "verdict": ("the verdict", reached["verdict"], "s"),
        "all_done": ("all done", reached["ended"], "s"),
        "memory": ("its largest process", memory.descendant, "MB"),
        "disk": (f"its disk, with whole results of {', '.join(job['results']) or 'none'}", disk_bytes / 1e9, "GB"),
    }
    for key, limit in limits.items():
        what, figure, unit = measured[key]
        yield at_most(f"Default job on {name}: {what}", limit, figure, unit)


def default_job(folder: Path) -> Iterator[Target]:
    return _default_job(folder, "pbmc-facs", _files("pbmc-facs"), "all", verdict=20, all_done=40, memory=3000)


def large_job(folder: Path) -> Iterator[Target]:
    write_atlas(25_000, path := folder / "atlas.h5ad", seed=ATLAS_SEED)
    return _default_job(folder, "25,000 cells", {"matrix": path}, RESULTS, verdict=45, all_done=120, memory=4000)


def first_call(folder: Path) -> Iterator[Target]:
    """With no kernel compiled yet, from the interpreter's start."""
    blood = datasets.load("pbmc-facs")
    anndata.AnnData(blood.counts[::5], blood.obs[::5], blood.var).write_h5ad(folder / "cells.h5ad")
    command = [sys.executable, "-c", "import anndata, scimc; scimc.compare(anndata.read_h5ad('cells.h5ad'))"]
    call = partial(subprocess.run, command, cwd=folder, env=os.environ | {"NUMBA_CACHE_DIR": str(folder)}, check=True)
    yield at_most("The first `scimc.compare` after installing, 500 cells of pbmc-facs", 30, seconds_for(call), "s")
    yield at_most("The second", 30, seconds_for(call), "s")


def two_cores(folder: Path) -> Iterator[Target]:
    """The method's fit and all its values, without reading or writing a file. Medians of three runs."""
    write_atlas(25_000, path := folder / "atlas.h5ad", seed=ATLAS_SEED)
    atlas = anndata.read_h5ad(path)
    study = Study(sparse.csr_array(atlas.X, dtype=np.float32), atlas.obs[[]], atlas.var, {})
    for method_id in DEFAULT_SET[1:]:
        warm_up(method_id)
        runs = [[seconds_for(partial(_impute_on, cores, method_id, study)) for cores in (1, 2)] for _ in range(3)]
        one, two = np.median(runs, axis=0)
        yield at_least(
            f"{method_id} on 25,000 cells, 2 cores ({two:.0f} s) against 1 ({one:.0f} s)", 1.6, one / two, "x"
        )


def _impute_on(cores: int, method_id: str, study: Study) -> None:
    lend_threads(lambda: cores)
    with at_most_threads(1):
        deque(run_method(get_method(method_id), study).matrix.blocks(), maxlen=0)


def commands(folder: Path) -> Iterator[Target]:
    small = ("impute", folder_of("sim") / "raw.csv.gz", "--method", "magic", "-o", "magic.csv")
    for what, limit, arguments in (
        ("`scimc --help`", 0.3, ("--help",)),
        ("`scimc impute`, magic, 563 x 300", 2, small),
    ):
        yield at_most(what, limit, np.median([time_command(*arguments, folder=folder).seconds for _ in range(3)]), "s")
    simulated = time_command("simulate", "--out", "large", "--cells", 100_000, "--genes", 4000, folder=folder)
    yield at_most("`scimc simulate`, 100,000 x 4,000", 60, simulated.seconds, "s")
    yield at_most("Its memory", 2000, simulated.peak_mb, "MB")


def many_methods(folder: Path) -> Iterator[Target]:
    time_command("simulate", "--out", ".", "--preset", "scimc-3", folder=folder)
    for preset, limit in (("scimc", 180), ("all", 600)):
        arguments = ("raw.csv.gz", "--labels", "labels.csv", "--truth", "true.csv.gz", "--methods", preset)
        timed = time_command("run", *arguments, "--no-verdict", "--out", preset, folder=folder)
        n_scored = pd.read_csv(folder / preset / "scores.csv").method.nunique() - 1
        yield at_most(f"`--methods {preset} --no-verdict`, 1,000 x 500 ({n_scored} scored)", limit, timed.seconds, "s")


def slow_methods(folder: Path) -> Iterator[Target]:
    for method in ("saver", "scimpute", "drimpute", "deepimpute", "scvi"):
        timed = time_command("impute", _files("pbmc-facs")["matrix"], "--method", method, "-o", "o.h5ad", folder=folder)
        yield at_most(f"`scimc impute`, {method}, pbmc-facs", 600, timed.seconds, "s")


CASES: dict[str, Callable[[Path], Iterator[Target]]] = {
    case.__name__: case
    for case in (
        small_job,
        default_job,
        large_job,
        first_call,
        two_cores,
        commands,
        many_methods,
        slow_methods,
    )
}


def _measure(names: list[str]) -> Iterator[Target]:
    for name in names:
        with TemporaryDirectory() as folder:
            yield from CASES[name](Path(folder))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"Of {', '.join(CASES)}; all by default.")
    print(machine(), end="\n\n")
    print_targets(_measure(parser.parse_args().cases))
