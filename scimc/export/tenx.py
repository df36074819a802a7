"""A zip of the folder that Seurat's Read10X and scanpy's read_10x_mtx open."""

import json
from collections.abc import Iterable, Iterator

import numpy as np

from scimc.data.blocks import BlockMatrix
from scimc.data.column import H5AD_INDEX
from scimc.data.dataset import Dataset
from scimc.data.original import Original
from scimc.data.roles import LABELS
from scimc.data.titles import Titles
from scimc.export import matrix_market
from scimc.export.annotations import LABEL_TITLE, cell_columns, free_name
from scimc.export.archives import gzipped, zipped
from scimc.export.result import TEXT_SWELLING, Result, gene_spans, restored, rows_of_genes
from scimc.export.spreadsheet import table_csv
from scimc.reading import vocabulary
from scimc.reading.table import ANTIBODY_CAPTURE, GENE_EXPRESSION

_IDS = Titles("(ensembl)?(gene|feature)?ids?|ensembl(gene)?|accession")
_SYMBOLS = Titles("(gene|hgnc|mgi|feature)?symbols?|(gene|feature|externalgene|geneshort)names?")


def mtx_chunks(dataset: Dataset, result: Result) -> Iterator[bytes]:
    return zipped(_members(dataset, result), compression_level=0)


def _members(dataset: Dataset, result: Result) -> Iterator[tuple[str, Iterable[bytes]]]:
    original = dataset.original
    cells = _on_one_line(original.cells.names)
    yield "provenance.json", [json.dumps(result.provenance, indent=2).encode()]
    yield "barcodes.tsv.gz", _table([cells])
    yield "features.tsv.gz", _table(map(_on_one_line, _features(original)))
    yield "matrix.mtx.gz", gzipped(_matrix_market(restored(original, result.matrix)))
    if labels := original.roles.get(LABELS.name):
        yield "labels.csv", [table_csv({"cell": cells, LABEL_TITLE: labels.texts()}).encode()]
    if (columns := cell_columns(dataset)).keys() - {LABEL_TITLE}:
        fields = {
            title: column.values if column.levels is None else column.texts() for title, column in columns.items()
        }
        yield "metadata.csv", [table_csv({free_name("cell", columns): cells, **fields}).encode()]


def _features(original: Original) -> tuple[list[str], list[str], list[str]]:
    """Each row's identifier, symbol and type. Its name stands in for what the file did not give."""
    genes = original.genes
    texts = {title: column.texts() for title, column in original.gene_annotations.items() if column.levels}

    def column(titles: Titles, otherwise: list[str]) -> list[str]:
        found = next((texts[title] for title in texts if title in titles), otherwise)
        return [text or name for text, name in zip(found, genes.names, strict=True)]

    given = texts.get(H5AD_INDEX, genes.as_given)
    ids = column(_IDS, given if len(set(given)) == len(given) else genes.names)
    symbols = column(_SYMBOLS, given if given != ids else genes.names)
    by_name = [ANTIBODY_CAPTURE if vocabulary.ANTIBODY.search(name) else GENE_EXPRESSION for name in genes.names]
    types = next((found for found in texts.values() if GENE_EXPRESSION in found), by_name)
    return ids, symbols, [stated or usual for stated, usual in zip(types, by_name, strict=True)]


def _on_one_line(names: list[str]) -> list[str]:
    return [" ".join(name.split()) for name in names]


def _table(columns: Iterable[list[str]]) -> Iterator[bytes]:
    return gzipped(["".join("\t".join(row) + "\n" for row in zip(*columns, strict=True)).encode()])


def _matrix_market(matrix: BlockMatrix) -> Iterator[bytes]:
    cells, genes = map(matrix_market.numbers, matrix.shape)
    yield matrix_market.BANNER
    n_entries = 0
    for block in rows_of_genes(matrix):
        n_entries += int(np.count_nonzero(matrix_market.is_entry(block)))
        yield b""  # here the download can be stopped
    yield b"%d %d %d\n" % (len(genes), len(cells), n_entries)
    for span in gene_spans(matrix.shape, TEXT_SWELLING):
        yield matrix_market.entry_lines(matrix.read(span).T, genes[span], cells)
