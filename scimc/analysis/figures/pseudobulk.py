"""Which genes differ between two conditions, and what each matrix makes of those changes."""

from dataclasses import replace

import numpy as np

from scimc.analysis.differential.pseudobulk.conditions import compared_conditions, has_conditions
from scimc.analysis.differential.pseudobulk.contrast import GroupTest
from scimc.analysis.drawing import (
    BLUE,
    GREY,
    INK,
    MUTED,
    VERMILION,
    Grid,
    Panel,
    Trace,
    axis,
    compact,
    matrix_panels,
    plain,
    plain_apart,
    significance,
)
from scimc.analysis.evaluation import Arrays
from scimc.analysis.figure import Plot, Results, Selection, figure, table
from scimc.analysis.figures.gene import gene_columns
from scimc.analysis.metrics.pseudobulk import FOLD_CHANGES, PSEUDOBULK, compared, judged, named_tests
from scimc.arrays import Array
from scimc.data.study import RAW
from scimc.errors import NotApplicable
from scimc.export.spreadsheet import Columns

MARKERS_ACROSS = 100
NAMED_GENES = 5  # in a panel, of those that have room
HEADINGS = {
    "means": "mean_count",
    "changes": "log2_fold_change",
    "errors": "standard_error",
    "p_values": "p_value",
    "fdr": "fdr",
    "strict_fdr": "strict_fdr",
}


def is_called_for(results: Results) -> bool:
    return has_conditions(results.study)


@figure("pseudobulk-volcano", "Volcano plots of the raw counts, by cell type", PSEUDOBULK, available=is_called_for)
def volcanoes(results: Results, selection: Selection) -> Plot:
    """Each gene's change against its significance, coloured at FDR < 0.05. Where no test is possible, a panel shows
    the changes against the genes' mean counts instead. Of genes that would hide one another, one is drawn.
    """
    tests = compared(named_tests(results))
    reference, other = plain_apart(compared_conditions(results.study, results.options), 14)
    kinds = {0: ("not significant", GREY), -1: (f"down in {other}", BLUE), 1: (f"up in {other}", VERMILION)}
    grid = Grid(plain_apart([test.outline.title for test in tests], 30), selection.columns, gap=0.25)
    for panel, test in zip(grid.panels, tests, strict=True):
        changes, calls, is_tested = test.table["changes"], test.calls, not test.outline.why_untested
        heights = significance(test.table["p_values"]) if is_tested else np.log10(test.table["means"])
        for call, (name, colour) in kinds.items() if is_tested else [(0, ("not tested", MUTED))]:
            rows = test.strongest_first[calls[test.strongest_first] == call]
            panel.add(_points(changes, heights, rows, test.table["names"], name, colour))
        reach = 1.15 * np.abs(changes).max() or 1
        panel.axes(
            axis(f"log₂({other} / {reference})", range=[-reach, reach]),
            axis("-log₁₀ P", rangemode="tozero") if is_tested else axis("log₁₀ mean count"),
        )
        _name_the_strongest(panel, test, heights, reach)
    return grid.plot()


@figure("pseudobulk-changes", "Fold changes after imputing", PSEUDOBULK, available=is_called_for, per_matrix=True)
def changes_after_imputing(results: Results, selection: Selection) -> Plot:
    """Each gene's log₂ fold change in each cell type, against that in the raw counts. A gene on the diagonal keeps its
    change, and one near the horizontal line has lost it.
    """
    tests = judged(named_tests(results, beside_matrices=True))
    rows, cell_types, columns = _joined(tests)
    names = columns["names"] + " in " + cell_types
    if not (imputed := [name for name in selection.matrices if name != RAW]):
        raise NotApplicable("Choose a matrix to set against the raw counts.")
    grid, loaded = matrix_panels(
        results, replace(selection, matrices=imputed), lambda name: results.load(FOLD_CHANGES, name)["changes"][rows]
    )
    raw, is_changed = columns["plain_changes"], columns["is_changed"]
    reach = 1.06 * max(np.abs(changes).max() for changes in (raw, *(own for _, _, own in loaded))) or 1
    for panel, name, own in loaded:
        panel.add(_points(raw, own, np.flatnonzero(~is_changed), names, "other genes", GREY))
        panel.add(_points(raw, own, np.flatnonzero(is_changed), names, "changed in the raw counts", VERMILION))
        panel.line((-reach, -reach), (reach, reach))
        panel.line((None, 0), (None, 0))
        extent = [-reach, reach]
        panel.axes(axis("raw counts", range=extent), axis("this matrix" if panel.starts_row else "", range=extent))
        if (score := results.score(name, "fold_change_kept")) and score.value is not None:
            panel.note_inside(f"fold change kept: {score.value:.2f}")
    return grid.plot()


