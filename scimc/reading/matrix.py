"""The study's own matrix, from its sources to linear counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from scimc.arrays import Array, Progress, Sparse, spans
from scimc.data.blocks import BLOCK_ENTRIES
from scimc.data.mapped import Room, converted, extremes, overwrite, room_of, stretch
from scimc.data.original import AnnDataPart, AsRead, Names
from scimc.data.scale import MAX_VALUE, Scale, judge_scale, linear
from scimc.data.sparse_rows import Compressed, by_rows, product, rows_in
from scimc.data.study import Protein
from scimc.data.summary import Corner
from scimc.errors import Refusal
from scimc.quantities import number_in_full
from scimc.reading.doubts import doubts_about
from scimc.reading.droplets import without_droplets
from scimc.reading.expression import Expression
from scimc.reading.features import IN_DOWNLOADS, Feature
from scimc.reading.formats.detection import read_tables
from scimc.reading.layout import Clue, lay_out
from scimc.reading.names import cell_key, made_unique
from scimc.reading.options import ReadOptions
from scimc.reading.protein import antibodies_of, protein_of
from scimc.reading.samples import joined
from scimc.reading.sources import Named, Workspace, as_path, table_of
from scimc.reading.table import Table, sparse_values
from scimc.reading.upload import Upload
from scimc.reading.vocabulary import gene_likeness, sampled
from scimc.wording import counted, listed, quoted

CORNER_GENES, CORNER_CELLS = 6, 5
MAX_GENE_LIKENESS_OF_CELLS = 0.05
MAX_DROPLETS_IN_DOWNLOADS = 10_000  # results are dense, and would be mostly droplets


@dataclass(frozen=True)
class Origin:
    """What the file says of itself."""

    format: str
    producer: str | None
    layer: str | None
    layers: list[str]
    identities: str | None
    anndata: Any  # as in Original
    anndata_part: AnnDataPart | None


@dataclass(frozen=True)
class Matrix:
    whole: Expression  # all that downloads have
    as_read: AsRead
    cells: Names
    genes: Names
    counts: Sparse  # the analysed cells by the analysed genes, linear
    scale: Scale
    log_base: float | None
    protein: Protein | None
    corner: Corner
    origin: Origin


class _Sample(NamedTuple):
    name: str
    expression: Expression
    antibodies: pd.DataFrame
    origin: Origin
    file_notes: tuple[str, ...]


def read_matrix(
    sources: list[Named], options: ReadOptions, mentioned: set[str], space: Workspace, progress: Progress
) -> Matrix:
    """`mentioned` are what may be cells' names in the other files."""
    with space.opened("matrix file", *(source for _, source in sources)) as upload:
        upload.layer, upload.progress = options.layer, progress
        samples, n_cells = [], 0
        for table, holder in _tables(sources, upload):
            samples.append(_sample(table, holder, options, mentioned))
            del table  # a raw matrix is much larger than its cells
            layout = samples[-1].expression.layout
            n_cells += int(layout.is_cell.sum())
            upload.check_shape(cells=n_cells, genes=int((layout.features == Feature.GENE).sum()))

        origin, antibodies = _common([sample.origin for sample in samples]), [sample.antibodies for sample in samples]
        if isinstance(origin.anndata, Path) and origin.anndata.is_relative_to(upload.scratch):
            origin = replace(origin, anndata=origin.anndata.rename(space.lasting_path("original.h5ad")))
        whole = samples[0].expression if len(samples) == 1 else _joined(samples, options, upload.room)
        has_objects = not all(as_path(source) for _, source in sources)
        whole.is_in_users_order = has_objects or len(samples) == 1
        del samples, layout
        upload.check_shape(cells=n_cells, genes=int((whole.layout.features == Feature.GENE).sum()))
        return _with_counts(whole, antibodies, options, origin, is_borrowed=has_objects)


