"""A dataset on disk, as JSON and .npy files. Later versions must go on opening this layout.

summary.json                       the Summary
study.json                         the Contents
as_read.{data,indices,indptr}.npy  CSR, all genes by all cells, on the input's scale
as_read_by_cell.*.npy              in their place, the transpose, for counts on disk of which only cells are needed
has_column.npy                     with those, whether each gene is among them; the others have no counts
counts.{data,indices,indptr}.npy   CSR, the analysed cells by the analysed genes, linear
network.{data,indices,indptr}.npy
bulk.npy, protein.npy, methylation.npy, truth.npy, imputed.N.npy
obs.N.npy, var.N.npy, roles.N.npy  the values of the Nth annotation of all cells, of all genes, and of the Nth role
annotations.json                   their names, levels and kinds
original.h5ad                      the user's own object

The first release had no roles.N.npy: it kept the labels in study.json, and the analysed cells' times in times.npy.
"""

import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.lib import format as npy
from pydantic import BaseModel
from scipy import sparse

from scimc.arrays import Array, Sparse
from scimc.data.blocks import BlockMatrix
from scimc.data.column import Column
from scimc.data.dataset import Dataset, study_of
from scimc.data.files import BlockFile, link_or_copy
from scimc.data.mapped import file_of, open_array, pieces
from scimc.data.original import AnnDataPart, AsRead, Names, Original
from scimc.data.roles import LABELS, TIMES
from scimc.data.scale import linear
from scimc.data.study import Bulk, Protein, Study
from scimc.data.summary import Summary

CSR_PARTS = ("data", "indices", "indptr")
ANNDATA_FILE = "original.h5ad"


class Contents(BaseModel):
    version: Literal[1] = 1
    cells: Names
    genes: Names
    log_base: float | None  # of the input, if it was log(1 + x)
    labels: list[str] | None = None  # of all cells, in the first release
    columns: dict[str, str] | None = None  # as in Study
    bulk_samples: list[str] | None
    antibodies: list[str] | None = None
    imputed: list[str]
    chosen_genes: list[int] | None = None
    anndata_part: AnnDataPart | None = None


def save_dataset(dataset: Dataset, folder: Path, *, by_gene: bool = True) -> None:
    """`folder` exists. Without `by_gene`, counts on disk are turned around only if a reader ever asks for genes."""
    study, original = dataset.study, dataset.original
    _save_sparse(folder, "counts", study.counts)
    if not by_gene and (values := original.values.matrix).format == "csc" and file_of(values.indices):
        _save_sparse(folder, "as_read_by_cell", values.T)
        has_row = original.values.has_row
        np.save(folder / "has_column.npy", np.ones(values.shape[0], bool) if has_row is None else has_row)
    else:
        _save_sparse(folder, "as_read", original.values.by_gene)
    _save_annotations(folder, obs=original.cell_annotations, var=original.gene_annotations, roles=original.roles)
    if study.truth is not None:
        study.truth.save(folder / "truth.npy")
    for place, matrix in enumerate(study.imputed.values()):
        matrix.save(folder / f"imputed.{place}.npy")
    if study.bulk is not None:
        np.save(folder / "bulk.npy", study.bulk.values)
    if study.protein is not None:
        np.save(folder / "protein.npy", study.protein.counts)
    if study.network is not None:
        _save_sparse(folder, "network", study.network)
    if study.methylation is not None:
        np.save(folder / "methylation.npy", study.methylation)
    if isinstance(original.anndata, Path):
        link_or_copy(original.anndata, folder / ANNDATA_FILE)
    contents = Contents(
        cells=original.cells,
        genes=original.genes,
        log_base=original.log_base,
        columns=dict(study.columns),
        bulk_samples=study.bulk.samples if study.bulk else None,
        antibodies=study.protein.antibodies if study.protein else None,
        imputed=list(study.imputed),
        chosen_genes=original.chosen_genes,
        anndata_part=original.anndata_part,
    )
    (folder / "study.json").write_text(contents.model_dump_json(), encoding="utf-8")
    (folder / "summary.json").write_text(dataset.summary.model_dump_json(), encoding="utf-8")


def load_dataset(folder: Path) -> "StoredDataset":
    return StoredDataset(folder)


