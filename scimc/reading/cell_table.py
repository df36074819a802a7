"""A table that says something about each cell, such as its label or its time, lined up with the matrix's cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd

from scimc.arrays import Array
from scimc.data.column import Column
from scimc.data.roles import LABELS, TIMES
from scimc.errors import Refusal
from scimc.reading import vocabulary
from scimc.reading.cell_matching import CellNames, find_cells
from scimc.reading.cell_text import CellText, Parsed, Rows, most_known
from scimc.reading.expression import Expression
from scimc.reading.formats.numbers import is_number
from scimc.reading.names import BARCODE, cell_key, made_unique, repeated
from scimc.reading.sources import Source, as_path
from scimc.reading.upload import Upload
from scimc.reading.vocabulary import are_row_numbers
from scimc.wording import counted, listed, quoted

MIN_MATCHED_SHARE = 0.2  # fewer could be barcodes that two samples share by chance


class CellTable(Protocol):
    def mentioned(self) -> set[str]:
        """What may be cells' names."""

    def by_name(self, known: set[str], noun: str) -> Parsed | None:
        """None if no column has any of these keys."""

    def by_position(self, n_cells: int) -> Parsed: ...


@dataclass(frozen=True)
class CellFrame:
    """A Python caller's table."""

    header: list[str]
    body: Rows
    is_numbered: bool  # it came with an index of 0, 1, 2, which may or may not be meant as names

    @classmethod
    def of(cls, source: Source, noun: str) -> "CellFrame":
        has_index = isinstance(source, pd.Series | pd.DataFrame | Mapping)
        if not isinstance(source, pd.DataFrame):
            if not pd.api.types.is_list_like(source) or isinstance(source, set) or np.ndim(source) > 1:
                raise Refusal(
                    f"It is of type {type(source).__name__}. Give a path, a table, or a {noun} for each cell."
                )
            series = pd.Series(source)
            source = series.to_frame(noun if series.name is None else series.name)
        if not source.size:
            raise Refusal("It has no data.")
        columns = [(str(title), Column.of_series(series).texts()) for title, series in source.items()]
        counts_rows = pd.api.types.is_integer_dtype(source.index) and source.index.equals(pd.RangeIndex(len(source)))
        if not counts_rows:
            columns.insert(0, ("", source.index.map(str).tolist()))
        header, texts = zip(*columns, strict=True)
        return cls(list(header), [list(row) for row in zip(*texts, strict=True)], has_index and counts_rows)

    def mentioned(self) -> set[str]:
        return {field for row in self.body for field in row[:2] if not is_number(field)}

    def by_name(self, known: set[str], noun: str) -> Parsed | None:
        n_known, column = most_known(self.body, known)
        return Parsed(self.header, self.body, column, []) if n_known else None

    def by_position(self, n_cells: int) -> Parsed:
        return Parsed(self.header, self.body, 0, [])


def read_cell_table(source: Source, noun: str, upload: Upload) -> CellTable:
    return CellText.read(path, upload) if (path := as_path(source)) else CellFrame.of(source, noun)


def aligned(table: CellTable, matrix: Expression, noun: str, notes: list[str]) -> dict[str, Column]:
    """The table's columns in the matrix's order of cells. Names go before numbers, and numbers before position."""
    numbers, words = (matrix.cell_names.numbers, matrix.cell_names.words) if matrix.cells_are_named else ([], [])
    if words and (parsed := table.by_name({cell_key(name) for names in words for name in names}, noun)):
        return _by_name(parsed, replace(matrix.cell_names, spellings=words), noun, notes)
    if numbers and (parsed := table.by_name(set().union(*numbers), noun)):
        has_other_barcodes = bool(words) and any(map(BARCODE.search, parsed.body[0]))
        if not has_other_barcodes and _are_names(parsed, numbers[0]):
            return _by_name(parsed, replace(matrix.cell_names, spellings=numbers), noun, notes)
    columns = _by_position(table.by_position(len(matrix.cells)), matrix.cells, matrix.cells_are_named, noun, notes)
    if not matrix.is_in_users_order:
        raise Refusal("It has no cell names, and nothing shows in which order it has the samples. Add the names.")
    is_shuffled = numbers and _are_row_numbers_in_any_order(numbers[0]) and not are_row_numbers(numbers[0])
    if is_shuffled and not words and isinstance(table, CellFrame) and table.is_numbered:
        raise Refusal(
            "Its index counts its rows, and the cells are called by those numbers in another order. To go by position, "
            "give a list. To go by those numbers, make its index text."
        )
    return columns


def _are_names(parsed: Parsed, cells: list[str]) -> bool:
    """R counts rows from 1 and pandas from 0, so row numbers can match the wrong cells. So can clusters and times."""
    numbers = [row[parsed.name_column] for row in parsed.body]
    title = parsed.header[parsed.name_column]
    if 2 * len(set(numbers)) <= len(numbers) or any(role.rank(title) is not None for role in (LABELS, TIMES)):
        return False
    return set(numbers) == set(cells) or len(numbers) != len(cells) or not _are_row_numbers_in_any_order(numbers)


def _are_row_numbers_in_any_order(texts: Sequence[str]) -> bool:
    return are_row_numbers(sorted(texts, key=lambda text: (len(text), text)))