def _tables(sources: list[Named], upload: Upload) -> Iterator[tuple[Table, Any]]:
    """Each sample's table, and the object that it was made from, if any."""
    files = {name: path for name, source in sources if (path := as_path(source))}
    if len(files) == len(sources):
        for table in read_tables(files, upload):
            yield table, None
            del table
        return
    for name, source in sources:
        table = replace(table_of(source, upload), sample=name if len(sources) > 1 else "")
        yield table, None if as_path(source) else source


def _sample(table: Table, holder: Any, options: ReadOptions, mentioned: set[str]) -> _Sample:
    usual: Any = "genes-by-cells" if holder is None else "cells-by-genes"
    layout = lay_out(table, options.orientation, _clue(mentioned), usual)
    layout = without_droplets(layout, options.min_counts, mentioned, is_one_of_several=bool(table.sample))
    is_as_stored = layout.orientation == table.orientation
    anndata = (holder if table.format == "AnnData" else table.anndata) if is_as_stored and not table.sample else None
    if isinstance(anndata, Path) and np.count_nonzero(~layout.is_cell) > MAX_DROPLETS_IN_DOWNLOADS:
        anndata = None
        layout.notes.append("Downloads have the cells alone, with the file's annotations but not its other parts.")
    beside = table.antibodies if is_as_stored or layout.is_table else None
    keeps_axes = holder is not None or anndata is not None or table.format == "R list"  # results go back by position
    if table.sample or not keeps_axes:
        if beside and beside.columns.names is None and beside.values.shape[1] == len(layout.is_cell):
            cells = np.flatnonzero(layout.is_cell)
            beside = replace(beside, values=beside.values.T[cells].T, columns=beside.columns.take(cells))
        layout = layout.only(np.isin(layout.features, IN_DOWNLOADS), layout.is_cell)
    expression = Expression.of(layout)
    origin = Origin(
        table.format, table.producer, table.layer, list(table.layers), table.identities, anndata, table.anndata_part
    )
    return _Sample(table.sample, expression, antibodies_of(expression, beside), origin, table.notes)


def _clue(mentioned: set[str]) -> Clue:
    def clue(names: Sequence[str]) -> float:
        if not mentioned or not names or gene_likeness(names) > MAX_GENE_LIKENESS_OF_CELLS:
            return 0
        keys = set(map(cell_key, mentioned))
        return -float(np.mean([cell_key(name) in keys for name in sampled(names)]))

    return clue


def _joined(samples: list[_Sample], options: ReadOptions, room: Room | None) -> Expression:
    names = made_unique([sample.name for sample in samples])
    for name, sample in zip(names, samples, strict=True):
        try:
            sample.expression.genes_and_cells().check_values()
        except Refusal as refusal:
            raise Refusal(f"In the sample {quoted(name)}: {refusal}") from refusal
    parts = {name: sample.expression for name, sample in zip(names, samples, strict=True)}
    # What only the first table's file says is about the whole upload, such as which of its files were left out.
    general = [note for note in samples[0].file_notes if note not in samples[1].file_notes]
    samples[0].expression.notes[:] = [note for note in samples[0].expression.notes if note not in general]
    whole = joined(parts, room, is_scale_stated=options.scale is not None)
    whole.notes[1:1] = general
    return whole


def _common(origins: list[Origin]) -> Origin:
    def each(texts: Iterator[str | None]) -> str:
        return "; ".join(dict.fromkeys(filter(None, texts)))

    first = origins[0]
    layers = [layer for layer in first.layers if all(layer in origin.layers for origin in origins)]
    return replace(
        first,
        format=each(origin.format for origin in origins),
        producer=each(origin.producer for origin in origins) or None,
        layer=first.layer if first.layer in layers else None,
        layers=layers,
    )