@table("pseudobulk", "Genes that differ between conditions", PSEUDOBULK, available=is_called_for)
def gene_table(results: Results, name: str) -> Columns:
    """The test on the raw counts, cell type by cell type, the most significant genes first. A method's table has its
    fold changes beside those; its values are never tested.
    """
    tests = compared(named_tests(results, beside_matrices=name != RAW))
    rows, cell_types, columns = _joined(tests)
    reference, other = compared_conditions(results.study, results.options)
    if name == RAW:
        numbers = {heading: columns[column] for column, heading in HEADINGS.items()}
    else:
        numbers = {"log2_fold_change": results.load(FOLD_CHANGES, name)["changes"][rows]}
        numbers |= {f"raw_{HEADINGS[column]}": columns[column] for column in ("changes", "fdr")}
    return {
        "cell_type": cell_types,
        **gene_columns(results, columns["genes"]),
        "condition": [other] * len(rows),
        "against": [reference] * len(rows),
        **numbers,
        "why_untested": [test.outline.why_untested or "" for test in tests for _ in test.table["genes"]],
    }


def _joined(tests: list[GroupTest]) -> tuple[Array, Array, Arrays]:
    """All their rows, the strongest first in each cell type: each one's place, its cell type, and the columns."""
    orders = [(test, test.strongest_first) for test in tests]
    return (
        np.concatenate([test.rows.start + order for test, order in orders]),
        np.array([test.outline.title for test, order in orders for _ in order], object),
        {name: np.concatenate([test.table[name][order] for test, order in orders]) for name in tests[0].table},
    )


def _points(x: Array, y: Array, rows: Array, names: Array, kind: str, colour: str) -> Trace:
    """Of the `rows` that fall on one spot, the first."""
    rows = rows[~np.isnan(y[rows])]
    spots = [np.round(own[rows] / (np.nanmax(np.abs(own)) or 1) * MARKERS_ACROSS / 2) for own in (x, y)]
    rows = rows[np.unique(spots[0] + 1j * spots[1], return_index=True)[1]]
    return {
        "type": "scatter",
        "mode": "markers",
        "x": compact(x[rows]),
        "y": compact(y[rows]),
        "hovertext": [plain(names[row], 60) for row in rows.tolist()],
        "hovertemplate": "%{hovertext}<br>%{x:.2f}, %{y:.2f}<extra></extra>",
        "marker": {"color": colour, "size": 4, "opacity": 0.65},
        "name": kind,
        "legendgroup": kind,
    }


def _name_the_strongest(panel: Panel, test: GroupTest, heights: Array, reach: float) -> None:
    changes, line_height = test.table["changes"], (np.nanmax(heights) - np.nanmin(heights)) / 16
    named: list[int] = []
    for row in test.strongest_changes.tolist():
        across, up = (np.abs(own[named] - own[row]) for own in (changes, heights))
        if not ((across < reach / 2) & (up < line_height)).any():
            named.append(row)
        if len(named) == NAMED_GENES:
            break
    panel.add(
        {
            "type": "scatter",
            "mode": "text",
            "x": compact(changes[named]),
            "y": compact(heights[named]),
            "text": [f" {plain(name, 14)} " for name in test.table["names"][named]],
            "textposition": ["middle left" if change > 0 else "middle right" for change in changes[named]],
            "textfont": {"size": 10, "color": INK},
            "cliponaxis": False,
            "hoverinfo": "skip",
        }
    )
