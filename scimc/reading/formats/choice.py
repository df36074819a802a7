"""Choosing among matrices of the same cells. Uncorrected, total counts of genes win; failing a reason, it asks."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from scimc.data.mapped import extremes
from scimc.data.scale import are_counts
from scimc.data.sparse_rows import by_rows, row_blocks, rows_in, take
from scimc.errors import Question, Refusal
from scimc.reading.formats import naming, splicing
from scimc.reading.formats.naming import Kind
from scimc.reading.table import Layers, Table, sparse_values
from scimc.reading.upload import NoMatrix, Upload
from scimc.wording import listed, quoted

MIN_SHARE_OF_FIRST_LAYER = 0.25
NO_TABLE = "It has no data: no part of it is a table of numbers."


def choose_layer(upload: Upload, layers: Layers, noun: str, aside: Collection[str] = ()) -> Table:
    """The user's choice, or else the best of those that are not set `aside`. The main matrix is given first."""
    if upload.results_named is None:
        layers = splicing.with_sums(layers)
    usual = {name: read for name, read in layers.items() if name not in aside}
    if upload.layer is not None and upload.layer in layers:
        name, table = upload.layer, layers[upload.layer]()
    elif upload.results_named is None:
        name, table = best_counts(usual, noun)
    else:
        name, table = named_result(usual, upload.results_named)
    others = [other for other in layers if other != name]
    notes = [f"The {noun} {quoted(name)} was used, and not {listed(others)}."] if others else []
    return replace(table, layer=name, layers=tuple(layers), notes=(*notes, *table.notes))


def with_antibodies(table: Table, layers: Layers, upload: Upload) -> Table:
    """With the counts of the assay or the modality that is named for antibodies, if there is one."""
    names = [name for name in layers if naming.says(naming.ANTIBODIES, naming.words_of(name.partition("/")[0]))]
    if upload.results_named is not None or table.layer in names:
        return table
    names.sort(key=lambda name: (naming.is_corrected(words := naming.words_of(name)), naming.reasons_against(words)))
    for _, panel in _readable(layers, names):
        if holds_counts(panel):
            return replace(table, antibodies=panel if panel.orientation == "genes-by-cells" else panel.transposed())
    return table


def check_layer(table: Table, wanted: str | None) -> None:
    if wanted is None or table.layer == wanted:
        return
    subject = f"The sample {quoted(table.sample)}" if table.sample else "It"
    offer = (
        f"Choose one of {naming.shown(table.layers, 20)}."
        if len(table.layers) > 1
        else "It holds one matrix: leave the layer unset."
    )
    raise Refusal(f"{subject} has no layer called {quoted(wanted)}. {offer}")


def named_result(layers: Layers, spellings: tuple[str, ...]) -> tuple[str, Table]:
    """A result is not counts, so only its name tells it from the main matrix."""
    wanted = [spelling.lower() for spelling in spellings]

    def unfitness(name: str) -> tuple[bool, bool, bool]:
        is_other = name.rpartition("/")[2].lower() not in wanted
        is_unlike = not any(spelling in name.lower() for spelling in wanted)
        return is_other, is_unlike, naming.kind_of(naming.words_of(name)) >= Kind.UNSPLICED

    for found in _readable(layers, sorted(layers, key=unfitness)):
        return found
    raise NoMatrix(NO_TABLE)


