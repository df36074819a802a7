"""The other matrices of a study, lined up with its genes and cells by name."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import sparse

from scimc.arrays import Array, Sparse
from scimc.errors import Refusal
from scimc.matrices.blocks import BlockMatrix
from scimc.matrices.expression import MAX_VALUE, Expression, interpret, match_any_spelling
from scimc.matrices.formats.detection import read_table
from scimc.matrices.formats.numbers import is_number
from scimc.matrices.names import match_cells
from scimc.matrices.scale import BASES, MAX_LOG, base_name, evident_base, linear, sample_of_cells
from scimc.matrices.store import Names
from scimc.matrices.study import Bulk
from scimc.matrices.table import are_counts
from scimc.matrices.upload import Upload
from scimc.matrices.wording import counted, listed, quoted

MIN_SHARE_OF_CELLS = 0.5
LOG_ADVANTAGE = 0.7  # how much nearer to the counts undoing a log must bring a matrix, for it to count as logged


@dataclass(frozen=True)
class Reference:
    """The study's own matrix, to which the others are matched."""

    counts: Sparse  # the analysed cells by the analysed genes, linear
    cells: Names
    genes: Names
    gene_spellings: list[list[str]]  # of all genes
    cells_are_named: bool
    genes_are_named: bool

    @cached_property
    def _sides(self) -> dict[str, int]:
        """1 for a gene's name and -1 for a cell's."""
        genes = {name.upper(): 1 for names in self.gene_spellings for name in names} if self.genes_are_named else {}
        cells = dict.fromkeys(map(str.upper, self.cells.names), -1) if self.cells_are_named else {}
        return {name: side for name, side in (genes | cells).items() if not is_number(name)}

    def read(self, path: Path, upload: Upload) -> Expression:
        table = read_table(path, upload)

        def clue(names: Sequence[str]) -> float:
            return sum(self._sides.get(name.upper(), 0) for name in names) / max(len(names), 1)

        other = interpret(table, None, clue)
        shapes = [(len(self.genes.names), len(self.cells.names)), self.counts.shape[::-1]]
        if other.orientation_assumed and other.values.shape not in shapes and other.values.shape[::-1] in shapes:
            other = interpret(table, "cells-by-genes", clue)
        upload.check_shape(cells=len(other.cells), genes=len(other.genes))
        return other

    def cell_places(self, other: Expression) -> Array:
        """For each analysed cell, its place in the other matrix, or -1."""
        if not (self.cells_are_named and other.cells_are_named):
            return _by_position(self.cells, other.cells, "cell", other.notes)
        return _reported(match_cells(self.cells.names, other.cells), self.cells, other.cells, "cell", other.notes)

    def gene_places(self, other: Expression) -> Array:
        if not (self.genes_are_named and other.genes_are_named):
            return _by_position(self.genes, other.genes, "gene", other.notes)
        places = match_any_spelling(self.gene_spellings, other.gene_spellings())
        return _reported(places, self.genes, other.genes, "gene", other.notes)


def read_truth(path: Path, upload: Upload, reference: Reference) -> tuple[BlockMatrix, list[str]]:
    truth = reference.read(path, upload)
    truth.check_values()
    cells, genes = reference.cell_places(truth), reference.gene_places(truth)
    for places, names, noun in ((cells, reference.cells, "cell"), (genes, reference.genes, "gene")):
        if lacking := _lacking(places, names):
            raise Refusal(
                f"It lacks {counted(len(lacking), noun)} of the matrix: {listed(lacking, 3)}. Errors can be measured "
                "only against a truth that has them all, so add them, or remove them from the matrix."
            )
    by_gene = sparse.csr_array(truth.values)
    base = _base_beside(by_gene, cells, genes, reference, truth.notes)
    return _lined_up(by_gene, cells, genes, base), truth.notes


def read_imputed(path: Path, upload: Upload, reference: Reference) -> tuple[BlockMatrix, list[str]]:
    """Made linear and non-negative, in the units of the counts, which stand in for whatever it lacks."""
    other = reference.read(path, upload)
    other.check_values(any_size=True)
    cells, genes, notes = reference.cell_places(other), reference.gene_places(other), other.notes
    if np.mean(cells >= 0) < MIN_SHARE_OF_CELLS:
        raise Refusal(f"It has only {(cells >= 0).sum():,} of the matrix's {len(cells):,} cells. Impute them all.")
    for places, names, noun in ((cells, reference.cells, "cell"), (genes, reference.genes, "gene")):
        if lacking := _lacking(places, names):
            notes.append(f"It lacks {counted(len(lacking), noun)}, passed through unchanged: {listed(lacking, 3)}.")
    by_gene = sparse.csr_array(other.values)
    if n_negative := int((by_gene.data < 0).sum()):
        notes.append(
            f"{counted(n_negative, 'negative value')} ({n_negative / np.prod(by_gene.shape):.1%}) became zero."
        )
    if n_huge := int((by_gene.data > MAX_VALUE).sum()):
        notes.append(f"{counted(n_huge, 'value')} above {MAX_VALUE:g} became {MAX_VALUE:g}.")
    np.clip(by_gene.data, 0, MAX_VALUE, out=by_gene.data)
    base = _base_beside(by_gene, cells, genes, reference, notes)
    imputed, observed = _lined_up(by_gene, cells, genes, base), BlockMatrix.of(reference.counts)
    factors = _depth_factors(imputed.cell_totals, reference.counts @ (genes >= 0).astype(np.float64), base, notes)

    def completed(span: slice) -> Array:
        block = imputed.read(span) * factors[:, None]
        is_lacking = (cells < 0)[:, None] | (genes[span] < 0)
        return np.where(is_lacking, observed.read(span), block) if is_lacking.any() else block

    return BlockMatrix(imputed.shape, completed), notes


