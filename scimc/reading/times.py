"""Times of cells, however they are written."""

import re

import numpy as np

from scimc.arrays import Array
from scimc.data.column import Column
from scimc.errors import Refusal
from scimc.wording import listed, quoted

MAX_CHARACTERS = 200
_NUMBER = r"(?:(?<![\w-])-)?(?:\d+(?:[.,]\d+)?|(?<![\w.])\.\d+)(?:e[-+]?\d+)?"  # in day-5 and day.5 it is 5
_TIME = re.compile(rf"([^\W\d_]*)[\s_.:=-]*?({_NUMBER})[\s_-]*([^\W\d_]*)\.?")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_HOURS = {
    unit: hours
    for units, hours in (
        ("s sec second seconds", 1 / 3600),
        ("min mins minute minutes", 1 / 60),
        ("h hr hrs hour hours hpf hpi", 1),
        ("d day days dpf dpi", 24),
        ("w wk week weeks", 168),
        ("mo month months", 730),
        ("y yr year years", 8766),
    )
    for unit in units.split()
}


def parse_times(column: Column) -> tuple[Array, list[str]]:
    """Numbers from 12, "12h" or "day 3", with NaN for a cell without a time. Mixed units become hours."""
    texts = column.texts()
    parsed, spellings = {}, {}
    for text in dict.fromkeys(filter(None, texts)):
        parts = _TIME.fullmatch(text.lower()) if len(text) < MAX_CHARACTERS else None
        if not parts or not np.isfinite(number := float(parts[2].replace(",", "."))):
            raise Refusal(f'{quoted(text)} is not a time. Write numbers, with or without a unit: 12, "12h" or "day 3".')
        parsed[text], spellings[text] = (number, parts[3] or parts[1]), parts[2]
    if not parsed:
        raise Refusal("It gives no cell a time.")
    _check_marks(spellings)
    units = {unit for number, unit in parsed.values() if number or unit not in ("", *_HOURS)}
    is_mixed = len({_HOURS.get(unit, unit) for unit in units}) > 1
    if is_mixed and not units <= _HOURS.keys():
        raise Refusal(f"The times are in units that cannot be compared: {listed(list(parsed))}. Use one unit.")
    values = {text: number * (_HOURS.get(unit, 1) if is_mixed else 1) for text, (number, unit) in parsed.items()}
    notes = ["The times have different units, and were converted to hours."] if is_mixed else []
    return np.array([values.get(text, np.nan) for text in texts]), notes


def _check_marks(numbers: dict[str, str]) -> None:
    """A comma is a decimal mark, unless it could as well set off thousands. `numbers` are the digits in each time."""
    with_commas = [text for text, number in numbers.items() if "," in number]
    with_points = [text for text, number in numbers.items() if "." in number]
    if with_commas and (with_points or all(_THOUSANDS.fullmatch(numbers[text]) for text in with_commas)):
        raise Refusal(
            f"In {listed([with_commas[0], *with_points[:1]])}, a mark could be for decimals or thousands. Write the "
            "times with a decimal point, and nothing between thousands."
        )
