"""Labels and times."""

import re

import numpy as np
import pytest

from scimc.errors import Refusal
from scimc.reading.names import match_cells, match_genes
from tests.support.file_formats import gzipped, h5ad, workbook, zipped
from tests.support.reading import CLEAN, LABELS, MESSY, Named, read, text_of

MATRIX = MESSY / "clean.csv"
PAIRS = list(LABELS.items())[::-1]
TYPES = [LABELS[cell] for cell in CLEAN.cells]
STRANGER = "CCCCCCCCCCCCCCCC-1"

SAME = {
    "label first": text_of([("type", "barcode"), *((label, cell) for cell, label in PAIRS)]),
    "R's write.table": text_of([["x"], *PAIRS], " "),
    "unquoted, between spaces": "\n".join(" ".join(pair) for pair in PAIRS),
    "short header": text_of([("nUMI", "celltype", "donor"), *((cell, 9, label, "a") for cell, label in PAIRS)], "\t"),
    "row numbers": text_of([("", "cell", "label"), *((number, *pair) for number, pair in enumerate(PAIRS, 1))]),
    "title rows": text_of([("Table 3", ""), ("", ""), ("Barcode", "Identity"), *PAIRS], ";"),
    "trailing separators": text_of([("cell", "label", ""), *((*pair, "") for pair in PAIRS)]),
    "a stranger first, no header": text_of([(STRANGER, "T cell"), *PAIRS]),
    "an oddly named stranger first": text_of([("control", "T cell"), *PAIRS]),
    "a repeated row": text_of([*PAIRS, PAIRS[0]]),
    "underscores": text_of((cell.replace("-", "_"), label) for cell, label in PAIRS),
    "no-break spaces": text_of([(PAIRS[0][0], PAIRS[0][1].replace(" ", "\u00a0")), *PAIRS[1:]]),
    "line breaks": text_of((cell, label.replace(" ", "\n")) for cell, label in PAIRS),
    "along the rows": text_of(zip(*PAIRS, strict=True)),
    "one row": text_of([TYPES]),
    "one column under a title": "\n".join(["Population", *TYPES]),
    "one column under an unknown title": "\n".join(["Zellart", *TYPES]),
    "pandas' series": text_of([("", 0), *enumerate(TYPES)]),
    "UTF-16, gzipped": gzipped(text_of(PAIRS, "\t").encode("utf-16")),
    "zipped": zipped({"__MACOSX/._a": b"\0\5", "a": text_of(PAIRS)}),
    "workbook": workbook(notes=[["Sorted by hand"]], cells=[("cell", "label"), *PAIRS]),
}
REFUSED = {
    "conflicts": (text_of([*PAIRS, (PAIRS[0][0], "other")]), "more than once"),
    "one too many": ("\n".join([*TYPES, "T cell"]), "31 labels.*30 cells"),
    "a title and one too few": ("\n".join(["label", *TYPES[1:]]), "29 labels.*30 cells"),
    "a match by chance": (text_of([*PAIRS[:2], *((f"A{cell}", label) for cell, label in PAIRS[2:])]), "Only 2 of"),
    "another lane": (text_of((cell.replace("-1", "-2"), label) for cell, label in PAIRS), "None of its names"),
    "only names": ("\n".join(CLEAN.cells), "groups"),
    "an unquoted comma": (text_of(PAIRS[1:]) + f"{PAIRS[0][0]},T cell, naive\n", "quotes"),
    "the matrix": (CLEAN.text(), "match"),
}


@pytest.mark.parametrize("name", SAME)
def test_another_spelling_gives_the_same_labels(tmp_path, name):
    assert read(tmp_path, MATRIX, labels=SAME[name]).labels == LABELS


@pytest.mark.parametrize("name", REFUSED)
def test_labels_that_cannot_be_placed_are_refused(tmp_path, name):
    content, message = REFUSED[name]
    with pytest.raises(Refusal, match=f"^The labels file.*{message}"):
        read(tmp_path, MATRIX, labels=content)


