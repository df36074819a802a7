"""A matrix of genes by cells in which every row and column has a name of its own."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from scimc.arrays import Array, spans
from scimc.data.blocks import BLOCK_ENTRIES
from scimc.data.column import Column
from scimc.data.genes import identities
from scimc.data.mapped import PIECE_VALUES, stretch
from scimc.data.scale import MAX_VALUE
from scimc.errors import Refusal
from scimc.reading import vocabulary
from scimc.reading.cell_matching import CellNames
from scimc.reading.features import Feature
from scimc.reading.layout import Layout
from scimc.reading.names import BARCODE, made_unique, match_genes, repeated, without_alignment_path
from scimc.reading.on_disk import DiskMatrix
from scimc.reading.table import Axis, Values
from scimc.wording import counted, listed, quoted

MAX_NAMING_COLUMNS = 3


@dataclass
class Expression:
    layout: Layout
    genes: list[str]
    cells: list[str]
    var: dict[str, Column]
    is_in_users_order: bool = True  # files are joined in order of name, which the user's other files need not follow

    @classmethod
    def of(cls, layout: Layout) -> "Expression":
        genes, var = _gene_names(layout.genes, layout.values.shape[0], layout.is_table, layout.notes)
        genes = _completed(genes, layout.features == Feature.GENE, "gene", layout.notes)
        cells = _completed(_cell_names(layout.cells, layout.notes), layout.is_cell, "cell", layout.notes)
        return cls(layout, genes, cells, var)

    @property
    def values(self) -> Values:
        return self.layout.values

    @property
    def obs(self) -> dict[str, Column]:
        return self.layout.cells.annotations

    @property
    def notes(self) -> list[str]:
        return self.layout.notes

    @property
    def cells_are_named(self) -> bool:
        return self.layout.cells.names is not None or bool(_naming_columns(self.layout.cells))

    @cached_property
    def cell_names(self) -> CellNames:
        """As the file has them, as its annotations do, and as the study does."""
        axis = self.layout.cells
        spellings = [axis.names] if axis.names else []
        for names in (*(axis.annotations[title].texts() for title in _naming_columns(axis)), self.cells):
            if not any(names in (known, made_unique(known)) for known in spellings):
                spellings.append(names)
        return CellNames(spellings, self.obs, self.is_in_users_order)

    @property
    def genes_are_named(self) -> bool:
        return self.layout.genes.names is not None

    def genes_and_cells(self) -> "Expression":
        """Without the rows and columns that are something else."""
        layout, is_gene = self.layout.genes_and_cells(), self.layout.features == Feature.GENE
        genes, cells = list(compress(self.genes, is_gene)), list(compress(self.cells, self.layout.is_cell))
        var = {title: column.take(np.flatnonzero(is_gene)) for title, column in self.var.items()}
        return Expression(layout, genes, cells, var)

    def gene_spellings(self) -> list[list[str]]:
        return spellings_of_genes(self.genes, self.var)

    def gene_identities(self) -> list[list[str]]:
        """Identifiers, names and symbols: the more certain first."""
        ids, symbols = identities(self.genes, self.var)
        return [ids, self.genes, symbols]

    def check_values(self, *, any_size: bool = False, missing: bool = False) -> None:
        """Refuse values that are not allowed, naming the first."""
        if all(0 <= data.min(initial=0) <= data.max(initial=0) <= MAX_VALUE for _, data in self._stretches()):
            return
        faults: list[tuple[Callable[[Array], Array], str, str]] = [
            (np.isinf, "infinite", "Export the matrix from before the step that made them.")
        ]
        if not missing:
            advice = (
                "A missing value is not a zero: write 0 where nothing was detected, or remove those genes or cells."
            )
            faults.append((np.isnan, "missing (NA or blank)", advice))
        if not any_size:
            advice = "Scaled or corrected values cannot be turned back into counts: send the unscaled matrix."
            faults.append((lambda data: data < 0, "negative", advice))
            faults.append((lambda data: data > MAX_VALUE, "too large to be expression", "Check the export."))
        for is_fault, kind, advice in faults:
            flagged = ((start, is_fault(data)) for start, data in self._stretches())
            if found := [(start + int(flags.argmax()), int(flags.sum())) for start, flags in flagged if flags.any()]:
                (gene, cell), number = self._place(found[0][0]), sum(number for _, number in found)
                raise Refusal(
                    f"{counted(number, 'value')} {'is' if number == 1 else 'are'} {kind}, first for gene "
                    f"{quoted(self.genes[gene])} in cell {quoted(self.cells[cell])}. {advice}"
                )

    def _stretches(self) -> Iterator[tuple[int, Array]]:
        """The stored values in parts, each with the number of those before it."""
        if isinstance(self.values, DiskMatrix):
            for genes in spans(len(self.genes), BLOCK_ENTRIES // len(self.cells)):
                yield genes.start * len(self.cells), self.values[genes].toarray().ravel()
        else:
            for span in spans(self.values.nnz, PIECE_VALUES):
                yield span.start, stretch(self.values.data, span)

    def _place(self, number: int) -> tuple[int, int]:
        """The gene and the cell of a stored value."""
        if isinstance(self.values, DiskMatrix):
            return divmod(number, len(self.cells))
        line, place = int(np.searchsorted(self.values.indptr, number, "right")) - 1, int(self.values.indices[number])
        return (line, place) if self.values.format == "csr" else (place, line)


def spellings_of_genes(names: list[str], annotations: Mapping[str, Column]) -> list[list[str]]:
    """Their names, then each annotation that could be their identifiers or symbols."""
    others = [column for column in annotations.values() if column.levels and 2 * len(column.levels) > len(names)]
    return [names, *(column.texts() for column in others[:3]), *identities(names, annotations)]


def match_any_spelling(wanted: Sequence[list[str]], offered: Sequence[list[str]]) -> Array:
    """Match genes by whichever of their names, symbols or identifiers the two sides share best."""
    best = np.full(len(wanted[0]), -1)
    for ours in wanted:
        for theirs in offered:
            best = max(best, match_genes(ours, theirs), key=lambda places: (places >= 0).sum())
            if (best >= 0).all():
                return best
    return best


def _naming_columns(cells: Axis) -> list[str]:
    """The titles of the annotations that name the cells. Barcodes may recur, once for each sample."""
    titles = []
    for title, column in cells.annotations.items():
        levels, n_cells = [str(level) for level in (column.levels or [])[:20]], len(column.values)
        if levels and np.mean(column.values >= 0) > 0.9:
            are_barcodes = all(map(BARCODE.search, levels)) and 50 * len(column.levels or ()) > n_cells
            if (are_barcodes and title not in vocabulary.NO_CELL_BARCODE) or len(column.levels or ()) == n_cells > 2:
                titles.append(title)
    return sorted(titles, key=lambda title: title not in vocabulary.CELL)[:MAX_NAMING_COLUMNS]


def _cell_names(axis: Axis, notes: list[str]) -> list[str]:
    """Where the file only numbers its cells, an annotation may have their real names."""
    names = axis.names or []
    if all(map(str.isdigit, names)):
        for title in _naming_columns(axis):
            texts = axis.annotations[title].texts()
            if title in vocabulary.CELL or BARCODE.search(texts[0]):
                notes.append(f"The cells have no names of their own, and got those in the annotation {quoted(title)}.")
                return texts
    return [without_alignment_path(name) for name in names]


def _gene_names(axis: Axis, length: int, is_table: bool, notes: list[str]) -> tuple[list[str], dict[str, Column]]:
    names, annotations = axis.names or [], dict(axis.annotations)
    if 2 * sum(bool(vocabulary.IDENTIFIER.fullmatch(name)) for name in names) > length and (symbols := _symbols(axis)):
        annotations[axis.title or "gene_id"] = Column.of_texts(names)
        # R writes NA for a gene without a symbol. Beside a blank or a nan it is not such a mark, but a gene.
        marks = set(filter(vocabulary.is_missing, symbols))
        absent = {"", "-"} | (marks if is_table and len(marks) == 1 else marks & set(repeated(symbols)))
        names = [name if symbol in absent else symbol for name, symbol in zip(names, symbols, strict=True)]
    if dates := list(dict.fromkeys(name for name in names if vocabulary.DATE.fullmatch(name))):
        notes.append(
            f"Some gene names look like dates, as Excel makes of MARCH1 or SEPT7: {listed(dates)}. They are kept as "
            "they are, since the symbols cannot be restored safely."
        )
    return names, annotations


def _symbols(axis: Axis) -> list[str] | None:
    for title, column in sorted(axis.annotations.items(), key=lambda item: item[0] not in vocabulary.SYMBOL):
        if column.levels and (title in vocabulary.SYMBOL or re.fullmatch(r"annotation(-\d+)?", title)):
            texts = column.texts()
            like_symbols = {text for text in texts if " " not in text and not vocabulary.IDENTIFIER.fullmatch(text)}
            if 4 * len(like_symbols) > len(texts):
                return texts
    return None


def _completed(names: list[str], is_analysed: Array, noun: str, notes: list[str]) -> list[str]:
    """A distinct name for each. A gene keeps its own, though an antibody before it has the same."""
    names = names or [""] * len(is_analysed)
    if n_unnamed := names.count(""):
        notes.append(
            f"{counted(n_unnamed, noun)} had no name, and got one by position, such as {noun}{names.index('') + 1}."
        )
        names = [name or f"{noun}{position}" for position, name in enumerate(names, 1)]
    if len(set(names)) == len(names):
        return names
    if repeats := repeated(list(compress(names, is_analysed))):
        notes.append(f"Duplicate {noun} names were kept apart by adding -1, -2 and so on: {listed(repeats)}.")
    order = np.argsort(~is_analysed, kind="stable")
    distinct = made_unique([names[place] for place in order.tolist()])
    return [distinct[place] for place in np.argsort(order).tolist()]
