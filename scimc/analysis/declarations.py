"""What metrics, figures and tables have in common: a decorated function in a file of their folder declares them."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any


@cache
def import_files_of(package: ModuleType) -> None:
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)


def docstring_of(function: Callable[..., Any]) -> str:
    """On one line, as users see it."""
    return " ".join((inspect.getdoc(function) or "").split())


def always(_: object) -> bool:
    return True
