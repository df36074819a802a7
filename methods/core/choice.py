"""Turns what a user typed about methods and parameters into validated records."""

import itertools
import math
import re
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

from pydantic import ValidationError

from scimc.errors import Refusal
from scimc.methods.core.record import Method
from scimc.methods.core.registry import get_method, method_ids, split_settings

DEFAULT_SET = ("raw", "zinb-factor", "saver", "magic", "alra", "knn-smoothing")
SCIMC_SET = (
    *("saver", "scimpute", "drimpute", "sctssr", "scnpf", "magic"),
    *("alra", "dca", "deepimpute", "autoimpute", "scigans", "scgnn"),
)
AUTOMATIC = ("auto", "automatic")
MOST_ENTRIES = 60

Schedule: TypeAlias = Literal["default", "original"]


def presets() -> dict[str, list[str]]:
    return {"default": list(DEFAULT_SET), "scimc": list(SCIMC_SET), "all": list(method_ids())}


def words_in(names: Iterable[str]) -> list[str]:
    return [word.strip().lower() for name in names for word in name.split(",") if word.strip()]


def choose_methods(
    names: Iterable[str],
    assignments: Iterable[str] = (),
    schedule: Schedule = "default",
    *,
    names_schedule: bool = False,
) -> dict[str, dict[str, Any]]:
    """Each chosen method's full parameters, from ids or presets ("magic,alra") and settings ("magic.t=5").

    A setting with several values ("magic.t=1,2") enters the method once for each, as magic@t=1 and magic@t=2.
    With `names_schedule`, a method that has two schedules says which in its name, as in dca@shortened=false.
    """
    words = [word for word in words_in(names) if word not in AUTOMATIC]
    entries = [split_settings(get_method(name).id) for word in words for name in presets().get(word, [word])]
    given: dict[str, dict[str, list[str]]] = {method_id: {} for method_id, _ in entries}
    for assignment in assignments:
        target, has_value, values = assignment.partition("=")
        method_id, has_name, name = target.strip().partition(".")
        method_id = method_id.lower()
        if not (has_value and has_name):
            raise Refusal(f"A parameter is set as ID.NAME=VALUE, such as magic.t=5, not as {assignment!r}.")
        if method_id not in given:
            raise Refusal(f"{assignment!r} sets a parameter of {method_id!r}, which is not among the chosen methods.")
        given[method_id][name] = [value.strip() for value in values.split(",")]

    chosen: dict[str, dict[str, Any]] = {}
    for method_id, in_own_name in entries:
        fields = get_method(method_id).parameters.model_fields
        spelt = {_spelt(field): field for field in fields}
        own = {name if name in fields else spelt.get(name, name): value for name, value in in_own_name.items()}
        scheduled = {"shortened": [str(schedule == "default")]} if get_method(method_id).training else {}
        grid = scheduled | given[method_id] | {name: [value] for name, value in own.items()}
        named = {*own, *(scheduled if names_schedule else ())}
        if len(chosen) + math.prod(map(len, grid.values())) > MOST_ENTRIES:
            raise Refusal(f"A job takes at most {MOST_ENTRIES} methods, counting each setting as one.")
        for combination in itertools.product(*grid.values()):
            parameters = _validated(get_method(method_id), dict(zip(grid, combination, strict=True)))
            in_name = [name for name in parameters if name in named or len(grid.get(name, ())) > 1]
            chosen[_named(method_id, {name: parameters[name] for name in in_name})] = parameters
    return chosen


def _named(method_id: str, settings: dict[str, Any]) -> str:
    """From validated values, so that one setting has one name however it was spelt."""
    texts = {
        name: "auto" if value is None else f"{value:.12g}" if isinstance(value, float) else str(value)
        for name, value in settings.items()
    }
    return method_id + "".join(f"@{_spelt(name)}={_spelt(text)}" for name, text in texts.items())


def _spelt(text: str) -> str:
    """A parameter or a value, as it stands in a method's name."""
    return re.sub(r"[^a-z0-9_.+-]", "-", text.lower())


def _validated(method: Method, given: dict[str, str]) -> dict[str, Any]:
    schema = method.parameters.model_json_schema()["properties"]
    for name in given.keys() - schema.keys():
        choices = f"It has: {', '.join(schema)}." if schema else "It has none."
        raise Refusal(f"{method.label} has no parameter called {name!r}. {choices}")
    try:
        values = {name: _typed(text, schema[name]) for name, text in given.items()}
        return method.parameters(**values).model_dump(mode="json")
    except ValidationError as error:
        problem = error.errors()[0]
        place = f"{method.id}.{problem['loc'][0]}={problem['input']}" if problem["loc"] else method.label
        raise Refusal(f"{place} is not valid: {problem['msg']}.") from None


def _typed(text: str, schema: dict[str, Any]) -> Any:
    """Pydantic reads numbers and booleans from text, but neither None nor a choice among numbers."""
    alternatives = schema.get("anyOf", [schema])
    listed = [choice for option in alternatives for choice in option.get("enum", ())]
    choices = {spell(str(choice)): choice for spell in (_spelt, str.lower) for choice in listed}
    if {"type": "null"} in alternatives:
        choices = dict.fromkeys(("", "none", *AUTOMATIC)) | choices
    for word in choices.keys() & AUTOMATIC:
        choices = dict.fromkeys(AUTOMATIC, choices[word]) | choices
    return choices.get(text.lower(), text)