class StoredDataset(Dataset):
    """Each part is read when it is first used, and large arrays are only mapped or opened."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def summary(self) -> Summary:  # type: ignore[override]
        return Summary.model_validate_json((self.folder / "summary.json").read_bytes())

    @cached_property
    def original(self) -> Original:  # type: ignore[override]
        contents, annotations, anndata = self._contents, _load_annotations(self.folder), self.folder / ANNDATA_FILE
        return Original(
            contents.cells,
            contents.genes,
            self._as_read,
            contents.log_base,
            annotations["obs"],
            annotations["var"],
            annotations["roles"] if "roles" in annotations else self._roles_of_first_release(),
            anndata if anndata.exists() else None,
            contents.chosen_genes,
            contents.anndata_part,
        )

    @cached_property
    def study(self) -> Study:  # type: ignore[override]
        contents, folder = self._contents, self.folder
        n_cells, n_genes = len(contents.cells.kept), len(contents.genes.kept)
        return study_of(
            self.original,
            _mapped_sparse(folder, "counts", (n_cells, n_genes)),
            contents.columns or {role: role for role in self.original.roles},
            truth=BlockFile.open(folder / "truth.npy") if self._has("truth") else None,
            bulk=None if contents.bulk_samples is None else Bulk(contents.bulk_samples, _mapped(folder, "bulk")),
            protein=Protein(contents.antibodies, _mapped(folder, "protein")) if contents.antibodies else None,
            network=_mapped_sparse(folder, "network", (n_genes, n_genes)) if self._has("network.data") else None,
            methylation=_mapped(folder, "methylation") if self._has("methylation") else None,
            imputed={
                name: BlockFile.open(folder / f"imputed.{place}.npy") for place, name in enumerate(contents.imputed)
            },
        )

    @cached_property
    def counts_by_gene(self) -> BlockMatrix:
        """Straight from disk: turning the whole sparse matrix around would cost far more."""
        contents = self._contents
        stored, cells, genes = self._as_read, contents.cells.kept, contents.genes.kept

        def read(span: slice) -> Array:
            wanted = genes[span]
            rows = stored.genes(slice(wanted[0], wanted[-1] + 1))[wanted - wanted[0]]
            rows = rows[:, cells] if contents.cells.set_aside else rows
            rows.data = linear(rows.data, contents.log_base)
            return rows.astype(np.float32).toarray().T

        return BlockMatrix((len(cells), len(genes)), read)

    @cached_property
    def _contents(self) -> Contents:
        return Contents.model_validate_json((self.folder / "study.json").read_bytes())

    @cached_property
    def _as_read(self) -> AsRead:
        n_genes, n_cells = len(self._contents.genes.names), len(self._contents.cells.names)
        if self._has("as_read_by_cell.data"):
            has_row = np.load(self.folder / "has_column.npy")
            return AsRead(_mapped_sparse(self.folder, "as_read_by_cell", (n_cells, int(has_row.sum()))).T, has_row)
        return AsRead(_mapped_sparse(self.folder, "as_read", (n_genes, n_cells)))

    def _has(self, name: str) -> bool:
        return (self.folder / f"{name}.npy").exists()

    def _roles_of_first_release(self) -> dict[str, Column]:
        cells, labels = self._contents.cells, self._contents.labels
        roles = {} if labels is None else {LABELS.name: Column.of_texts(labels, "category")}
        if self._has("times"):
            roles[TIMES.name] = Column(np.full(len(cells.names), np.nan))
            roles[TIMES.name].values[cells.kept] = _mapped(self.folder, "times")
        return roles


def _save_sparse(folder: Path, name: str, matrix: Sparse) -> None:
    for part in CSR_PARTS:
        array, path = getattr(matrix, part), folder / f"{name}.{part}.npy"
        if source := file_of(array):
            link_or_copy(source, path)
            continue
        with path.open("wb") as file:
            npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(array))
            file.writelines(np.ascontiguousarray(piece).data for piece in pieces(array))


def _save_annotations(folder: Path, **axes: Mapping[str, Column]) -> None:
    described = {
        axis: [{"name": name, "levels": column.levels, "kind": column.kind} for name, column in columns.items()]
        for axis, columns in axes.items()
    }
    (folder / "annotations.json").write_text(json.dumps(described))
    for axis, columns in axes.items():
        for place, column in enumerate(columns.values()):
            np.save(folder / f"{axis}.{place}.npy", column.values, allow_pickle=False)


def _load_annotations(folder: Path) -> dict[str, dict[str, Column]]:
    return {
        axis: {
            column["name"]: Column(np.load(folder / f"{axis}.{place}.npy"), column["levels"], column["kind"])
            for place, column in enumerate(columns)
        }
        for axis, columns in json.loads((folder / "annotations.json").read_bytes()).items()
    }


def _mapped(folder: Path, name: str) -> Array:
    # Copy-on-write, because numba compiles a second version of each kernel for read-only arrays.
    return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="c"))


def _mapped_sparse(folder: Path, name: str, shape: tuple[int, int]) -> Sparse:
    return sparse.csr_array(tuple(open_array(folder / f"{name}.{part}.npy") for part in CSR_PARTS), shape=shape)
