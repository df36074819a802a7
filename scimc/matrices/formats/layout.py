"""The layout of a delimited matrix, from its first lines: separator, header, and which columns hold text."""

from collections.abc import Sequence
from dataclasses import dataclass

from scimc.errors import Refusal
from scimc.matrices import vocabulary
from scimc.matrices.formats.fields import SEPARATORS, Line, commonest, split, trimmed
from scimc.matrices.formats.numbers import is_number
from scimc.matrices.table import NoMatrix
from scimc.matrices.vocabulary import are_row_numbers, is_missing, name_pattern, titles_names
from scimc.matrices.wording import quoted

SAMPLE_LINES = 30
SAMPLE_CHARACTERS = 3000
SAMPLE_FIELDS = 200
EDGE_COLUMNS = 100  # in a wide table, annotations are looked for this far from either side
NO_DATA = (
    "It has no data: no rows of numbers were found. Send a table with a row for each gene and a column for each cell."
)


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int
    header: list[str] | None  # one title for each field
    text_columns: list[int]
    body: list[Line]  # those of the first lines that are neither the header nor titles above it


def find_layout(head: list[Line]) -> Layout:
    head = [line for line in head if not line.text.startswith("!")]  # GEO's descriptions are as wide as its tables
    separator = max(SEPARATORS, key=lambda separator: _count_numbers(head, separator))
    rows = [split(line.text, separator) for line in head]
    numeric = [row for row in rows if _holds_numbers(row) and not _is_comment(row)]
    if not numeric:
        raise NoMatrix(NO_DATA)
    width = commonest(len(trimmed(row)) for row in numeric)

    first = next(place for place, row in enumerate(rows) if _spans_table(row, width, rows[place + 1 : place + 2]))
    header_place = _find_header(rows, first, width)
    body = [
        place
        for place in range(first, len(rows))
        if place != header_place and not (place - 1 == header_place and _is_index_title(rows[place]))
    ]
    data = [rows[place] for place in body if _holds_numbers(rows[place]) and not _is_comment(rows[place])]
    if not data:
        raise NoMatrix(NO_DATA)
    header = None
    if header_place is not None:
        header, width = _aligned_header(trimmed(rows[header_place]), data, head[header_place].number)
    text_columns = _text_columns(header, [row + [""] * (width - len(row)) for row in data], width)
    if len(text_columns) == width:
        raise NoMatrix(NO_DATA)
    return Layout(separator, width, header, text_columns, [head[place] for place in body])


def _count_numbers(head: list[Line], separator: str) -> tuple[int, int]:
    rows = [split(line.text[:SAMPLE_CHARACTERS], separator) for line in head[-SAMPLE_LINES:]]
    numbers = [sum(is_number(field) or field == "NA" for field in row[1:]) for row in rows]
    # Commas also split 3,00 into numbers, but then leave some lines without any, or leave "00;3" behind.
    clean = [count for count, row in zip(numbers, rows, strict=True) if separator != "," or not _has_stronger(row)]
    return sum(map(bool, clean)), sum(clean) if separator not in "\t;" else 4 * sum(clean)


def _has_stronger(row: list[str]) -> bool:
    """Whether a line split at commas is really split by something else, between its numbers."""
    return any(
        len(parts := field.split(separator)) > 1 and is_number(parts[-1]) and (is_number(parts[0]) or place == 0)
        for place, field in enumerate(row[:2])
        for separator in "\t;"
    ) and not all(map(is_number, row[-2:]))


def _holds_numbers(row: list[str]) -> bool:
    fields = trimmed(row)[1:][-SAMPLE_FIELDS:]
    return any(is_number(field) or (field and is_missing(field)) for field in fields)


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith("#") and not all(map(is_number, trimmed(row)[1:][-2:] or [""]))


def _spans_table(row: list[str], width: int, following: list[list[str]]) -> bool:
    """Whether a row belongs to the table, rather than being a title or a comment above it."""
    length, filled = len(trimmed(row)), sum(map(bool, row))
    if _is_comment(row):
        # A header may be commented out, as numpy's is. It is then the last comment, and numbers follow it.
        return abs(length - width) <= 1 and length > 2 and any(map(_is_mostly_numbers, following))
    if length == width and (_holds_numbers(row) or 2 * filled > width):
        return True
    if width <= 3 and length == width - 1:
        return any(map(_is_mostly_numbers, following))
    return (
        (2 * filled > width
        and (length >= 0.8 * width or any(map(_is_mostly_numbers, following))))
        or (length == width and filled == width - 1)
    )


def _is_mostly_numbers(row: list[str]) -> bool:
    fields = [field for field in row[1:][-SAMPLE_FIELDS:] if not is_missing(field)]
    return 2 * sum(map(is_number, fields)) >= max(len(fields), 1)


