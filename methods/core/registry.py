"""Finds the methods: ours by their files, and those that other packages add."""

import importlib
import pkgutil
from functools import cache

import methods
from methods.core.record import Method
from scimc.errors import Refusal


@cache
def _built_in_modules() -> dict[str, str]:
    names = (module.name for module in pkgutil.iter_modules(methods.__path__) if not module.ispkg)
    return {name.replace("_", "-"): f"methods.{name}" for name in names}


def method_ids() -> list[str]:
    return sorted(_built_in_modules(), key=lambda method_id: (method_id != "raw", method_id))


def get_method(method_id: str) -> Method:
    if method_id not in _built_in_modules():
        raise Refusal(f"There is no method called {method_id!r}. Choose from: {', '.join(method_ids())}.")
    return importlib.import_module(_built_in_modules()[method_id]).METHOD


def all_methods() -> list[Method]:
    return [get_method(method_id) for method_id in method_ids()]
