"""Downloads, opened with the tools that users have."""

import gzip
import io
import json
import subprocess
import tempfile
import threading
import tracemalloc
import zipfile

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmread, mmwrite

from scimc.data.blocks import BlockMatrix
from scimc.export import matrix_market
from scimc.export import result as results
from scimc.export.csv_matrix import csv_chunks, preprocessed_csv_chunks
from scimc.export.formats import CSV_GZ, FORMATS, H5AD, MTX, NPY
from scimc.export.h5ad import combined_h5ad_chunks, h5ad_chunks
from scimc.export.result import Result
from scimc.export.spreadsheet import as_text, table_csv
from scimc.export.tenx import mtx_chunks
from scimc.storage.study_folder import load_dataset
from tests.support import file_formats as files
from tests.support.needs import program
from tests.support.reading import CLEAN, LABELS, MESSY, Named
from tests.support.reading import read as store

WITH_ZEROS = Named.parse((MESSY / "all_zero_genes_and_cells.csv").read_bytes())
PROVENANCE = {"method": "halved", "seed": 0}


@pytest.fixture(autouse=True, params=[500, 10**6], ids=["many blocks", "one block"])
def block_size(request, monkeypatch):
    monkeypatch.setattr(results, "BLOCK_ENTRIES", request.param)


@pytest.fixture
def stored(tmp_path):
    return read(tmp_path, WITH_ZEROS.text(), labels=MESSY / "labels.csv")


def read(*arguments, **options):
    return load_dataset(store(*arguments, **options).folder)


def scaled(dataset, factor=0.5):
    return BlockMatrix.of(dataset.study.counts * factor)


def halved(dataset):
    return Result("halved", scaled(dataset), PROVENANCE)


def opened(tmp_path, chunks):
    (path := tmp_path / "download.h5ad").write_bytes(b"".join(chunks))
    return anndata.read_h5ad(path)


def test_csv_has_the_zero_genes_and_cells_back_in_place(stored):
    plain = b"".join(csv_chunks(stored, halved(stored), compress=False))
    Named.parse(plain).assert_equals(WITH_ZEROS.with_values(WITH_ZEROS.values / 2))
    assert gzip.decompress(b"".join(csv_chunks(stored, halved(stored), compress=True))) == plain


def test_logged_input_is_logged_again(tmp_path):
    logged = CLEAN.with_values(np.log2(1 + CLEAN.values))
    result = read(tmp_path, logged.text())
    download = Named.parse(b"".join(csv_chunks(result, halved(result), compress=False)))
    np.testing.assert_allclose(download.values, np.log2(1 + CLEAN.values / 2), rtol=1e-6)
    combined = opened(tmp_path, combined_h5ad_chunks(result, {"raw": scaled(result, 1)}, {}, {}))
    np.testing.assert_allclose([combined.X.toarray().T, combined.layers["raw"].T], [logged.values] * 2, rtol=1e-6)


def test_pandas_and_r_get_the_names_intact(tmp_path):
    matrix = files.random_matrix(1, 24, 5)
    matrix.genes[:8] = ["#1", "a;b ", "-", "-1", "5'UTR", 'x"y', "a,b", "Caña"]
    matrix.genes[8:] = [f"HLA-{number}" for number in range(16)]
    result = read(tmp_path, files.h5ad(matrix))
    (path := tmp_path / "download.csv").write_bytes(b"".join(csv_chunks(result, halved(result), compress=False)))
    table = pd.read_csv(path, index_col=0)
    assert (list(table.index), list(table.columns)) == (matrix.genes, matrix.cells)
    script = f"x <- read.csv('{path}', row.names = 1, check.names = FALSE); writeLines(c(rownames(x), colnames(x)))"
    assert (
        subprocess.check_output([program("Rscript"), "-e", script]).decode().splitlines() == matrix.genes + matrix.cells
    )


def test_a_formula_stays_text_and_still_matches_when_it_comes_back(tmp_path):
    names = ["=1+1", "+A1", "-A1", "@SUM(A1)"]
    assert [as_text(name) for name in [*names, " =1", "\t1"]] == [f"'{name}" for name in [*names, " =1", "\t1"]]
    columns = {"=a": np.array([-1.23456, np.nan]), "b": ["x;=1", "HLA-A"], "c": np.array([12345, 0])}
    assert table_csv(columns, digits=3) == '"\'=a",b,c\n-1.23,"x;=1",12345\n,HLA-A,0\n'
    matrix = Named([*names, *CLEAN.genes[4:]], [*names, *CLEAN.cells[4:]], CLEAN.values)
    result = read(tmp_path, matrix.text())
    download = b"".join(csv_chunks(result, halved(result), compress=False))
    assert Named.parse(download).genes[:4] == Named.parse(download).cells[:4] == [f"'{name}" for name in names]
    again = read(tmp_path, matrix.text(), imputed={"again": download}).study
    np.testing.assert_array_equal(again.imputed["again"].dense().T, CLEAN.values / 2)