def _is_index_title(row: list[str]) -> bool:
    """pandas gives the title of the row names a row of its own, under a header of several rows."""
    return len(trimmed(row)) == 1 and titles_names(row[0])


def _find_header(rows: list[list[str]], first: int, width: int) -> int | None:
    """Among the rows above the numbers, the one of distinct names. The others are annotations, such as cell types."""
    above = []
    for place in range(first, len(rows)):
        if _is_data(trimmed(rows[place]), width, rows[place + 1 :]):
            break
        above.append(place)
        if not _is_mostly_numbers(rows[place]) and _holds_numbers(rows[place]) and len(above) > 1:
            break

    def merit(place: int) -> tuple[bool, bool]:
        names = trimmed(rows[place])
        return names[0] not in vocabulary.CELL_ANNOTATION, 2 * len(set(names)) > len(names)

    return max(above, key=merit, default=None)


def _is_data(row: list[str], width: int, below: list[list[str]]) -> bool:
    values = row[1:]
    if not _is_mostly_numbers(row):
        # Annotation columns can outnumber the cells. A header still has text where the rows below have numbers.
        last = [other[len(row) - 1] for other in below[:SAMPLE_LINES] if len(other) >= len(row)]
        gapped = len(row) > 1 and all(map(is_missing, values))
        return gapped or (is_number(row[-1]) and len(row) == width and any(map(is_number, last)))
    # Names can be numbers: cells called 0, 1, 2, or genes by their Entrez identifiers.
    are_distinct = len(set(values)) == len(values)
    if are_distinct and (titles_names(row[0]) or (len(row) == width - 1 and all(map(str.isdigit, row)))):
        return False
    is_counting = len(values) > 3 and (are_row_numbers(values) or are_row_numbers(row))
    has_text = len(values) > 1 and titles_names(row[0]) and bool(row[0])
    return not is_counting and not has_text


def _aligned_header(header: list[str], data: list[list[str]], line_number: int) -> tuple[list[str], int]:
    """The header with a title for every field, and the table's width."""
    header = [header[0].removeprefix("#").strip(), *header[1:]]
    # An empty last field is a missing value if the header names it, and otherwise only a trailing separator.
    width = max(commonest(len(trimmed(row)) for row in data), min(len(header), commonest(map(len, data))))
    if len(header) == width:
        return header, width
    under_first = [row[1] for row in data if len(row) > 1]
    titles_numbers = titles_names(header[0]) and all(map(is_number, under_first)) and len(set(under_first)) < len(data)
    if len(header) == width - 1 and not (titles_numbers and (header[0] in vocabulary.GENE or not header[0])):
        return ["", *header], width  # as R writes it
    raise Refusal(
        f"The header (line {line_number}) has {len(header):,} fields, but the rows, such as {quoted(data[0][0])}, have "
        f"{width:,}. A name is missing or left over, or the file is cut short: export the table again."
    )


def _text_columns(header: list[str] | None, data: list[list[str]], width: int) -> list[int]:
    edges = [column for column in range(width) if min(column, width - 1 - column) < EDGE_COLUMNS]
    data = [row for row in data if row[0] not in vocabulary.CELL_ANNOTATION] or data
    found = []
    for column in edges:
        title = header[column] if header else ""
        fields = [row[column] for row in data if not is_missing(row[column])]
        is_annotation = title in vocabulary.GENE_ANNOTATION or title in vocabulary.CELL_ANNOTATION
        is_padding = not title and not any(row[column] for row in data)
        is_titled = bool(title) and (title in vocabulary.GENE or title in vocabulary.CELL)
        if is_annotation or is_padding or is_titled or 2 * sum(map(is_number, fields)) < len(fields) or (column == len(found) and _holds_numeric_names(header, column, [row[column] for row in data])):
            found.append(column)
    if found and found[0] == 1 and are_row_numbers([row[0] for row in data]):
        found.insert(0, 0)
    return found


def _holds_numeric_names(header: list[str] | None, column: int, fields: Sequence[str]) -> bool:
    """Whether a leading column of numbers is row numbers or identifiers, rather than the first cell."""
    if len(fields) > 3 and are_row_numbers(fields):
        return column == 0 or (header is not None and titles_names(header[column]))
    if header is None:
        return False
    title, fellows = header[column], header[column + 1 : column + SAMPLE_FIELDS]
    if title and name_pattern(title) in map(name_pattern, fellows):
        return False
    are_identifiers = all(map(str.isdigit, fields)) and len(set(fields)) == len(fields) > 10
    return column == 0 and (
        titles_names(title) or (are_identifiers and len(set(map(name_pattern, fellows))) == 1 < len(fellows))
    )