def _by_name(parsed: Parsed, cells: CellNames, noun: str, notes: list[str]) -> dict[str, Column]:
    header, body, name_column, remarks = parsed
    if repeated(listed_names := [row[name_column] for row in body]) and listed_names not in cells.spellings:
        body = [list(row) for row in dict.fromkeys(map(tuple, body))]
    names, columns = [row[name_column] for row in body], _columns(header, body, {name_column})
    places, ours = find_cells(cells, CellNames([names], columns)), cells.spellings[0]
    n_matched = int((places >= 0).sum())
    unsure = _on_repeats(cells, names, places, noun) if n_matched < len(ours) else []
    if n_matched < max(MIN_MATCHED_SHARE * min(len(ours), len(names)), 1):
        raise _no_match(names, ours, n_matched, noun)
    remarks += unsure

    if unused := [names[place] for place in np.setdiff1d(np.arange(len(names)), places) if names[place]]:
        remarks.append(
            f"{counted(len(unused), 'name')} in the {noun}s file did not match any cell: {listed(unused, 3)}."
        )
    pairs = (
        (names[place], given) for place, *given in zip(places.tolist(), *cells.spellings, strict=True) if place >= 0
    )
    if respelt := [(name, given[0]) for name, given in pairs if name not in given]:
        name, cell = map(quoted, respelt[0])
        remarks.append(f"{counted(len(respelt), noun)} matched a cell despite the spelling, as {name} did {cell}.")
    notes += remarks
    return {title: _at(column, places) for title, column in columns.items()}


def _on_repeats(cells: CellNames, names: list[str], places: Array, noun: str) -> list[str]:
    """On the cells that found no row because the file or the matrix has their names more than once."""
    lost = {cells.keys[cell] for cell in np.flatnonzero(places < 0).tolist()}
    shared = lost & set(repeated(cells.keys))
    if conflicts := [
        name for name in repeated(names) if name and cell_key(name) in lost and cell_key(name) not in shared
    ]:
        raise Refusal(f"It lists {listed(conflicts)} more than once, with different values. Keep one row a cell.")
    if not shared or not (shared := shared & set(map(cell_key, names))):
        return []
    unsure = [cells.spellings[0][cell] for cell in np.flatnonzero(places < 0).tolist() if cells.keys[cell] in shared]
    problem = f"{counted(len(unsure), 'cell')} of the matrix share their names or barcodes ({listed(unsure, 3)})"
    advice = "Give both files a column of samples, or the cells distinct names."
    if len(unsure) >= np.count_nonzero(places >= 0):
        raise Refusal(f"Its rows cannot be placed: {problem}, and nothing says which is which. {advice}")
    return [f"{problem}, and got no {noun}, as it could be another's. {advice}"]


def _by_position(parsed: Parsed, cells: list[str], is_named: bool, noun: str, notes: list[str]) -> dict[str, Column]:
    header, body = parsed.header, parsed.body
    columns = list(zip(*body, strict=True)) if len(header) > 1 and len(body) > 2 else []
    distinct = [place for place, texts in enumerate(columns) if len(set(texts)) > 0.9 * len(texts)]
    numbering = {place for place in distinct if are_row_numbers(columns[place])}

    def has_names(place: int) -> bool:
        is_titled_so = vocabulary.titles_names(header[place]) and (place == 0 or header[place] in vocabulary.CELL)
        return not any(map(is_number, columns[place])) or (is_titled_so and all(map(str.isdigit, columns[place])))

    naming = {place for place in range(len(columns)) if BARCODE.search(columns[place][-1])}
    naming |= {place for place in distinct if place not in numbering and has_names(place)}
    if naming and is_named:
        raise _no_match(columns[min(naming)], cells, 0, noun)
    if any(_are_row_numbers_in_any_order(columns[place]) for place in naming):
        raise Refusal("Its rows are numbered, but out of order, and the matrix has no such numbers. Sort it by them.")
    if len(body) != len(cells):
        raise Refusal(
            f"It has {counted(len(body), noun)} for the matrix's {counted(len(cells), 'cell')}, and no cell names to "
            f"match them by. Add a column of cell names, or give exactly one {noun} for each cell."
        )
    lacking = f"The {noun}s file" if is_named else "The matrix"
    notes.append(f"{lacking} has no cell names, so the {noun}s were taken by position, in the matrix's order.")
    return _columns(header, body, numbering | naming)


def _columns(header: list[str], body: Rows, left_out: set[int]) -> dict[str, Column]:
    """Untitled row numbers are left out too, unless there is nothing else."""
    titles = made_unique([title or f"column {place + 1}" for place, title in enumerate(header)])
    texts = {place: [row[place] for row in body] for place in range(len(header)) if place not in left_out}
    return {
        titles[place]: Column.of_texts(column)
        for place, column in texts.items()
        if header[place] or len(texts) == 1 or not are_row_numbers(column)
    }


def _at(column: Column, places: Array) -> Column:
    """Missing where the place is -1."""
    return Column(np.append(column.values, np.int32(-1))[places], column.levels)


def _no_match(names: Sequence[str], cells: list[str], n_matched: int, noun: str) -> Refusal:
    extent = f"Only {n_matched:,} of its {len(names):,} names match" if n_matched else "None of its names match"
    return Refusal(
        f"{extent} the matrix's cells: it has names like {quoted(names[len(names) // 2])}, and the matrix has "
        f"names like {quoted(cells[0])}. Send the {noun}s of these cells, or check the matrix's orientation."
    )
