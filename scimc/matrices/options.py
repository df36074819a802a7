"""What a user hands to the reader: the files, what to overrule about them, and the operator's limits."""

from pathlib import Path
from typing import Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

Orientation: TypeAlias = Literal["genes-by-cells", "cells-by-genes"]
Scale: TypeAlias = Literal["counts", "non-integer", "log"]

GB = 10**9


class ReadOptions(BaseModel):
    """Whatever is left out is worked out from the content."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    orientation: Orientation | None = Field(None, description="Whether the matrix's rows are genes or cells.")
    layer: str | None = Field(None, description="The layer, assay or sheet to use, where the file holds several.")
    scale: Scale | None = Field(
        None, description="What the values are: counts, non-integer (linear, such as TPM) or log (of 1 + x)."
    )
    label_column: str | None = Field(
        None, description="The column of the labels file, or the matrix's own annotation, that holds the labels."
    )


class Limits(BaseModel):
    model_config = ConfigDict(frozen=True)

    max_upload_bytes: int = Field(2 * GB, gt=0, description="The largest file.")
    max_unpacked_bytes: int = Field(20 * GB, gt=0, description="The most that one file may unpack to.")
    max_cells: int = Field(500_000, gt=0, description="The most cells in a matrix.")
    max_genes: int = Field(100_000, gt=0, description="The most genes in a matrix.")


class StudyFiles(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    matrix: Path = Field(description="The counts: a file, or a 10x folder.")
    labels: Path | None = Field(None, description="A group for each cell.")
    times: Path | None = Field(None, description="A time for each cell.")
    truth: Path | None = Field(None, description="The true matrix, as a simulation gives it.")
    bulk: Path | None = Field(None, description="Bulk RNA-seq, genes by samples.")
    network: Path | None = Field(None, description="A gene network: an edge list or a square table.")
    methylation: Path | None = Field(None, description="Methylation, sites by cells; values may be missing.")
    imputed: dict[str, Path] = Field(default_factory=dict, description="Matrices imputed elsewhere, by name.")
