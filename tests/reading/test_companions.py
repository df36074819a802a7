"""Scales, and the other matrices of a study."""

import tracemalloc

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from scimc.data import blocks
from scimc.data.scale import TRANSFORM_NAMES, transformed
from scimc.errors import Refusal
from scimc.reading import companions, expression, on_disk, table
from scimc.reading.options import Limits, ReadOptions
from scimc.reading.reader import read_dataset
from tests.support.file_formats import WRITERS, h5ad, per_cell_members, transposed_text, zipped
from tests.support.reading import CLEAN, MESSY, Named, read, text_of
from tests.support.studies import grouped_study

STUDY = grouped_study()
RAW = Named(STUDY.genes, STUDY.cells, STUDY.counts.toarray().T.astype(float))
COUNTS, TOTALS = RAW.values, RAW.values.sum(axis=0)
SMOOTH = 0.5 * COUNTS + 0.5 * np.outer(COUNTS.sum(axis=1), TOTALS) / TOTALS.sum()
SIZE_FACTORS = np.random.default_rng(0).uniform(0.5, 2, len(TOTALS))
EXPECTED = COUNTS * np.where(
    np.arange(len(COUNTS))[:, None] % 3, 1, np.random.default_rng(0).uniform(0.2, 1, COUNTS.shape)
)
SHALLOW = np.minimum(COUNTS // 8, 6) + (np.arange(len(COUNTS)) == 0)[:, None]


def reversed_part(matrix, n_genes=None, n_cells=None):
    genes, cells = np.arange(len(matrix.genes))[:n_genes][::-1], np.arange(len(matrix.cells))[:n_cells][::-1]
    return Named(
        [matrix.genes[gene] for gene in genes],
        [matrix.cells[cell] for cell in cells],
        matrix.values[np.ix_(genes, cells)],
    )


@pytest.mark.parametrize("log", [np.log, np.log2, np.log10])
@pytest.mark.parametrize(
    "linear",
    [COUNTS, COUNTS / TOTALS * 1e6, SHALLOW / SIZE_FACTORS, EXPECTED],
    ids=["counts", "CPM", "size factors", "expected counts"],
)
def test_a_log_is_undone_to_its_own_base(tmp_path, log, linear):
    result = read(tmp_path, RAW.with_values(log(1 + linear).round(4)).text())
    assert result.summary.scale == "log"
    assert "assumed" not in result.notes
    np.testing.assert_allclose(result.study.counts.toarray().T, linear[linear.any(axis=1)], rtol=2e-3)


@pytest.mark.parametrize(
    "values",
    [SHALLOW / SIZE_FACTORS, COUNTS / TOTALS, SHALLOW / 2, SMOOTH, SMOOTH / SMOOTH.max() * 20],
    ids=["size factors", "shares", "halves", "smooth", "smooth and small"],
)
def test_linear_values_are_not_taken_for_logs(tmp_path, values):
    assert read(tmp_path, RAW.with_values(values).text()).summary.scale == "non-integer"


def test_a_doubtful_scale_is_said_to_be_assumed_and_can_be_overruled(tmp_path):
    text = RAW.with_values(np.log1p(SMOOTH * SIZE_FACTORS)).text()
    assert "assumed to be logged" in read(tmp_path, text).notes
    overruled = read(tmp_path, text, options={"scale": "non-integer"})
    np.testing.assert_allclose(overruled.study.counts.toarray().T, np.log1p(SMOOTH * SIZE_FACTORS), rtol=1e-6)
    stated = read(tmp_path, text, options={"scale": "log2"})
    np.testing.assert_allclose(stated.study.counts.toarray().T, 2 ** np.log1p(SMOOTH * SIZE_FACTORS) - 1, rtol=1e-5)
    with pytest.raises(Refusal, match="no logarithm"):
        read(tmp_path, MESSY / "clean.csv", options={"scale": "log"})


@pytest.mark.parametrize("write", [Named.text, transposed_text, h5ad])
def test_the_truth_is_matched_by_name(tmp_path, write):
    study = read(tmp_path, RAW.text(), truth=write(reversed_part(RAW.with_values(SMOOTH)))).study
    np.testing.assert_allclose(study.truth.dense().T, SMOOTH, rtol=1e-6)


@pytest.mark.parametrize("name", ["TrueCounts", "groundtruth"])
def test_the_truth_is_the_layer_that_says_so(tmp_path, name):
    truth = h5ad(RAW, layers={"reconstructed": SMOOTH.T[::-1], name: SMOOTH.T})
    np.testing.assert_allclose(read(tmp_path, RAW.text(), truth=truth).study.truth.dense().T, SMOOTH, rtol=1e-6)


def test_a_truth_that_lacks_genes_or_cells_is_refused(tmp_path):
    with pytest.raises(Refusal, match=r"true matrix.*lacks 2 genes.*gene118"):
        read(tmp_path, RAW.text(), truth=reversed_part(RAW, n_genes=-2).text())
    with pytest.raises(Refusal, match="None of its cells match"):
        read(tmp_path, RAW.text(), truth=CLEAN.text())


def imputed_as_read(tmp_path, content, **options):
    result = read(tmp_path, RAW.text(), imputed={"mine": content}, options=options)
    return result.study.imputed["mine"].dense().T, result.notes


@pytest.mark.parametrize(
    "values",
    [
        SMOOTH,
        np.log1p(SMOOTH),
        np.log2(1 + SMOOTH),
        np.log10(1 + SMOOTH),
        np.log1p(SMOOTH / TOTALS * 1e4),
        SMOOTH / TOTALS * 1e6,
        np.sqrt(SMOOTH / TOTALS * np.median(TOTALS)),
        np.log2(1 + SMOOTH / TOTALS * 12_345),
    ],
    ids=["linear", "ln", "log2", "log10", "log-normalised", "CPM", "roots", "unusual depth"],
)
def test_an_imputed_matrix_is_brought_to_the_units_of_the_counts(tmp_path, values):
    np.testing.assert_allclose(imputed_as_read(tmp_path, RAW.with_values(values).text())[0], SMOOTH, rtol=1e-4)


@pytest.mark.parametrize("depth", [np.median(TOTALS), 1e4, 1e6])
def test_undoing_a_normalisation_keeps_what_a_method_added_to_a_cell(tmp_path, depth):
    filled = np.where(COUNTS > 0, COUNTS, 2 * SMOOTH)
    values, notes = imputed_as_read(tmp_path, RAW.with_values(np.log2(1 + filled / TOTALS * depth)).text())
    np.testing.assert_allclose(values, filled, rtol=1e-4)
    assert f"normalised to about {depth:,.0f} counts" in notes


@pytest.mark.parametrize("transform", ["ln", "log2", "log10", "sqrt"])
def test_the_scale_is_found_although_smoothing_on_it_left_no_trace_of_the_counts(tmp_path, transform):
    values = transformed(COUNTS / TOTALS * 1e4, transform)
    for group in STUDY.groups:
        members = STUDY.labels == group
        values[:, members] = 0.1 * values[:, members] + 0.9 * values[:, members].mean(axis=1, keepdims=True)
    assert f"are {TRANSFORM_NAMES[transform]}," in imputed_as_read(tmp_path, RAW.with_values(values).text())[1]


def test_a_scale_that_cannot_be_told_is_refused_until_it_is_stated(tmp_path):
    unrelated = SMOOTH[::-1] * np.random.default_rng(0).uniform(0.5, 1.5, SMOOTH.shape)
    text = RAW.with_values(np.log2(1 + unrelated)).text()
    with pytest.raises(Refusal, match=r'"mine".*could be.*log2.*Set imputed_scale'):
        imputed_as_read(tmp_path, text)
    assert "are log2 of" in imputed_as_read(tmp_path, text, imputed_scale=["ln", "mine=log2"])[1]
    with pytest.raises(Refusal, match=r"true matrix.*Set truth_scale"):
        read(tmp_path, RAW.text(), truth=text)
    truth = read(tmp_path, RAW.text(), truth=text, options={"truth_scale": "log2"}).study.truth
    np.testing.assert_allclose(truth.dense().T, unrelated, rtol=1e-4)


def test_stated_scales_are_matched_to_the_matrices_names():
    options = ReadOptions(imputed_scale=["a, t=3=log2, linear", "", "b = sqrt"])
    assert options.imputed_transforms(["a, t=3", "b", "c"]) == {"a, t=3": "log2", "b": "sqrt", "c": "linear"}
    with pytest.raises(Refusal, match='called "b"'):
        options.imputed_transforms(["a, t=3"])
    with pytest.raises(Refusal, match='"log" is not one of'):
        ReadOptions(imputed_scale=["log"]).imputed_transforms(["a"])


def test_a_stated_log_that_the_values_cannot_be_is_refused(tmp_path):
    with pytest.raises(Refusal, match="not log10"):
        imputed_as_read(tmp_path, RAW.with_values(SMOOTH * 100).text(), imputed_scale=["log10"])


def test_scaled_values_are_refused(tmp_path):
    scaled = (SMOOTH - SMOOTH.mean(axis=1, keepdims=True)) / SMOOTH.std(axis=1, keepdims=True)
    with pytest.raises(Refusal, match="z-scored"):
        imputed_as_read(tmp_path, RAW.with_values(scaled).text())


@pytest.mark.parametrize(
    ("values", "expected"),
    [(np.log2(1 + 3 * SMOOTH), 3 * SMOOTH), (np.log1p(SMOOTH / TOTALS * 1e4), SMOOTH)],
    ids=["deeper", "normalised"],
)
def test_a_truth_keeps_its_depth_unless_it_was_normalised(tmp_path, values, expected):
    truth = read(tmp_path, RAW.text(), truth=RAW.with_values(values).text()).study.truth
    np.testing.assert_allclose(truth.dense().T, expected, rtol=1e-4)


def test_logged_bulk_is_made_linear_or_else_refused(tmp_path):
    def bulk_of(means, **options):
        text = text_of([("gene", "sample1"), *zip(RAW.genes, np.log2(1 + means), strict=True)])
        return read(tmp_path, RAW.text(), bulk=text, options=options).study.bulk.values[0]

    means = 7 * COUNTS.mean(axis=1)
    np.testing.assert_allclose(bulk_of(means), means, rtol=1e-6)
    with pytest.raises(Refusal, match="Set bulk_scale"):
        bulk_of(means[::-1])
    np.testing.assert_allclose(bulk_of(means[::-1], bulk_scale="log2"), means[::-1], rtol=1e-6)


@pytest.mark.parametrize(
    "kind", ["csv", "transposed", "10x zip", "10x h5", "loom", "h5ad dense", "h5ad csr", "rds", "cells"]
)
def test_a_dense_matrix_comes_through_the_disk_in_any_format_and_order(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(on_disk, "STRIP_ENTRIES", 100)
    monkeypatch.setattr(table, "BLOCK_ENTRIES", 100)
    values = np.vstack([CLEAN.values + 1, np.full(30, 9)])
    truth = reversed_part(Named([*CLEAN.genes, "__no_feature"], CLEAN.cells, values))
    content = zipped(per_cell_members(truth)) if kind == "cells" else WRITERS[kind](truth)
    study = read(tmp_path, CLEAN.text(), truth=content).study
    np.testing.assert_array_equal(study.truth.dense().T, CLEAN.values + 1)


def test_a_missing_value_in_an_imputed_matrix_is_found_and_named(tmp_path, monkeypatch):
    monkeypatch.setattr(expression, "BLOCK_ENTRIES", 1000)
    values = SMOOTH.copy()
    values[[50, 90], [7, 3]] = np.nan
    with pytest.raises(Refusal, match=f'2 values are missing.*"{RAW.genes[50]}" in cell "{RAW.cells[7]}"'):
        imputed_as_read(tmp_path, h5ad(RAW.with_values(values)))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
def test_a_dense_matrix_is_never_held_whole(tmp_path, monkeypatch, storage):
    for module in (blocks, companions, expression, table):
        monkeypatch.setattr(module, "BLOCK_ENTRIES", 20_000)
    monkeypatch.setattr(on_disk, "STRIP_ENTRIES", 200_000)
    monkeypatch.setattr(companions, "SAMPLE_CELLS", 10)
    n = 1500
    raw = Named([f"gene{number}" for number in range(n)], [f"cell{number}" for number in range(n)], np.eye(n))
    contents = h5ad(raw, sparse.csr_matrix), h5ad(raw.with_values(raw.values + 1), storage)
    read(tmp_path, contents[0])  # so that imports do not count
    tracemalloc.start()
    result = read(tmp_path, contents[0], truth=contents[1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * n * n / 2
    np.testing.assert_array_equal(result.study.truth.dense(), raw.values + 1)


def test_an_imputed_matrix_is_clipped_and_completed(tmp_path):
    values, notes = imputed_as_read(tmp_path, reversed_part(RAW.with_values(SMOOTH - 0.3), -5, -1).text())
    expected = COUNTS.copy()
    expected[:-5, :-1] = np.maximum(SMOOTH - 0.3, 0)[:-5, :-1]
    np.testing.assert_allclose(values, expected, rtol=1e-6)
    assert all(words in notes for words in ('"mine"', "negative", "lacks 5 genes", "lacks 1 cell"))


def test_an_imputed_value_that_has_blown_up_is_capped(tmp_path):
    values, notes = imputed_as_read(tmp_path, RAW.with_values(np.where(SMOOTH.max() == SMOOTH, 1e60, SMOOTH)).text())
    assert values.max() == np.float32(1e15)
    assert "1 value above" in notes


def test_an_imputed_matrix_without_names_is_taken_by_position(tmp_path):
    values, notes = imputed_as_read(tmp_path, text_of(SMOOTH.T.tolist(), " "))
    np.testing.assert_allclose(values, SMOOTH, rtol=1e-6)
    assert "by position" in notes


@pytest.mark.parametrize(("other", "own"), [("other", "mine"), ("other", "X_mine"), ("error_of_mine", "mine")])
def test_an_imputed_h5ad_gives_the_layer_of_its_name(tmp_path, other, own):
    layers = {other: 2 * SMOOTH.T, own: SMOOTH.T}
    values, _ = imputed_as_read(tmp_path, h5ad(RAW, layers=layers))
    np.testing.assert_allclose(values, SMOOTH, rtol=1e-6)


def test_barcodes_go_before_row_numbers_that_both_matrices_have(tmp_path):
    def numbered(cells):
        obs = pd.DataFrame({"barcode": np.array(RAW.cells)[cells]}).rename(index=str)
        return anndata.AnnData(COUNTS.T[cells], obs, pd.DataFrame(index=RAW.genes))

    sources = {"matrix": numbered(slice(None)), "truth": numbered(slice(None, None, -1))}
    study = read_dataset(sources, ReadOptions(), Limits(), tmp_path).study
    np.testing.assert_array_equal(study.truth.dense(), study.counts.toarray())


def test_bulk_is_matched_by_identifier_where_the_matrix_has_symbols(tmp_path):
    identifiers = [line.split("\t")[0] for line in (MESSY / "gene_id_and_symbol.tsv").read_text().splitlines()[1:]]
    rows = [("gene", "mean"), *((f"{name}.7", number) for number, name in enumerate(identifiers[:-1])), ("ENSG1", 4)]
    result = read(tmp_path, MESSY / "gene_id_and_symbol.tsv", bulk=text_of(rows))
    assert result.study.bulk.samples == ["mean"]
    np.testing.assert_array_equal(result.study.bulk.values, [[*range(39), np.nan]])
    assert all(name in result.notes for name in ("ENSG1", CLEAN.genes[-1]))


def test_methylation_may_have_gaps(tmp_path):
    levels = np.random.default_rng(0).integers(0, 5, (20, 30)) * 25.0
    levels[np.random.default_rng(1).random(levels.shape) < 0.7] = np.nan
    table = reversed_part(Named([f"chr1:{site}" for site in range(20)], CLEAN.cells, levels), n_cells=-1)
    expected = np.c_[levels[::-1, :-1], [np.nan] * 20].T / 100
    for missing in ("NA", ""):
        study = read(tmp_path, MESSY / "clean.csv", methylation=table.text().replace("nan", missing)).study
        np.testing.assert_array_equal(study.methylation, expected)


EDGES = [("CD79A", "CST3", 2), ("FCN1", "CD79A", 0.5), ("CST3", "CD79A", 1), ("LYZ", "LYZ", 1), ("LYZ", "ABSENT", 1)]
SQUARE = [["", "FCN1", "CST3", "CD79A"], ["CD79A", 0.5, 2, 1], ["CST3", 0, 1, 2], ["FCN1", 1, 0, 0]]


@pytest.mark.parametrize(
    ("content", "weights"),
    [
        (text_of([("source", "target", "weight"), *EDGES]), (2, 0.5)),
        (text_of([("My network",), ("a", "b", "weight"), ("-", "-", "a.u."), *EDGES]), (2, 0.5)),
        (text_of([("CD79A", "CST3", "1.200,5"), ("FCN1", "CD79A", "0,5")], ";"), (1200.5, 0.5)),
        (text_of(EDGES * 2, " "), (2, 0.5)),
        (text_of((edge[:2] for edge in EDGES), "\t"), (1, 1)),
        (text_of([("", "a", "b", "score"), *((number, *edge) for number, edge in enumerate(EDGES))]), (2, 0.5)),
        (text_of(((one, "pp", other) for one, other, _ in EDGES), "\t"), (1, 1)),
        (text_of(SQUARE), (2, 0.5)),
    ],
    ids=["titled", "under a title and units", "decimal commas", "repeated", "unweighted", "numbered", "SIF", "square"],
)
def test_a_network_becomes_symmetric_weights_between_the_genes(tmp_path, content, weights):
    expected = np.zeros((40, 40))
    expected[0, [1, 3]] = weights
    network = read(tmp_path, MESSY / "clean.csv", network=content).study.network
    np.testing.assert_array_equal(network.toarray(), expected + expected.T)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\nc,d\n", "None of its edges"),
        ("CD79A,CST3,-1\nLYZ,CST3,1\n", "negative"),
        (CLEAN.text(), "neither"),
        (text_of([("a", "b", "c"), ("LYZ", "CST3", "#DIV/0!"), *EDGES]), "Line 2"),
    ],
    ids=["strangers", "negative", "not square", "a weight is lost"],
)
def test_an_unusable_network_is_refused(tmp_path, content, message):
    with pytest.raises(Refusal, match=f"^The network file.*{message}"):
        read(tmp_path, MESSY / "clean.csv", network=content)


def test_a_note_on_several_imputed_matrices_is_made_once_and_names_them(tmp_path):
    logged = RAW.with_values(np.log1p(SMOOTH)).text()
    notes = read(tmp_path, RAW.text(), imputed={"a": logged, "b": RAW.text(), "c": logged}).summary.notes
    assert notes == ['The imputed matrices "a", "c", each: its values are natural log of 1 + x, which was undone.']
