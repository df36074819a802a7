"""Datasets and results as the objects that a Python user holds."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from scimc.arrays import Array, densified
from scimc.data.blocks import BlockMatrix
from scimc.data.dataset import Dataset
from scimc.data.original import INPUT_LAYER, Original
from scimc.data.study import Protein
from scimc.errors import Refusal
from scimc.export.annotations import LABEL_TITLE, added_to_obs, free_name, has_needless_labels, obs_of, var_of
from scimc.export.raw_genes import places_in_raw
from scimc.export.result import restored

if TYPE_CHECKING:
    from anndata import AnnData

PROTEIN_KEY = "protein_counts"  # in obsm, where the reader finds them again


def genes_of_layers(original: Original, adata: "AnnData") -> Array | None:
    """The places of its own genes among those that were read from it. None if they are the same."""
    if original.anndata_part != "raw":
        return None
    if (places := places_in_raw(original, adata.var)) is None:
        raise Refusal(
            "The counts are in raw, and nothing shows which of its genes are those of var: it lacks some, or has them "
            "twice or under other names. Work on adata.raw.to_adata()."
        )
    return places


def restored_array(dataset: Dataset, matrix: BlockMatrix, genes: Array | None = None) -> Array:
    """A result as cells by genes, on the user's axes and scale; if `genes` are given, of only those."""
    whole = restored(dataset.original, matrix)
    whole = whole if genes is None else whole.with_genes(genes)
    values = np.empty(whole.shape, np.float32, order="F")  # as the blocks are
    for span, block in whole.blocks():
        values[:, span] = block
    return values


def as_anndata(dataset: Dataset) -> "AnnData":
    """X is the matrix as it was read. From an h5ad comes all the rest of it too, with its X in a layer if need be."""
    import anndata

    original = dataset.original
    if isinstance(original.anndata, Path):
        with warnings.catch_warnings(action="ignore"):  # on old layouts and repeated names, which the notes cover
            adata = _with_x_as_read(anndata.read_h5ad(original.anndata), original)
        for title, values in added_to_obs(dataset, adata.obs.columns).items():
            adata.obs[title] = values
    else:
        adata = anndata.AnnData(_as_read(original), obs_of(dataset), var_of(original))
    if has_needless_labels(dataset):
        del adata.obs[LABEL_TITLE]
    if (protein := dataset.study.protein) and not _holds(adata, protein, original):
        counts = pd.DataFrame(protein.counts, original.cells.kept, protein.antibodies).reindex(range(adata.n_obs))
        adata.obsm[free_name(PROTEIN_KEY, adata.obsm)] = counts.set_axis(adata.obs_names)
    return adata


def _with_x_as_read(adata: "AnnData", original: Original) -> "AnnData":
    if original.anndata_part == "raw" and not adata.raw.var_names.equals(adata.var_names):
        return adata.raw.to_adata()
    if original.anndata_part != "X":
        if adata.X is not None:
            adata.layers[free_name(INPUT_LAYER, adata.layers)] = adata.X
            adata.X = None  # or else the counts would be written into it
        adata.X = _as_read(original)
    return adata


def _as_read(original: Original) -> sparse.csr_matrix:
    return sparse.csr_matrix(original.values.by_gene.T, copy=True)


def _holds(adata: "AnnData", protein: Protein, original: Original) -> bool:
    """Among its rows or in obsm. Otherwise the antibodies came from another assay, modality or file."""
    if set(protein.antibodies) <= {original.genes.names[place] for place in original.genes.set_aside}:
        return True
    arrays = (entry for entry in adata.obsm.values() if entry.shape[1:] == protein.counts.shape[1:])
    return any(np.array_equal(densified(entry)[original.cells.kept], protein.counts) for entry in arrays)
