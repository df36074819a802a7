"""Things that a machine may lack. A test skips without them, except in CI, which installs them all."""

import os
import shutil
from pathlib import Path

import pytest

from benchmarks.datasets import SHARED


def missing(reason):
    if os.environ.get("SCIMC_TESTS_NEED_EVERYTHING"):
        pytest.fail(reason)
    pytest.skip(reason)


def shared(relative) -> Path:
    path = SHARED / relative
    if not path.exists():
        missing(f"../shared/{relative} is absent")
    return path


def program(name, *other_folders) -> str:
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, other_folders)]))
    return path or missing(f"{name} is not installed")
