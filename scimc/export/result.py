"""A result on its way back to the user.

It arrives linear, in the study's cells and genes. It leaves on the input's scale, in the input's cells and genes: those
that were set aside are as they were read.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scimc.arrays import Array, spans
from scimc.data.blocks import BlockMatrix
from scimc.data.original import Original

BLOCK_ENTRIES = 1_000_000
TEXT_SWELLING = 5  # a block takes this many times more memory on its way to text


@dataclass(frozen=True)
class Result:
    name: str
    matrix: BlockMatrix
    provenance: dict[str, Any]
    gene_columns: Mapping[str, Any] = field(default_factory=dict)  # for var; each has a value for each study gene


def restored(original: Original, matrix: BlockMatrix) -> BlockMatrix:
    shape = len(original.cells.names), len(original.genes.names)
    return BlockMatrix(shape, lambda genes: original.restored(matrix, genes).T, spread=matrix.spread)


def expected_bytes(original: Original) -> int:
    """Of one result's file: the dense result, and beside it the input, or the whole of the user's h5ad."""
    source = original.anndata
    beside = source.stat().st_size if isinstance(source, Path) else 8 * original.values.matrix.nnz
    return 4 * len(original.cells.names) * len(original.genes.names) + beside


def gene_spans(shape: tuple[int, int], swelling: int = 1) -> list[slice]:
    return spans(shape[1], BLOCK_ENTRIES // swelling // shape[0])


def rows_of_genes(matrix: BlockMatrix, swelling: int = 1) -> Iterator[Array]:
    """Blocks of genes by cells."""
    return (matrix.read(genes).T for genes in gene_spans(matrix.shape, swelling))
