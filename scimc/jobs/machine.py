"""What this machine has to offer."""

import resource
import shutil
import subprocess
import sys
from pathlib import Path

import psutil

from scimc.jobs.settings import Settings

CONTAINER_MEMORY_LIMIT = Path("/sys/fs/cgroup/memory.max")


def memory_budget(settings: Settings) -> int:
    if settings.worker_memory_bytes:
        return int(settings.worker_memory_bytes)
    total = psutil.virtual_memory().total
    if CONTAINER_MEMORY_LIMIT.exists() and (limit := CONTAINER_MEMORY_LIMIT.read_text().strip()).isdigit():
        total = min(total, int(limit))
    return int(0.8 * total)


def peak_bytes() -> int:
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def has_gpu() -> bool:
    """Asked in a process of its own: once a process has touched CUDA, its forks cannot."""
    probe = "import sys, torch; sys.exit(not torch.cuda.is_available())"
    return bool(shutil.which("nvidia-smi")) and subprocess.run([sys.executable, "-P", "-c", probe]).returncode == 0
