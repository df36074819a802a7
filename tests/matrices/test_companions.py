"""Scales, and the other matrices of a study."""

import numpy as np
import pytest

from scimc.errors import Refusal
from tests.support.file_formats import h5ad, transposed_text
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
    with pytest.raises(Refusal, match="no logarithm"):
        read(tmp_path, MESSY / "clean.csv", options={"scale": "log"})


@pytest.mark.parametrize("write", [Named.text, transposed_text, h5ad])
def test_the_truth_is_matched_by_name(tmp_path, write):
    study = read(tmp_path, RAW.text(), truth=write(reversed_part(RAW.with_values(SMOOTH)))).study
    np.testing.assert_allclose(study.truth.dense().T, SMOOTH, rtol=1e-6)


def test_a_truth_that_lacks_genes_or_cells_is_refused(tmp_path):
    with pytest.raises(Refusal, match=r"true matrix.*lacks 2 genes.*gene118"):
        read(tmp_path, RAW.text(), truth=reversed_part(RAW, n_genes=-2).text())
    with pytest.raises(Refusal, match="None of its cells match"):
        read(tmp_path, RAW.text(), truth=CLEAN.text())


def imputed_as_read(tmp_path, content):
    result = read(tmp_path, RAW.text(), imputed={"mine": content})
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
    ],
    ids=["linear", "ln", "log2", "log10", "log-normalised", "CPM"],
)
def test_an_imputed_matrix_is_brought_to_the_units_of_the_counts(tmp_path, values):
    np.testing.assert_allclose(imputed_as_read(tmp_path, RAW.with_values(values).text())[0], SMOOTH, rtol=1e-4)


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


def test_an_imputed_h5ad_gives_the_layer_of_its_name(tmp_path):
    values, _ = imputed_as_read(tmp_path, h5ad(RAW, layers={"other": 2 * SMOOTH.T, "mine": SMOOTH.T}))
    np.testing.assert_allclose(values, SMOOTH, rtol=1e-6)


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
        (text_of(EDGES * 2, " "), (2, 0.5)),
        (text_of((edge[:2] for edge in EDGES), "\t"), (1, 1)),
        (text_of([("", "a", "b", "score"), *((number, *edge) for number, edge in enumerate(EDGES))]), (2, 0.5)),
        (text_of(((one, "pp", other) for one, other, _ in EDGES), "\t"), (1, 1)),
        (text_of(SQUARE), (2, 0.5)),
    ],
    ids=["titled", "repeated", "unweighted", "numbered", "SIF", "square"],
)
def test_a_network_becomes_symmetric_weights_between_the_genes(tmp_path, content, weights):
    expected = np.zeros((40, 40))
    expected[0, [1, 3]] = weights
    network = read(tmp_path, MESSY / "clean.csv", network=content).study.network
    np.testing.assert_array_equal(network.toarray(), expected + expected.T)


@pytest.mark.parametrize(
    ("content", "message"),
    [("a,b\nc,d\n", "None of its edges"), ("CD79A,CST3,-1\nLYZ,CST3,1\n", "negative"), (CLEAN.text(), "neither")],
    ids=["strangers", "negative", "not square"],
)
def test_an_unusable_network_is_refused(tmp_path, content, message):
    with pytest.raises(Refusal, match=f"^The network file.*{message}"):
        read(tmp_path, MESSY / "clean.csv", network=content)
