"""Stopwatches and memory gauges for the benchmarks that run real processes."""

import os
import platform
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import psutil

from benchmarks.installation import SCIMC


def seconds_for(action: Callable[[], Any]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


class PeakMemory:
    """The most that a process has held, and the most that any one of its descendants has, in MB."""

    def __init__(self, pid: int) -> None:
        self.own = self.descendant = 0.0
        self._process, self._over = psutil.Process(pid), threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()

    def _watch(self) -> None:
        while not self._over.wait(0.2):
            with suppress(psutil.Error):
                self.own = max(self.own, self._process.memory_info().rss / 1e6)
                for child in self._process.children(recursive=True):
                    self.descendant = max(self.descendant, child.memory_info().rss / 1e6)


class Timed(NamedTuple):
    seconds: float
    peak_mb: float


# A process inherits its parent's peak of memory, so a small one stands between the benchmark and the command.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
"""


def time_command(*arguments: object, folder: Path, program: str | Path = SCIMC) -> Timed:
    command = [sys.executable, "-I", "-c", LAUNCHER, str(program), *map(str, arguments)]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    with PeakMemory(process.pid) as memory:
        figures, output = process.communicate()
    assert process.returncode == 0, output
    seconds, peak_mb = map(float, figures.split())
    return Timed(seconds, max(peak_mb, memory.descendant))


def machine() -> str:
    return f"{os.cpu_count()} cores, Python {platform.python_version()}, load {os.getloadavg()[0]:.1f} at the start"
