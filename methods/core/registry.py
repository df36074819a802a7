"""Finds the methods: ours by their files, and the operator's by entry points and in the folder of R methods."""

import importlib
import os
import pkgutil
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

from scimc import methods
from scimc.errors import Refusal
from scimc.methods.core.record import Method, ScheduledParameters
from scimc.methods.raw import METHOD as BASELINE

ENTRY_POINTS = "scimc.methods"
R_METHODS_VARIABLE = "SCIMC_R_METHODS_DIR"
# An id goes into addresses, file names and headers as it is.
VALID_ID = re.compile(r"[a-z0-9][a-z0-9-]{0,39}")
# A method may enter several times, as magic@t=1 and magic@t=2. Such a name is safe in the same places.
SETTINGS = re.compile(r"(@[a-z0-9_.+-]+=[A-Za-z0-9_.+-]+)*")
SETTINGS_IN_WORDS = {"shortened=true": "default schedule", "shortened=false": "original schedule"}
RESERVED_IDS = ("all", "auto", "automatic", "default", "scimc", "truth")


@cache
def _built_in_modules() -> dict[str, str]:
    names = (module.name for module in pkgutil.iter_modules(methods.__path__) if module.name != "core")
    return {name.replace("_", "-"): f"scimc.methods.{name}" for name in names}


@cache
def _added_methods() -> dict[str, Method]:
    from importlib.metadata import entry_points

    from scimc.methods.core.r_function import r_methods_in

    found = []
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            found.append(entry.load())
        except Exception as error:
            raise Refusal(f"The added method {entry.value} cannot be loaded: {error!r}") from error
        if not isinstance(found[-1], Method):
            raise Refusal(f"The entry point {entry.value} is not a Method record.")
    if folder := os.environ.get(R_METHODS_VARIABLE):
        found += r_methods_in(Path(folder))

    added: dict[str, Method] = {}
    for method in found:
        if not VALID_ID.fullmatch(method.id):
            raise Refusal(f"The id of an added method has only a-z, 0-9 and hyphens, unlike {method.id!r}.")
        if method.id in (*_built_in_modules(), *added, *RESERVED_IDS):
            raise Refusal(f"The id {method.id!r} of an added method is taken.")
        if method.is_baseline:
            raise Refusal(f"The added method {method.id!r} needs another family: {method.family!s} is the raw counts'.")
        if bool(method.training) != issubclass(method.parameters, ScheduledParameters):
            raise Refusal(f"The added method {method.id!r} needs both `training` and ScheduledParameters, or neither.")
        added[method.id] = method
    return added


@cache
def method_ids() -> tuple[str, ...]:
    """The baseline, then the others by the alphabet."""
    return (BASELINE.id, *sorted({*_built_in_modules(), *_added_methods()} - {BASELINE.id}))


def split_settings(name: str) -> tuple[str, dict[str, str]]:
    """The method's own id, and the parameters that its name sets."""
    method_id, *settings = name.split("@")
    if not SETTINGS.fullmatch(name.removeprefix(method_id)):
        return name, {}
    return method_id, dict(setting.split("=") for setting in settings)


def is_method(name: str) -> bool:
    return split_settings(name)[0] in method_ids()


def get_method(name: str) -> Method:
    """Under a name with settings, the record has that name and says them in its label."""
    method_id, settings = split_settings(name)
    method = _record(method_id)
    if not settings:
        return method
    texts = (SETTINGS_IN_WORDS.get(text, text) for text in map("=".join, settings.items()))
    return replace(method, id=name, label=f"{method.label} ({', '.join(texts)})")


@cache
def _record(method_id: str) -> Method:
    if method_id in _built_in_modules():
        return importlib.import_module(_built_in_modules()[method_id]).METHOD
    if method_id in _added_methods():
        return _added_methods()[method_id]
    raise Refusal(f"There is no method called {method_id!r}. Choose from: {', '.join(method_ids())}.")


def all_methods() -> list[Method]:
    return [get_method(method_id) for method_id in method_ids()]
