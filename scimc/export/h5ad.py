"""Results as h5ad. Whoever sent one gets that very file back with ours laid over it, so nothing of theirs is lost."""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
from anndata import AnnData
from anndata.io import read_elem, write_elem

from scimc.arrays import Array
from scimc.data.blocks import BlockMatrix
from scimc.data.chosen_genes import ChosenGenes
from scimc.data.dataset import Dataset
from scimc.data.original import COMBINED_KEY, INPUT_LAYER, UNS_KEY, Original
from scimc.export.annotations import (
    added_to_obs,
    as_uns,
    element_names,
    free_name,
    obs_of,
    on_all_genes,
    storable_frame,
    var_of,
)
from scimc.export.h5ad_draft import Draft, add_columns, can_be_added_to, mapping
from scimc.export.patched_file import PatchedFile
from scimc.export.raw_genes import places_in_raw
from scimc.export.result import Result, restored

GENELESS = ("obsm", "obsp", "uns")


def h5ad_chunks(dataset: Dataset, result: Result) -> Iterator[bytes]:
    """X is the result, and the input's X is a layer."""
    with _download_of(dataset) as download:
        file = download.draft.file
        if "X" in file and file["X"].attrs.get("encoding-type") != "null":
            layers = mapping(file, "layers")
            layers[free_name(INPUT_LAYER, layers)] = file["X"]
        file.pop("X", None)
        download.add_matrix(file, "X", result.name, result.matrix)
        download.add_gene_columns(result.gene_columns)
        download.add_provenance(result.name, result.provenance)
        yield from download.draft.chunks()


def combined_h5ad_chunks(
    dataset: Dataset, matrices: Mapping[str, BlockMatrix], provenance: dict[str, Any], gene_columns: Mapping[str, Any]
) -> Iterator[bytes]:
    """X is the input's, and each matrix is a layer."""
    with _download_of(dataset) as download:
        layers, keys = mapping(download.draft.file, "layers"), {}
        for name, allowed in zip(matrices, element_names(matrices), strict=True):
            keys[name] = free_name(allowed, layers)
            download.add_matrix(layers, keys[name], keys[name], matrices[name])
        download.add_gene_columns(gene_columns)
        download.add_provenance(COMBINED_KEY, provenance | {"layers": keys})
        yield from download.draft.chunks()


def object_chunks(adata: AnnData) -> Iterator[bytes]:
    """Unlike write_h5ad, this changes nothing in the object."""
    patched = PatchedFile(io.BytesIO())
    with h5py.File(patched, "w") as file:
        draft = Draft(file, patched)
        draft.write_object(adata)
        yield from draft.chunks()


@dataclass(frozen=True)
class _Download:
    dataset: Dataset
    draft: Draft
    places: Array | None  # of the file's genes among those that were read, if that was its raw

    def add_matrix(self, group: h5py.Group, key: str, name: str, matrix: BlockMatrix) -> None:
        whole = restored(self.dataset.original, matrix)
        fitted = whole if self.places is None else whole.with_genes(self.places)
        self.draft.write_dense(group, key, fitted)
        if fitted.shape != whole.shape:  # obsm is the one place for more genes than var has
            obsm = mapping(self.draft.file, "obsm")
            self.draft.write_dense(obsm, free_name(f"{name}_raw_genes", obsm), whole)

    def add_gene_columns(self, columns: Mapping[str, Any]) -> None:
        var = self.draft.file["var"]
        for title, allowed in zip(columns, element_names(columns), strict=True):
            values = on_all_genes(self.dataset.original, columns[title])
            add_columns(var, {free_name(allowed, var): values if self.places is None else values[self.places]})

    def add_provenance(self, key: str, provenance: dict[str, Any]) -> None:
        uns = mapping(self.draft.file, "uns")
        write_elem(uns, free_name("provenance", uns), json.dumps(provenance))
        home = free_name(UNS_KEY, [name for name in uns if name.startswith(UNS_KEY) and not _is_mapping(uns[name])])
        records = mapping(uns, home)
        write_elem(records, free_name(key, records), as_uns(provenance))