@pytest.mark.parametrize("labels", [["T, naive", "B"], ["cluster 1", "cluster 2"], ["0", "1"], ["Group", "Label"]])
def test_a_column_of_labels_is_not_taken_for_a_table_or_a_header(tmp_path, labels):
    assert list(read(tmp_path, MATRIX, labels="\n".join(labels * 15)).labels.values()) == labels * 15


def test_what_did_not_match_is_named(tmp_path):
    result = read(tmp_path, MATRIX, labels=text_of([*PAIRS[2:], (STRANGER, "B cell"), (PAIRS[1][0], "NA")]))
    assert result.labels == dict(PAIRS[2:])
    assert all(name in result.notes for name in (STRANGER, PAIRS[0][0], PAIRS[1][0], "2 cells with no label"))


def test_numbered_cells_are_not_matched_one_off(tmp_path):
    matrix = Named(CLEAN.genes, [*map(str, range(30))], CLEAN.values)
    result = read(tmp_path, matrix.text(), labels=text_of([("", "x"), *enumerate(TYPES, 1)]))
    assert list(result.labels.values()) == TYPES


def test_times_are_not_taken_for_the_names_of_numbered_cells(tmp_path):
    matrix = Named(CLEAN.genes, [*map(str, range(30))], CLEAN.values)
    times = text_of([("time", "batch"), *zip(range(29, -1, -1), "ab" * 15, strict=True)])
    assert read(tmp_path, matrix.text(), times=times).study.times.tolist() == [*range(29, -1, -1)]


def test_the_label_column_can_be_chosen(tmp_path):
    columns = {"cell_type": TYPES, "donor": ["a", "b"] * 15, "depth": range(30)}
    table = text_of(zip(["cell", *CLEAN.cells], *([title, *values] for title, values in columns.items()), strict=True))
    for files in ({"matrix": MATRIX, "labels": table}, {"matrix": h5ad(CLEAN, obs=columns)}):
        summary = read(tmp_path, **files, options={"label_column": "donor"}).summary
        assert (summary.groups, summary.label_columns) == ({"a": 15, "b": 15}, ["cell_type", "donor"])
        with pytest.raises(Refusal, match=r'"sex".*"cell_type", "donor"'):
            read(tmp_path, **files, options={"label_column": "sex"})


def test_a_labels_file_goes_before_the_matrixs_own(tmp_path):
    assert read(tmp_path, MESSY / "label_row_numeric.csv", labels=text_of(PAIRS)).labels == LABELS


def test_cell_names_are_forgiven_only_one_to_one():
    assert match_cells(["AC-1", "AC-2", "GT-1", "3B"], ["AC", "GT", "X3B"]).tolist() == [-1, -1, 1, 2]
    assert match_cells(["a-b", "a.b", "a_c", "a-c"], ["a.b", "a.c"]).tolist() == [-1, 0, -1, -1]
    assert match_genes(["ENSG01.4", "Cd4", "HLA-A", "NKX2-1"], ["NKX2", "HLA.A", "CD4", "ENSG01"]).tolist() == [
        3,
        2,
        1,
        -1,
    ]


@pytest.mark.parametrize(
    ("texts", "times"),
    [
        (["0", "1.5", "-2"], [0, 1.5, -2]),
        (["day .5", "day -.25", "day.5"], [0.5, -0.25, 5]),
        (["00h", "12h", "96 hours"], [0, 12, 96]),
        (["day 3", "Day_10", "D-14"], [3, 10, 14]),
        (["E9.5", "E10.5", "NA"], [9.5, 10.5, np.nan]),
        (["30min", "12h", "2 days"], [0.5, 12, 48]),
        (["0", "1,5 h", "3 h"], [0, 1.5, 3]),
    ],
)
def test_times_are_read_from_a_column_a_labels_file_or_the_matrix(tmp_path, texts, times):
    column = texts * 10
    table = text_of([("cell", "label", "Time"), *list(zip(CLEAN.cells, TYPES, column, strict=True))[::-1]])
    for files in ({"times": text_of([text] for text in column)}, {"labels": table}, {"times": table}):
        np.testing.assert_array_equal(read(tmp_path, MATRIX, **files).study.times, times * 10)
    np.testing.assert_array_equal(read(tmp_path, CLEAN.text() + text_of([["time", *column]])).study.times, times * 10)