def read_bulk(path: Path, upload: Upload, reference: Reference) -> tuple[Bulk, list[str]]:
    bulk = reference.read(path, upload)
    bulk.check_values()
    genes, by_gene = reference.gene_places(bulk), sparse.csr_array(bulk.values)
    upload.check_array(8 * len(genes) * len(bulk.cells))
    if lacking := _lacking(genes, reference.genes):
        bulk.notes.append(f"It lacks {len(lacking):,} of the matrix's {len(genes):,} genes: {listed(lacking, 3)}.")
    base = _base_beside(by_gene, np.arange(len(bulk.cells)), genes, reference, bulk.notes)
    values = linear(by_gene[genes].toarray().astype(np.float64), base)
    values[genes < 0] = np.nan
    return Bulk(bulk.cells, values.T), bulk.notes


def read_methylation(path: Path, upload: Upload, reference: Reference) -> tuple[Array, list[str]]:
    table = reference.read(path, upload)
    table.check_values(missing=True)
    cells, highest = reference.cell_places(table), np.nanmax(table.values.data, initial=0)
    if highest > 100:
        raise Refusal(f"Its values reach {highest:g}. Send levels of methylation between 0 and 1, or percentages.")
    upload.check_array(12 * len(cells) * len(table.genes))
    levels = sparse.csr_array(table.values.T)[cells].astype(np.float32).toarray()
    levels[cells < 0] = np.nan
    if lacking := _lacking(cells, reference.cells):
        table.notes.append(f"It lacks {counted(len(lacking), 'cell')} of the matrix: {listed(lacking, 3)}.")
    if highest > 1:
        table.notes.append("Its values were taken as percentages.")
        levels /= 100
    return levels, table.notes


def _by_position(ours: Names, theirs: list[str], noun: str, notes: list[str]) -> Array:
    if len(theirs) not in (len(ours.names), len(ours.kept)):
        raise Refusal(
            f"It has {counted(len(theirs), noun)} and the matrix has {len(ours.names):,}, and there are no names to "
            "match them by. Give both files their names."
        )
    notes.append(f"There are no names to match {noun}s by, so they were taken by position.")
    return ours.kept if len(theirs) == len(ours.names) else np.arange(len(theirs))


def _reported(places: Array, ours: Names, theirs: list[str], noun: str, notes: list[str]) -> Array:
    if (places[ours.kept] < 0).all():
        raise Refusal(
            f"None of its {noun}s match the matrix's: it has names like {quoted(theirs[0])}, and the matrix has names "
            f"like {quoted(ours.names[0])}. Use the same names in both."
        )
    if unused := [theirs[place] for place in np.setdiff1d(np.arange(len(theirs)), places)]:
        notes.append(f"{counted(len(unused), noun)} did not match any of the matrix's: {listed(unused, 3)}.")
    return places[ours.kept]


def _lacking(places: Array, names: Names) -> list[str]:
    return [names.names[place] for place in names.kept[places < 0]]


def _lined_up(by_gene: Sparse, cells: Array, genes: Array, base: float | None) -> BlockMatrix:
    """Linear, in the study's order, with zeros for what is lacking."""

    def read(span: slice) -> Array:
        block = linear(by_gene[genes[span]].toarray()[:, cells], base).astype(np.float32)
        block[genes[span] < 0], block[:, cells < 0] = 0, 0
        return block.T

    return BlockMatrix((len(cells), len(genes)), read)


def _base_beside(by_gene: Sparse, cells: Array, genes: Array, reference: Reference, notes: list[str]) -> float | None:
    """The base of a matrix's log, if it is logged. Smoothing hides the usual traces, but not the genes' proportions."""
    if by_gene.data.max(initial=0) > MAX_LOG or are_counts(by_gene.data):
        return None
    present = cells[cells >= 0]
    sample = sample_of_cells(sparse.csr_array(by_gene[:, present[:: len(present) // 1000 + 1]].T))
    sample.eliminate_zeros()
    if not sample.nnz:
        return None
    is_evident, base = evident_base(sample)
    if not is_evident:
        shared = sample[:, genes[genes >= 0]]
        observed = reference.counts.sum(axis=0, dtype=np.float64)[genes >= 0]

        def misfit(base: float | None) -> float:
            totals = np.bincount(shared.indices, linear(shared.data, base), len(observed))
            return float(np.abs(totals / (totals.sum() or 1) - observed / observed.sum()).sum())

        base = min(BASES, key=misfit)
        if misfit(base) >= LOG_ADVANTAGE * misfit(None):
            notes.append("Its values are small, and were assumed to be linear. If they are logs, undo that first.")
            return None
    if base is not None:
        notes.append(
            f"Its values {'are' if is_evident else 'seem to be'} {base_name(base)} of 1 + x, which was undone."
        )
    return base


def _depth_factors(totals: Array, observed: Array, base: float | None, notes: list[str]) -> Array:
    """What undoes a normalisation, which shows as cells that are far more alike in depth than they were."""
    factors, usable = np.ones(len(totals), np.float32), (totals > 0) & (observed > 0)
    if usable.sum() > 2:
        spread, observed_spread = np.log(totals[usable]).std(), np.log(observed[usable]).std()
        is_other_unit = abs(np.log(totals.sum() / observed.sum())) > np.log(5)
        if spread < 0.5 * observed_spread and (base is not None or spread < 0.05 or is_other_unit):
            factors[usable] = observed[usable] / totals[usable]
            notes.append("Its cells were normalised, so each was scaled back to its total in the matrix.")
    return factors