def _with_counts(
    whole: Expression, antibodies: list[pd.DataFrame], options: ReadOptions, origin: Origin, is_borrowed: bool
) -> Matrix:
    counts, as_read, cells, genes = _without_empty(whole, is_borrowed)
    corner = Corner(
        genes=[genes.names[place] for place in genes.kept[:CORNER_GENES]],
        cells=[cells.names[place] for place in cells.kept[:CORNER_CELLS]],
        values=rows_in(counts, slice(CORNER_CELLS))[:, :CORNER_GENES].toarray().T.astype(str).astype(float).tolist(),
    )
    scale, log_base, scale_notes = judge_scale(counts, options.scale)
    if log_base is not None and (highest := extremes(counts.data)[1]) > np.log(MAX_VALUE) / np.log(log_base):
        raise Refusal(f"Its values reach {number_in_full(highest)}, which no logarithm does. Leave the scale unset.")
    if log_base is not None or counts.dtype != np.float32:
        counts.data = converted(counts.data, np.float32, lambda values: linear(values, log_base))
    whole.notes.extend(scale_notes + doubts_about(counts, cells.kept_names, genes.kept_names))
    protein = protein_of(antibodies, np.cumsum(whole.layout.is_cell)[cells.kept] - 1, whole.notes)
    return Matrix(whole, as_read, cells, genes, counts, scale, log_base, protein, corner, origin)


def _without_empty(whole: Expression, is_borrowed: bool) -> tuple[Sparse, AsRead, Names, Names]:
    """The cells by the genes that have any counts, the values as read, and which cells and genes those are.

    It uses up `whole.values`, unless those are borrowed from the caller.
    """
    values = sparse_values(whole.values)
    if not room_of(values.data) and not values.data.all():  # neither a caller's nor those on disk have stored zeros
        values.eliminate_zeros()
    matrix = whole.genes_and_cells()
    matrix.check_values()
    by_cell = by_rows(sparse_values(matrix.values).T)
    if not by_cell.nnz:
        raise Refusal("It has no data: every value is zero.")
    is_seen = _seen_genes(sparse_values(matrix.values))
    has_counts = np.diff(by_cell.indptr) > 0
    n_cells, n_genes = int(has_counts.sum()), int(is_seen.sum())
    if min(n_cells, n_genes) < 2:
        raise Refusal(
            f"It was read as {counted(n_cells, 'cell')} and {counted(n_genes, 'gene')} with counts, which is no "
            "experiment. Send a matrix of genes by cells, or the files of all cells in one archive."
        )

    def axis(names: list[str], spelt: list[str] | None, is_wanted: Array, has_counts: Array, noun: str) -> Names:
        empty = np.flatnonzero(is_wanted)[~has_counts].tolist()
        if empty:
            examples = listed([names[place] for place in empty], 3)
            whole.notes.append(
                f"Set aside for having no counts: {counted(len(empty), noun)} ({examples}). The matrix as read "
                "leaves them out, and the methods' results have them as zeros."
            )
        set_aside = np.union1d(np.flatnonzero(~is_wanted), np.array(empty, int)).tolist()
        return Names(names=names, set_aside=set_aside, spelt=None if spelt == names else spelt)

    genes = axis(whole.genes, whole.layout.genes.names, whole.layout.features == Feature.GENE, is_seen, "gene")
    cells = axis(whole.cells, whole.layout.cells.names, whole.layout.is_cell, has_counts, "cell")
    # No entry goes with them, so renumbering does what slicing would, without a copy of the values.
    indices, as_read = by_cell.indices, AsRead(values)
    if not is_seen.all():
        is_shared = np.may_share_memory(indices, values.indices)
        if not room_of(indices) and ((is_shared and is_borrowed) or not indices.flags.writeable):
            indices = np.empty_like(indices)
        renumbered = (np.cumsum(is_seen) - 1).astype(indices.dtype)
        for span in spans(by_cell.nnz, BLOCK_ENTRIES):
            overwrite(indices, span.start, renumbered.take(stretch(by_cell.indices, span)))
        if is_shared:
            as_read = AsRead(
                sparse.csc_array((values.data, indices, values.indptr), (n_genes, len(has_counts))), is_seen
            )
    counts = sparse.csr_array((by_cell.data, indices, np.unique(by_cell.indptr)), shape=(n_cells, n_genes))
    return counts, as_read, cells, genes


def _seen_genes(values: Compressed) -> Array:
    if values.format == "csr":
        return np.diff(values.indptr) > 0
    return product(values, np.ones(values.shape[1], values.dtype)) > 0
