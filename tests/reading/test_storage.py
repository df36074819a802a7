"""A stored dataset is the dataset that was read."""

from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from scimc.export.annotations import obs_of, var_of
from scimc.reading.options import Limits, ReadOptions
from scimc.reading.reader import read_dataset
from scimc.storage.study_folder import load_dataset, save_dataset
from tests.support.file_formats import h5ad
from tests.support.reading import Named
from tests.support.studies import grouped_study

STUDY = grouped_study()


def read_and_stored(tmp_path, content, **others):
    (tmp_path / "matrix").write_bytes(content)
    (folder := tmp_path / "study").mkdir()
    dataset = read_dataset({"matrix": tmp_path / "matrix", **others}, ReadOptions(), Limits(), tmp_path)
    save_dataset(dataset, folder)
    return dataset, load_dataset(folder)


@pytest.mark.parametrize("transform", [np.asarray, np.log1p])
@pytest.mark.parametrize("storage", [sparse.csr_matrix, sparse.csc_matrix])
def test_with_empty_genes_and_cells_set_aside_and_the_log_undone(tmp_path, transform, storage):
    counts = STUDY.counts.toarray().astype(float)
    counts[7], counts[:, [0, 50, 51]] = 0, 0
    values = transform(counts).T
    for dataset in read_and_stored(tmp_path, h5ad(Named(STUDY.genes, STUDY.cells, values), storage)):
        expected, by_gene = dataset.study.counts.toarray(), dataset.counts_by_gene
        np.testing.assert_allclose(expected, np.delete(np.delete(counts, 7, 0), [0, 50, 51], 1), rtol=1e-6)
        assert np.array_equal(by_gene.dense(), expected)
        assert np.array_equal(by_gene.read(slice(48, 52)), expected[:, 48:52])
        assert np.array_equal(dataset.original.values.by_gene.toarray(), values)
        assert np.array_equal(dataset.original.values.genes(slice(48, 53)).toarray(), values[48:53])


def test_annotations_roles_and_the_users_object_are_kept(tmp_path):
    obs = {"donor": pd.Categorical([3, 1] * 30), "day": ["d1", "d2", "NA"] * 20, "share": np.linspace(0, 1, 60)}
    content = h5ad(Named(STUDY.genes, STUDY.cells, STUDY.counts.toarray().T), obs=obs)
    protein = pd.DataFrame({"CD4": range(60), "CD8": 1}, STUDY.cells)
    read, stored = read_and_stored(tmp_path, content, labels=STUDY.labels, protein=protein)
    (tmp_path / "matrix").unlink()
    assert (stored.summary, stored.study.columns) == (
        read.summary,
        {"times": "day", "sample": "donor", "labels": "label"},
    )
    assert stored.original.anndata.read_bytes() == content
    np.testing.assert_equal(astuple(stored.study.protein), (["CD4", "CD8"], protein.to_numpy()))
    for part in ("obs", "var"):
        pd.testing.assert_frame_equal(getattr(stored.study, part), getattr(read.study, part))
    pd.testing.assert_frame_equal(obs_of(stored), obs_of(read))
    pd.testing.assert_frame_equal(var_of(stored.original), var_of(read.original))


def test_the_summary_is_had_without_opening_anything_else(tmp_path):
    read, stored = read_and_stored(tmp_path, h5ad(Named(STUDY.genes, STUDY.cells, STUDY.counts.toarray().T)))
    for path in set(stored.folder.iterdir()) - {stored.folder / "summary.json"}:
        path.unlink()
    assert load_dataset(stored.folder).summary == read.summary