def test_h5ad_holds_the_result_the_labels_and_the_provenance(tmp_path, stored):
    data = opened(tmp_path, h5ad_chunks(stored, halved(stored)))
    Named(list(data.var_names), list(data.obs_names), data.X.T).assert_equals(
        WITH_ZEROS.with_values(WITH_ZEROS.values / 2)
    )
    assert data.obs["label"].dropna().to_dict() == LABELS
    assert json.loads(data.uns["provenance"]) == PROVENANCE
    np.testing.assert_array_equal(data.layers["input"].toarray().T, WITH_ZEROS.values)
    assert store(tmp_path, tmp_path / "download.h5ad").labels == LABELS


def test_the_combined_h5ad_has_the_counts_and_a_layer_for_each_result(tmp_path, stored):
    layers = {"magic": scaled(stored), "a/b": scaled(stored, 2), "alra": scaled(stored, 3)}
    data = opened(tmp_path, combined_h5ad_chunks(stored, layers, PROVENANCE, {}))
    assert sparse.issparse(data.X)
    np.testing.assert_array_equal(data.X.toarray().T, WITH_ZEROS.values)
    for name, factor in {"magic": 0.5, "a_b": 2, "alra": 3}.items():
        np.testing.assert_array_equal(data.layers[name].T, WITH_ZEROS.values * factor)


def test_an_h5ad_that_was_not_kept_gets_its_obs_and_var_back(tmp_path):
    obs = {
        "label": pd.Categorical(["b", "a", None] * 10, ["b", "unused", "a"], ordered=True),
        "plate": pd.Categorical([3, 1] * 15),
        "depth": np.arange(30, dtype=np.int32),
        "share": np.r_[np.nan, np.ones(29)].astype(np.float32),
        "kept": [True, False] * 15,
        "well": [f"é{number}" for number in range(30)],
    }
    identifiers = Named([f"ENSG{number:011}" for number in range(40)], CLEAN.cells, CLEAN.values)
    content = files.h5ad(identifiers, sparse.csr_matrix, obs=obs, var={"gene_symbols": CLEAN.genes})
    uploaded, result = opened(tmp_path, [content]), read(tmp_path, content, labels=MESSY / "labels.csv")
    (result.folder / "original.h5ad").unlink(missing_ok=True)  # as in a data folder of format 1
    assert result.study.genes == CLEAN.genes
    data = opened(tmp_path, h5ad_chunks(result, halved(result)))
    assert data.obs.pop("scimc_label").to_dict() == LABELS
    for ours, theirs in ((data.obs, uploaded.obs), (data.var, uploaded.var)):
        pd.testing.assert_frame_equal(ours[theirs.columns], theirs, check_index_type=False)


def test_scanpy_opens_the_10x_folder(tmp_path, stored):
    import scanpy

    with zipfile.ZipFile(io.BytesIO(b"".join(mtx_chunks(stored, halved(stored))))) as archive:
        archive.extractall(folder := tmp_path / "10x")
    data = scanpy.read_10x_mtx(folder)
    Named(list(data.var_names), list(data.obs_names), data.X.toarray().T).assert_equals(
        WITH_ZEROS.with_values(WITH_ZEROS.values / 2)
    )
    assert json.loads((folder / "provenance.json").read_text()) == PROVENANCE


def test_an_empty_column_is_empty_in_the_10x_folders_metadata(tmp_path):
    obs = pd.DataFrame({"remark": pd.Categorical([None] * len(CLEAN.cells))}, CLEAN.cells)
    anndata.AnnData(CLEAN.values.T, obs, pd.DataFrame(index=CLEAN.genes)).write_h5ad(path := tmp_path / "in.h5ad")
    dataset = read(tmp_path, path)
    with zipfile.ZipFile(io.BytesIO(b"".join(mtx_chunks(dataset, halved(dataset))))) as archive:
        assert pd.read_csv(archive.open("metadata.csv"))["remark"].isna().all()


def test_a_gene_keeps_its_name_where_only_other_samples_have_identifiers(tmp_path):
    ids, counts = [f"ENSG9{number:010}" for number in range(len(CLEAN.genes))], CLEAN.values.T + 1
    tables = {"a": pd.DataFrame({"symbol": CLEAN.genes}, ids), "b": pd.DataFrame(index=[*CLEAN.genes[1:], "OWN"])}
    for sample, var in tables.items():
        obs = pd.DataFrame(index=[f"{sample}{number}" for number in range(len(counts))])
        anndata.AnnData(counts, obs, var).write_h5ad(tmp_path / f"{sample}.h5ad")
    dataset = read(tmp_path, {sample: tmp_path / f"{sample}.h5ad" for sample in tables})
    assert opened(tmp_path, h5ad_chunks(dataset, halved(dataset))).var_names.tolist() == [*ids, "OWN"]