def best_counts(layers: Layers, noun: str, precedence: Mapping[str, Any] | None = None) -> tuple[str, Table]:
    """Layers are read from the best name to the worst, until one holds whole numbers.

    `precedence` outweighs all that names say, except what kind of matrix each holds.
    """
    words = naming.telling_words(layers)
    kinds = {name: naming.kind_of(words[name]) for name in layers}
    ranks = {
        name: (kinds[name], precedence and precedence[name], naming.reasons_against(words[name])) for name in layers
    }
    nearest: tuple[str, Table] | None = None  # to counts, of those that are not whole numbers

    def is_vouched_for(name: str) -> bool:
        return naming.names_counts(words[name]) or naming.RNA.among(words[name])

    def nearness(found: tuple[str, Table]) -> tuple[bool, int, bool, float]:
        """Linear values are nearer to counts than logs, and reach higher."""
        name, table = found
        return could_be_expression(table), -kinds[name], naming.names_counts(words[name]), extremes(_data(table))[1]

    for (kind, *_), tied in groupby(sorted(layers, key=ranks.__getitem__), ranks.__getitem__):
        usable = nearest if nearest and could_be_expression(nearest[1]) else None
        if usable and kind > kinds[usable[0]] and (kind >= Kind.UNSPLICED or is_vouched_for(usable[0])):
            break
        counts = []
        for found in _readable(layers, [name for name in tied if not (usable and _is_rna(usable[0]) > _is_rna(name))]):
            if usable and np.prod(found[1].values.shape) < MIN_SHARE_OF_FIRST_LAYER * np.prod(usable[1].values.shape):
                continue  # a panel of antibodies, by whatever name
            if holds_counts(found[1]):
                counts.append(found)
            else:
                nearest = max(nearest or found, found, key=nearness)
        if counts and usable and kinds[usable[0]] < Kind.CORRECTED <= kind:
            doubt = "corrected" if kind is Kind.CORRECTED else "only a part of the counts"
            reason = f"{quoted(usable[0])} is not whole numbers, and {quoted(counts[0][0])} is, by its name, {doubt}."
            raise undecided(reason, list(layers))
        if counts:
            return _only(counts, noun, list(layers))
    if nearest is None:
        raise NoMatrix(NO_TABLE)
    return nearest


def undecided(reason: str, choices: Sequence[str]) -> Question:
    return Question(f"{reason} Choose one as the layer: {naming.shown(choices, 20)}.", choices={"layer": list(choices)})


def could_be_expression(table: Table) -> bool:
    lowest, highest = extremes(_data(table))
    return min(table.values.shape) > 1 and lowest == 0 < highest


def holds_counts(table: Table) -> bool:
    return could_be_expression(table) and are_counts(_data(table))


def _is_rna(name: str) -> bool:
    """Whether it belongs to the modality or the assay of that name."""
    return naming.RNA.among(naming.words_of(name.rpartition("/")[0]))


def _data(table: Table) -> np.ndarray:
    return sparse_values(table.values).data


def _readable(layers: Layers, names: list[str]) -> Iterator[tuple[str, Table]]:
    for name in names:
        try:
            yield name, layers[name]()
        except NoMatrix:
            if len(layers) == 1:
                raise


def _only(counts: list[tuple[str, Table]], noun: str, choices: list[str]) -> tuple[str, Table]:
    """Of counts whose names are as good as each other."""
    if all(_agree(counts[0][1], table) for _, table in counts[1:]):
        return counts[0]
    if earlier := [found for found in counts if found[0].rpartition("/")[2] == "raw"]:
        return earlier[0]  # AnnData's X has been changed since
    names = naming.shown([name for name, _ in counts])
    raise undecided(
        f"The {noun}s {names} hold different counts, and nothing shows which are the original ones.", choices
    )


def _agree(one: Table, other: Table) -> bool:
    """Whether the first has the other's values, if perhaps for fewer genes."""
    ours, theirs = sparse_values(one.values), sparse_values(other.values)
    if ours.shape[1] < theirs.shape[1] and one.columns.names and other.columns.names:
        places = {name: place for place, name in enumerate(other.columns.names)}
        theirs = take(theirs, columns=np.array([places[name] for name in one.columns.names if name in places], int))
    if ours.shape != theirs.shape:
        return False
    ours, theirs = (ours, by_rows(theirs)) if ours.format == "csr" else (ours.T, by_rows(theirs.T))
    return not any((block != rows_in(theirs, span)).nnz for span, block in row_blocks(ours))
