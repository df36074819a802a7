"""The other matrices of a study, in its order and its units."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from scimc.arrays import Array, Sparse, spans
from scimc.data.blocks import BlockMatrix
from scimc.data.files import BlockFile
from scimc.data.original import Names
from scimc.data.scale import MAX_VALUE, SAMPLE_CELLS, TRANSFORM_NAMES, Transform, ceiling, undone
from scimc.data.sparse_rows import by_rows, column_totals, product, take_rows
from scimc.data.study import Bulk, Protein
from scimc.data.units import cell_totals
from scimc.errors import Refusal
from scimc.quantities import number_in_full
from scimc.reading import companion_depth, companion_scale
from scimc.reading.companion_scale import Sample
from scimc.reading.features import Feature
from scimc.reading.network import read_network
from scimc.reading.on_disk import DiskMatrix
from scimc.reading.options import ReadOptions
from scimc.reading.protein import antibodies_at, protein_of
from scimc.reading.reference import Reference
from scimc.reading.sources import Source, Sources, Workspace
from scimc.reading.table import BLOCK_ENTRIES, sparse_values
from scimc.reading.upload import Upload
from scimc.wording import about, counted, listed, merged_notes, quoted

MIN_SHARE_OF_CELLS = 0.5


@dataclass(frozen=True)
class _Matched:
    """A true or imputed matrix, and the place in it of each of the study's cells and genes, or -1."""

    by_gene: Sparse | DiskMatrix
    cells: Array
    genes: Array
    reference: Reference
    notes: list[str]

    @classmethod
    def read(cls, source: Source, upload: Upload, reference: Reference, *, any_size: bool) -> "_Matched":
        upload.to_disk = True
        other = reference.read(source, upload)
        cells, genes, values = reference.cell_places(other), reference.gene_places(other), other.values
        by_gene = values.stored_by_row() if isinstance(values, DiskMatrix) else by_rows(values)
        other.layout = replace(other.layout, values=by_gene)
        other.check_values(any_size=any_size)
        return cls(by_gene, cells, genes, reference, other.notes)

    def lacking(self) -> list[tuple[str, list[str]]]:
        axes = ("cell", self.cells, self.reference.cells), ("gene", self.genes, self.reference.genes)
        return [(noun, lacking) for noun, places, names in axes if (lacking := _lacking(places, names))]

    def sample(self) -> Sample:
        counts, is_shared = self.reference.counts, self.genes >= 0
        shared_totals = product(counts, is_shared.astype(np.float64))
        cells = np.flatnonzero((self.cells >= 0) & (shared_totals > 0))
        if not len(cells):
            raise Refusal("None of its genes has a count in any of its cells. Send it with the matrix's genes.")
        cells = cells[:: len(cells) // SAMPLE_CELLS + 1]
        n_genes, n_cells = self.by_gene.shape
        parts = (self.by_gene[genes].toarray() for genes in spans(n_genes, BLOCK_ENTRIES // n_cells))
        values = np.concatenate([part.take(self.cells[cells], axis=1) for part in parts]).T
        shared_counts = take_rows(counts, cells).toarray()[:, is_shared]
        return Sample(
            values, values[:, self.genes[is_shared]], shared_counts, cells, (cell_totals(counts), shared_totals)
        )

    def linear(self, transform: Transform) -> BlockMatrix:
        """In the study's order, not negative, with zeros for what is lacking."""
        is_in_order = np.array_equal(self.cells, np.arange(self.by_gene.shape[1]))

        def read(span: slice) -> Array:
            block = self.by_gene[self.genes[span]].toarray()
            block = undone(np.maximum(block if is_in_order else block.take(self.cells, axis=1), 0), transform)
            block[self.genes[span] < 0], block[:, self.cells < 0] = 0, 0
            return block.astype(np.float32, copy=False).T

        return BlockMatrix((len(self.cells), len(self.genes)), read)

    def clipping_notes(self, transform: Transform) -> list[str]:
        (n_genes, n_cells), n_negative, n_huge = self.by_gene.shape, 0, 0
        for genes in spans(n_genes, BLOCK_ENTRIES // n_cells):
            block = self.by_gene[genes].toarray()
            n_negative += int(np.count_nonzero(block < 0))
            n_huge += int(np.count_nonzero(block > ceiling(transform)))
        notes = (
            (
                n_negative,
                f"{counted(n_negative, 'negative value')} ({n_negative / n_genes / n_cells:.1%}) became zero.",
            ),
            (n_huge, f"{counted(n_huge, 'value')} above 10^15 became 10^15."),
        )
        return [note for number, note in notes if number]


def read_companions(
    sources: Sources, options: ReadOptions, reference: Reference, space: Workspace, notes: list[str]
) -> dict[str, Any]:
    """The fields of the Study that they fill."""

    def opened(
        what: str, source: Source, reader: Callable[..., Any], *scale: Any, named: tuple[str, ...] | None = None
    ) -> Any:
        with space.opened(what, source, results_named=named) as upload:
            part, remarks = reader(source, upload, reference, *scale)
            if isinstance(part, BlockMatrix):  # it reads from the upload, which is about to go
                part.save(path := space.lasting_path("matrix.npy"))
                part = BlockFile.open(path)
        return part, remarks

    def read(what: str, *arguments: Any, named: tuple[str, ...] | None = None) -> Any:
        part, remarks = opened(what, *arguments, named=named)
        notes.extend(about(what, remark) for remark in remarks)
        return part

    parts: dict[str, Any] = {"imputed": {}}
    if "truth" in sources:
        parts["truth"] = read(
            "true matrix", sources["truth"], read_truth, options.transform("truth"), named=("true", "truth")
        )
    transforms, remarks = options.imputed_transforms(sources.get("imputed", {})), {}
    for name, source in sources.get("imputed", {}).items():
        what = f"imputed matrix {quoted(name)}"
        parts["imputed"][name], remarks[name] = opened(what, source, read_imputed, transforms.get(name), named=(name,))
    notes += merged_notes(remarks, "imputed matrix", "imputed matrices")
    if "network" in sources:
        parts["network"] = read("network file", sources["network"], read_network)
    if "methylation" in sources:
        parts["methylation"] = read("methylation file", sources["methylation"], read_methylation, named=("meth",))
    if "protein" in sources:
        parts["protein"] = read("protein file", sources["protein"], read_protein)
    if "bulk" in sources:
        parts["bulk"] = read("bulk file", sources["bulk"], read_bulk, options.transform("bulk"))
    return parts


def read_truth(
    source: Source, upload: Upload, reference: Reference, stated: Transform | None
) -> tuple[BlockMatrix, list[str]]:
    truth = _Matched.read(source, upload, reference, any_size=False)
    for noun, lacking in truth.lacking():
        raise Refusal(
            f"It lacks {counted(len(lacking), noun)} of the matrix: {listed(lacking, 3)}. Errors can be measured "
            "only against a truth that has them all, so add them, or remove them from the matrix."
        )
    sample = truth.sample()
    transform = stated or companion_scale.cell_transform(sample, "truth_scale")
    _note_transform(transform, sample.values, truth.notes)
    matrix = truth.linear(transform)
    # A truth is rightly deeper than the counts, by any factor, so only equal totals show a normalisation.
    if companion_depth.has_equal_totals(sample, transform):
        matrix = _at_observed_totals(matrix, sample, truth.notes)
    return matrix, truth.notes


def read_imputed(
    source: Source, upload: Upload, reference: Reference, stated: Transform | None
) -> tuple[BlockMatrix, list[str]]:
    """Made linear and non-negative, in the units of the counts, which stand in for whatever it lacks."""
    other = _Matched.read(source, upload, reference, any_size=True)
    cells, genes, notes = other.cells, other.genes, other.notes
    if np.mean(cells >= 0) < MIN_SHARE_OF_CELLS:
        raise Refusal(f"It has only {(cells >= 0).sum():,} of the matrix's {len(cells):,} cells. Impute them all.")
    for noun, lacking in other.lacking():
        notes.append(f"It lacks {counted(len(lacking), noun)}, passed through unchanged: {listed(lacking, 3)}.")
    sample = other.sample()
    transform = stated or companion_scale.cell_transform(sample, "imputed_scale")
    _note_transform(transform, sample.values, notes)
    notes += other.clipping_notes(transform)

    imputed, factors = other.linear(transform), companion_depth.normalisation(sample, transform)
    if factors is None:
        imputed = _at_observed_totals(imputed, sample, notes)
    elif (factors != 1).any():
        depth = np.median(factors * sample.totals[0])
        notes.append(f"Its cells were normalised to about {depth:,.0f} counts each, which was undone.")
        imputed = _scaled(imputed, 1 / factors)
    if not other.lacking():
        return imputed, notes
    observed = BlockMatrix.of(reference.counts)

    def completed(span: slice) -> Array:
        return np.where((genes[span] < 0)[:, None] | (cells < 0), observed.read(span).T, imputed.read(span).T).T

    return BlockMatrix(imputed.shape, completed), notes


def read_bulk(source: Source, upload: Upload, reference: Reference, stated: Transform | None) -> tuple[Bulk, list[str]]:
    bulk = reference.read(source, upload)
    bulk.check_values()
    genes = reference.gene_places(bulk)
    upload.check_array(8 * max(len(genes), len(bulk.genes)) * len(bulk.cells))
    if lacking := _lacking(genes, reference.genes):
        bulk.notes.append(f"It lacks {len(lacking):,} of the matrix's {len(genes):,} genes: {listed(lacking, 3)}.")
    samples, profile = bulk.values.toarray().T, column_totals(reference.counts)
    some = samples[:: len(samples) // SAMPLE_CELLS + 1]
    transform = stated or companion_scale.bulk_transform(some, some[:, genes[genes >= 0]], profile[genes >= 0])
    _note_transform(transform, some, bulk.notes)
    values = undone(samples[:, genes].astype(np.float64), transform)
    values[:, genes < 0] = np.nan
    return Bulk(bulk.cells, values), bulk.notes


def read_protein(source: Source, upload: Upload, reference: Reference) -> tuple[Protein, list[str]]:
    table = reference.read(source, upload, (Feature.GENE, Feature.ANTIBODY))
    table.check_values(missing=True)
    table.notes.clear()  # on what is no gene
    cells = reference.cell_places(table)
    protein = protein_of([antibodies_at(table, cells)], np.arange(len(cells)), table.notes)
    if protein is None:
        raise Refusal("It has no counts of antibodies. Send a table of antibodies by cells.")
    return protein, table.notes


def read_methylation(source: Source, upload: Upload, reference: Reference) -> tuple[Array, list[str]]:
    table = reference.read(source, upload, (Feature.GENE, Feature.PEAK))
    table.notes[:] = [note for note in table.notes if "peaks" not in note]  # sites are named as peaks are
    table.check_values(missing=True)
    cells, highest = reference.cell_places(table), np.nanmax(sparse_values(table.values).data, initial=0)
    if highest > 100:
        raise Refusal(
            f"Its values reach {number_in_full(float(highest))}. Send levels between 0 and 1, or percentages."
        )
    upload.check_array(12 * len(cells) * len(table.genes))
    levels = sparse.csr_array(table.values.T)[cells].astype(np.float32).toarray()
    levels[cells < 0] = np.nan
    if lacking := _lacking(cells, reference.cells):
        table.notes.append(f"It lacks {counted(len(lacking), 'cell')} of the matrix: {listed(lacking, 3)}.")
    if highest > 1:
        table.notes.append("Its values were taken as percentages.")
        levels /= 100
    return levels, table.notes


def _lacking(places: Array, names: Names) -> list[str]:
    return [names.names[place] for place in names.kept[places < 0]]


def _note_transform(transform: Transform, by_cell: Array, notes: list[str]) -> None:
    if transform == "linear":
        return
    if (highest := np.median(by_cell.max(axis=1))) > ceiling(transform):
        raise Refusal(
            f"Its values reach {number_in_full(float(highest))}, so they are not {TRANSFORM_NAMES[transform]}. "
            "Check its scale."
        )
    notes.append(f"Its values are {TRANSFORM_NAMES[transform]}, which was undone.")


def _at_observed_totals(matrix: BlockMatrix, sample: Sample, notes: list[str]) -> BlockMatrix:
    notes.append("Its cells were normalised or in other units, so each was scaled to its total in the matrix.")
    totals = matrix.cell_totals
    return _scaled(matrix, sample.totals[1] / np.where(totals > 0, totals, np.inf))


def _scaled(matrix: BlockMatrix, factors: Array) -> BlockMatrix:
    by_cell = factors.astype(np.float32)[:, None]
    return matrix.map(lambda block: np.minimum(block * by_cell, MAX_VALUE))