@contextmanager
def _download_of(dataset: Dataset) -> Iterator[_Download]:
    """With the user's object in it, or else the matrix and the annotations as they were read."""
    original, source, places = dataset.original, dataset.original.anndata, None
    if source is not None and not _is_usable(source, original):
        source = None
    if source is not None and original.anndata_part == "raw":
        places = _places_of_own_genes(source, original)
        source = None if places is None else source

    with source.open("rb") if isinstance(source, Path) else io.BytesIO() as base:
        patched = PatchedFile(base)
        with h5py.File(patched, "r+" if isinstance(source, Path) else "w") as file:
            draft = Draft(file, patched)
            if isinstance(dataset, ChosenGenes):
                _keep_what_has_no_genes(draft, dataset.uncut)
            if source is None:
                draft.write_frames(obs_of(dataset), var_of(original))
                draft.write_as_read(file, "X", original.values, (len(original.cells.names), len(original.genes.names)))
            elif isinstance(source, AnnData):
                draft.write_object(source)
            elif isinstance(file["obs"], h5py.Dataset):
                _replace_records(draft, dataset)
            elif file["obs"].attrs.get("encoding-version") == "0.1.0":  # of AnnData 0.7, with its own categories
                draft.write_frames(*(storable_frame(read_elem(file[name])) for name in ("obs", "var")))
            if source is not None:
                add_columns(file["obs"], added_to_obs(dataset, file["obs"]))
            yield _Download(dataset, draft, places)


def _keep_what_has_no_genes(draft: Draft, dataset: Dataset) -> None:
    """Of the user's object, such as its UMAP. `dataset` has all the genes."""
    source = dataset.original.anndata
    if source is None or not _is_usable(source, dataset.original):
        return
    if isinstance(source, AnnData):
        draft.write_object(AnnData(obs=source.obs[[]], **{name: dict(getattr(source, name)) for name in GENELESS}))
        draft.file.pop("X", None)
        return
    with source.open("rb") as stream, h5py.File(stream) as file:
        for name in GENELESS:
            if isinstance(file.get(name), h5py.Group):
                file.copy(name, draft.file)


def _is_usable(source: Path | AnnData, original: Original) -> bool:
    if isinstance(source, Path):
        with source.open("rb") as stream, h5py.File(stream) as file:
            return can_be_added_to(file)
    # Its owner may have filtered or sorted it since it was read.
    holder = source.raw if original.anndata_part == "raw" else source
    return holder is not None and all(
        list(map(str, names)) == axis.as_given
        for names, axis in ((source.obs_names, original.cells), (holder.var_names, original.genes))
    )


def _places_of_own_genes(source: Path | AnnData, original: Original) -> Array | None:
    def is_too_long(_: str, part: h5py.HLObject) -> bool | None:
        """The reader may not have weighed var, which can claim any size. None lets h5py go on."""
        return (getattr(part, "size", None) or 0) > len(original.genes.names) or None

    if isinstance(source, AnnData):
        return places_in_raw(original, source.var)
    with source.open("rb") as stream, h5py.File(stream) as file:
        var = file["var"]
        if isinstance(var, h5py.Dataset) or var.visititems(is_too_long):
            return None
        return places_in_raw(original, read_elem(var))


def _replace_records(draft: Draft, dataset: Dataset) -> None:
    """Before AnnData 0.7, obs and var were arrays of records with their categories in uns. Those take no new column."""
    file, original = draft.file, dataset.original
    for title in (*file["obs"].dtype.names, *file["var"].dtype.names):
        mapping(file, "uns").pop(f"{title}_categories", None)
    draft.write_frames(
        obs_of(dataset).set_axis(original.cells.as_given), var_of(original).set_axis(original.genes.as_given)
    )


def _is_mapping(element: h5py.Group | h5py.Dataset) -> bool:
    return isinstance(element, h5py.Group) and element.attrs.get("encoding-type", "dict") == "dict"
