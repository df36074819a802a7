"""Lines of delimited text, and the fields in them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from scimc.errors import Refusal

SEPARATORS = "\t;,| "
MAX_LINES_OF_A_FIELD = 10
_OPEN_FIELD = re.compile(r'(^|[\t;,|])"([^"]|""){0,1000}+$')
_BLANK = re.compile(r'[\s,;|"]*')
_SEPARATOR_HINT = re.compile(r'"?sep=.?"?')


class Line(NamedTuple):
    number: int
    text: str


def filled_lines(lines: Iterable[str], at_most: int) -> Iterator[Line]:
    numbered = enumerate(lines, 1)
    for number, text in numbered:
        if number > at_most:
            raise Refusal(
                f"It has more lines than the limit of {at_most:,}, which follows from those on cells and genes."
            )
        if not _BLANK.fullmatch(text) and (number > 1 or not _SEPARATOR_HINT.fullmatch(text)):
            yield Line(number, _with_continuation(text, numbered) if '"' in text else text)


def _with_continuation(text: str, following: Iterator[tuple[int, str]]) -> str:
    """A quoted field can hold line breaks, as a spreadsheet's cell can. They become spaces."""
    for _ in range(MAX_LINES_OF_A_FIELD):
        if not text.count('"') % 2 or not _OPEN_FIELD.search(text):
            break
        text += " " + next(following, (0, ""))[1]
    return text


def split(text: str, separator: str) -> list[str]:
    """A line's fields, without their quotes and the blanks around them."""
    if '"' not in text:
        return text.split() if separator == " " else [field.strip() for field in text.split(separator)]
    try:
        fields = next(
            csv.reader([text.strip() if separator == " " else text], delimiter=separator, skipinitialspace=True)
        )
    except csv.Error:  # a quote that is never closed, or the wrong separator
        return [text]
    return [field.strip() for field in fields]


def trimmed(fields: list[str]) -> list[str]:
    """Without the empty fields at the end."""
    stop = len(fields)
    while stop and not fields[stop - 1]:
        stop -= 1
    return fields[:stop]


def commonest(widths: Iterable[int]) -> int:
    """The greater one in a tie."""
    return max(Counter(widths).items(), key=lambda item: item[::-1])[0]