@pytest.mark.parametrize(
    "texts", [["early", "late", "late"], ["E12", "E18", "P1"], ["1,200", "0", "600"], ["1.200", "1,5", "0"]]
)
def test_what_is_no_time_is_refused_if_sent_as_times_and_otherwise_noted(tmp_path, texts):
    table = text_of([("cell", "label", "time"), *zip(CLEAN.cells, TYPES, texts * 10, strict=True)])
    with pytest.raises(Refusal, match=f"^The times file.*{texts[0]}"):
        read(tmp_path, MATRIX, times=table)
    result = read(tmp_path, MATRIX, labels=table)
    assert result.study.times is None
    assert "not used as times" in result.notes


def test_one_long_label_is_shortened_and_costs_no_other(tmp_path):
    labels = ["x" * 620, "x" * 619 + "y", *TYPES[2:]]
    table = text_of([("cell", "cell_type", "sex"), *zip(CLEAN.cells, labels, "fm" * 15, strict=True)])
    for files in ({"matrix": MATRIX, "labels": table}, {"matrix": h5ad(CLEAN, obs={"cell_type": labels})}):
        result = read(tmp_path, **files)
        found = result.study.labels.tolist()
        assert (found[2:], len(set(found[:2])), "shortened" in result.notes) == (TYPES[2:], 2, True)
        assert max(map(len, found)) <= 200


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ([f"type {n % 20}" for n in range(30)], "20 different values"),
        (["T"] * 30, "the same value"),
        ([""] * 30, "empty"),
    ],
)
def test_a_column_named_like_labels_is_not_passed_over_in_silence(tmp_path, values, reason):
    for others in ({}, {"leiden": ["0", "1"] * 15}):
        result = read(tmp_path, h5ad(CLEAN, obs={"cell_type": values} | others))
        assert result.summary.label_column == next(iter(others), None)
        assert re.search(f'"cell_type" was not taken as the labels: it [^.]*{reason}', result.notes)


def test_the_study_has_the_annotations_of_both_files(tmp_path):
    table = text_of([("cell", "label", "depth"), *zip(CLEAN.cells, TYPES, range(100, 130), strict=True)])
    study = read(tmp_path, h5ad(CLEAN, obs={"label": ["own"] * 30}), labels=table).study
    assert study.obs.to_dict("list") == {
        "label": ["own"] * 30,
        "label (labels file)": TYPES,
        "depth": [*range(100, 130)],
    }
    assert study.labels.tolist() == TYPES


def test_one_column_can_be_both_the_labels_and_the_times(tmp_path):
    days = ["day 1", "day 2", "day 10"] * 10
    study = read(tmp_path, h5ad(CLEAN, obs={"age": days}), options={"label_column": "age", "time_column": "age"}).study
    assert (study.labels.tolist(), study.times.tolist()) == (days, [1, 2, 10] * 10)


@pytest.mark.parametrize(
    ("samples", "note"),
    [
        (["s1", "s2"], 'match no group.*"s1".*"B cell_rep1"'),
        (["T cell 1", "s2"], 'Only the group "T cell"'),
        (["T cell 1", "B_cell_rep2", "s3"], 'left out.*"s3"'),
    ],
)
def test_bulk_samples_that_match_no_group_are_named(tmp_path, samples, note):
    bulk = Named(CLEAN.genes, samples, CLEAN.values[:, : len(samples)]).text()
    assert re.search(
        f"The bulk file: [^.]*{note}", read(tmp_path, MATRIX, labels=text_of(PAIRS), bulk=bulk).notes, re.I
    )