def test_every_size_of_value_reads_back_exactly_from_matrix_market():
    powers = np.float32(10.0 ** np.arange(-44, 39))
    bits = np.random.default_rng(0).integers(1, 0x7F800000, (100, len(powers)), np.int32).view(np.float32)
    block = np.vstack([powers, np.nextafter(powers, 0), np.nextafter(powers, np.inf), 0 * powers, -powers, bits])
    lines = matrix_market.entry_lines(block, *map(matrix_market.numbers, block.shape))
    text = matrix_market.BANNER + b"%d %d %d\n" % (*block.shape, np.count_nonzero(block)) + lines
    np.testing.assert_array_equal(mmread(io.BytesIO(text), spmatrix=False).toarray().astype(np.float32), block)


def test_preprocessing_agrees_with_scanpy(tmp_path):
    import scanpy

    matrix = CLEAN.with_values(CLEAN.values.copy())
    matrix.values[[2, 7]] = 0
    matrix.values[7, 4] = 500  # seen in one cell
    data = anndata.AnnData(pd.DataFrame(matrix.values.T, matrix.cells, matrix.genes))
    scanpy.pp.filter_genes(data, min_cells=2)
    scanpy.pp.normalize_total(data)
    scanpy.pp.log1p(data)
    ours = Named.parse(b"".join(preprocessed_csv_chunks(read(tmp_path, matrix.text()), compress=False)))
    assert ours.genes == list(data.var_names)
    np.testing.assert_allclose(ours.values.T, data.X, rtol=1e-6)


def test_npy_has_cells_by_genes(stored):
    values = np.load(io.BytesIO(b"".join(NPY.chunks(stored, halved(stored)))))
    np.testing.assert_array_equal(values.T, WITH_ZEROS.values / 2)


def test_a_10x_file_gets_its_ids_symbols_types_and_antibodies_back(tmp_path):
    ids = [f"ENSG{number:011}" for number in range(38)] + ["CD3_ab", "CD4_ab"]
    symbols = ["TBCE", "TBCE", *CLEAN.genes[2:38], "CD3", "CD4"]
    features = list(zip(ids, symbols, ["Gene Expression"] * 38 + ["Antibody Capture"] * 2, strict=True))
    (folder := tmp_path / "10x").mkdir()
    (folder / "features.tsv").write_text("".join("\t".join(row) + "\n" for row in features))
    (folder / "barcodes.tsv").write_text("\n".join(CLEAN.cells))
    mmwrite(folder / "matrix.mtx", sparse.coo_array(CLEAN.values))
    labels = "cell,kind,donor\n" + "".join(f"{cell},{LABELS[cell]},d{n % 2}\n" for n, cell in enumerate(CLEAN.cells))
    dataset = read(tmp_path, folder, labels=labels, options={"label_column": "kind"})
    expected = np.vstack([CLEAN.values[:38] / 2, CLEAN.values[38:]])

    with zipfile.ZipFile(io.BytesIO(b"".join(MTX.chunks(dataset, halved(dataset))))) as archive:
        rows = gzip.decompress(archive.read("features.tsv.gz")).decode().splitlines()
        values = mmread(io.BytesIO(gzip.decompress(archive.read("matrix.mtx.gz"))), spmatrix=False)
        cells = pd.read_csv(archive.open("metadata.csv"), index_col=0)
    assert [tuple(row.split("\t")) for row in rows] == features
    np.testing.assert_array_equal(values.toarray(), expected)
    assert (cells["label"].to_dict(), set(cells["donor"])) == (LABELS, {"d0", "d1"})
    data = opened(tmp_path, H5AD.chunks(dataset, halved(dataset)))
    assert list(data.var[["gene_id", "gene_symbol", "feature_type"]].itertuples(index=False, name=None)) == features
    np.testing.assert_array_equal(data.X.T, expected)


@pytest.mark.parametrize("block_size", [None], ids=["its own blocks"])
@pytest.mark.parametrize("file_format", FORMATS, ids=lambda file_format: file_format.ending)
def test_a_download_streams_from_the_start_needs_no_disk_and_can_be_stopped(
    tmp_path, monkeypatch, file_format, block_size
):
    monkeypatch.setattr(results, "BLOCK_ENTRIES", 20_000)
    n, asked = 2000, []
    names = Named([f"gene{number}" for number in range(n)], [f"cell{number}" for number in range(n)], np.eye(n))
    dataset = read(tmp_path, files.tenx_hdf5(names))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))

    def block(genes):
        asked.append(genes)
        return names.values[:, genes].astype(np.float32)

    result = Result("mine", BlockMatrix((n, n), block), {})
    chunks = file_format.chunks(dataset, result)
    assert next(chunks)
    assert not asked
    tracemalloc.start()
    blocks_a_chunk = np.diff([0, *(len(asked) for _ in chunks)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert asked[-1].stop == n
    assert peak < 4 * n * n / 3
    assert blocks_a_chunk.max() == 1


def test_a_closed_download_leaves_no_thread(stored):
    chunks, before = CSV_GZ.chunks(stored, halved(stored)), threading.active_count()
    next(chunks), next(chunks)
    assert threading.active_count() == before + 1
    chunks.close()
    assert threading.active_count() == before
