"""Which genes differ between the two groups."""

import textwrap
from contextlib import suppress
from dataclasses import replace

import numpy as np

from scimc.analysis.differential.comparison import LEVEL, call_counts, calls, compared_groups, strongest_first
from scimc.analysis.drawing import (
    BLUE,
    DIVERGING,
    GREY,
    INK,
    MUTED,
    VERMILION,
    Grid,
    Panel,
    axis,
    colour_axis,
    compact,
    matrix_panels,
    plain,
    plain_apart,
    significance,
)
from scimc.analysis.evaluation import Arrays
from scimc.analysis.figure import Plot, Results, Selection, figure, table
from scimc.analysis.figures.gene import gene_columns, gene_values
from scimc.analysis.figures.scores import score_bars
from scimc.analysis.metrics.differential import DIFFERENTIAL, EDGER, WILCOXON, GeneTest
from scimc.arrays import Array
from scimc.data.study import RAW, TRUTH
from scimc.errors import NotApplicable
from scimc.export.spreadsheet import Columns

REFERENCE = ""  # stands among the matrices' names, none of which is empty
CALL_COLOURS = {-1: BLUE, 0: GREY, 1: VERMILION}
HEADINGS = {"changes": "log2_fold_change", "p_values": "p_value", "fdr": "fdr"}
VOLCANO_GRID = 150
HEAT_GENES_A_SIDE, HEAT_CELLS_A_GROUP, HEAT_LIMIT = 12, 80, 2.5


def has_groups(results: Results) -> bool:
    return len(results.study.groups) > 1


def has_bulk_or_truth(results: Results) -> bool:
    return has_groups(results) and (results.study.bulk is not None or results.study.truth is not None)


@figure("differential-scores", "Agreement with the bulk or truth", DIFFERENTIAL, available=has_bulk_or_truth)
def differential_scores(results: Results, selection: Selection) -> Plot:
    """The dotted line is the raw matrix and the dashed one the trivial answer. Where most genes differ, calling them
    all is hard to beat, so trust the scores of ranks: Spearman and the top 300.
    """
    counts = "genes_"  # they have a figure of their own
    scores = {name: [s for s in own if not s.metric.startswith(counts)] for name, own in results.scores.items()}
    return score_bars(replace(results, scores=scores), selection, DIFFERENTIAL)


@figure("differential-counts", "Genes down, not significant and up", DIFFERENTIAL, available=has_groups)
def differential_counts(results: Results, selection: Selection) -> Plot:
    """Calls at P < 0.05. Smoothing makes cells of a group alike, and so makes nearly every gene significant:
    more calls are not better calls.
    """
    labels, note = _with_reference(results, [name for name in results.names if name in results.scored])
    if not labels:
        raise NotApplicable("No scores are ready yet.")
    grid = Grid([EDGER.name, WILCOXON.name], 2, panel_height=24 * len(labels) + 10, gap=0.08)
    reasons = []
    for panel, test in zip(grid.panels, (EDGER, WILCOXON), strict=True):
        counts = {}
        for row, name in enumerate(labels):
            try:
                counts[row] = call_counts(_load(results, test, name))
            except NotApplicable as reason:
                reasons.append(reason)
                height = 1 - (row + 0.6) / (len(labels) + 0.2)
                panel.write("not available", 0, height, xanchor="left", yanchor="middle", font={"color": MUTED})
        _draw_counts(panel, counts, _call_names(results), plain_apart(list(labels.values()), 26))
    if len(reasons) == 2 * len(labels):
        raise reasons[0]
    plot = grid.plot(barmode="stack", dragmode=False, uniformtext={"mode": "hide", "minsize": 10})
    plot["layout"]["legend"]["traceorder"] = "normal"
    return _with_footnote(plot, note)


@figure("volcano", "Volcano plots, edgeR", DIFFERENTIAL, available=has_groups, per_matrix=True)
def volcano(results: Results, selection: Selection) -> Plot:
    """Each gene's change against its significance; the dotted line is P = 0.05. Each panel has its own vertical scale,
    which ends at 300. Of genes that would hide one another, one is drawn.
    """
    return _volcanoes(results, selection, EDGER)


@figure("volcano-wilcoxon", "Volcano plots, Wilcoxon", DIFFERENTIAL, available=has_groups, per_matrix=True)
def wilcoxon_volcano(results: Results, selection: Selection) -> Plot:
    """The same for the rank test, with the ratio of the groups' means. Genes pile up along the top once the two groups
    no longer overlap.
    """
    return _volcanoes(results, selection, WILCOXON)


@figure("top-genes", "The genes that differ most", DIFFERENTIAL, available=has_groups, per_matrix=True)
def top_genes(results: Results, selection: Selection) -> Plot:
    """The raw matrix's most significant genes by edgeR, each way, in up to 80 cells of each group. All panels show the
    same genes and cells.
    """
    raw = results.load(EDGER.own, RAW)
    ranked = strongest_first(raw)
    genes = np.concatenate([ranked[raw["changes"][ranked] * sign > 0][:HEAT_GENES_A_SIDE] for sign in (-1, 1)])
    if not len(genes):
        raise NotApplicable("No gene changes between the two groups.")
    pair, rng = compared_groups(results.study, results.options), np.random.default_rng(results.options.seed)
    first, second = (rng.permutation(np.flatnonzero(results.study.labels == g))[:HEAT_CELLS_A_GROUP] for g in pair)
    cells = np.concatenate([first, second])

    def standardised(name: str) -> Array:
        values = np.array([gene_values(results, name, gene)[cells] for gene in genes], float)
        deviations = values.std(axis=1, keepdims=True)
        return (values - values.mean(axis=1, keepdims=True)) / np.where(deviations > 1e-6, deviations, np.inf)

    grid, loaded = matrix_panels(results, selection, standardised, panel_height=14 * len(genes), below=28, gap=0.06)
    columns = {"tickvals": [len(first) / 2, len(first) + len(second) / 2], "ticktext": plain_apart(pair, 16)}
    rows = {
        "tickvals": list(range(len(genes))),
        "ticktext": plain_apart([results.gene_names[gene] for gene in genes], 20),
    }
    style = {"ticks": "", "showline": False, "tickfont": {"size": 10, "color": INK}}
    labelled_rows = set()
    for panel, _, values in loaded:
        row = (panel.number - 1) // grid.columns
        panel.add({"type": "heatmap", "z": compact(values, 3), "coloraxis": "coloraxis", "hoverinfo": "skip"})
        panel.line((len(first) - 0.5, None), (len(first) - 0.5, None), color=INK, dash="solid")
        names = {"autorange": "reversed", "showticklabels": row not in labelled_rows}
        panel.axes(axis(ticks="", showline=False) | columns, axis() | style | rows | names)
        labelled_rows.add(row)
    return grid.plot(coloraxis=colour_axis("z-score of ln(1 + normalised count)", -HEAT_LIMIT, HEAT_LIMIT, DIVERGING))


@table("differential", "Differential expression", DIFFERENTIAL, available=has_groups)
def gene_table(results: Results, name: str) -> Columns:
    """Every gene by edgeR and by Wilcoxon's test, the most significant first, beside edgeR on the bulk or truth."""
    first, second = compared_groups(results.study, results.options)
    ranks = results.load(WILCOXON.own, name)
    order = strongest_first(ranks)
    columns: Arrays = {}
    with suppress(NotApplicable):
        own = results.load(EDGER.own, name)
        order = strongest_first(own)
        headings = HEADINGS | {"log_cpm": "log2_cpm", "dispersions": "dispersion"}
        columns |= {heading: own[key] for key, heading in headings.items()}
    columns |= {f"wilcoxon_{heading}": ranks[key] for key, heading in (HEADINGS | {"auc": "auc"}).items()}
    with suppress(NotApplicable):
        reference = results.load(EDGER.reference, name)
        columns |= {f"{reference['source']}_{heading}": reference[key] for key, heading in HEADINGS.items()}
    names = gene_columns(results, order) | {"group": [second] * len(order), "against": [first] * len(order)}
    return {**names, **{heading: numbers[order] for heading, numbers in columns.items()}}


def _with_reference(results: Results, names: list[str]) -> tuple[dict[str, str], str]:
    """The matrices' labels, after that of the bulk or truth unless it is among them; and what the reference is."""
    labels = {name: results.names[name] for name in names if name in results.names}
    if not has_bulk_or_truth(results) or not results.scored:
        return labels, ""
    try:
        reference = _load(results, EDGER, REFERENCE)
    except NotApplicable as reason:
        return labels, str(reason)
    if labels and not (reference["source"] == "truth" and TRUTH in labels):
        labels = {REFERENCE: "Bulk (edgeR)" if reference["source"] == "bulk" else "Truth"} | labels
    return labels, str(reference["note"])


def _load(results: Results, test: GeneTest, name: str) -> Arrays:
    if name == REFERENCE:
        return results.load(test.reference, next(iter(results.scored)))
    return results.load(test.own, name)


def _call_names(results: Results) -> dict[int, str]:
    _, second = plain_apart(compared_groups(results.study, results.options), 32)
    return {-1: f"down in {second}", 0: "not significant", 1: f"up in {second}"}


def _draw_counts(panel: Panel, counts: dict[int, list[int]], call_names: dict[int, str], labels: list[str]) -> None:
    for call, name in call_names.items():
        panel.add(
            {
                "type": "bar",
                "orientation": "h",
                "x": [row[call + 1] for row in counts.values()],
                "y": list(counts),
                "width": 0.75,
                "marker": {"color": CALL_COLOURS[call]},
                "name": name,
                "legendgroup": str(call),
                "texttemplate": "%{x:,}",
                "textposition": "inside",
                "insidetextanchor": "middle",
                "textangle": 0,
                "textfont": {"size": 11, "color": "white" if call else INK},
                "hovertemplate": f"%{{x:,}} {name}<extra></extra>",
            }
        )
    rows = {"tickvals": list(range(len(labels))), "ticktext": labels, "range": [len(labels) - 0.4, -0.6]}
    names = axis(
        ticks="", ticklabelstandoff=6, showline=False, showticklabels=panel.starts_row, tickfont={"color": INK}
    )
    panel.axes(axis("genes", rangemode="tozero"), names | rows)


def _with_footnote(plot: Plot, note: str) -> Plot:
    if lines := textwrap.wrap(note, 100):
        place = {"xref": "paper", "yref": "paper", "x": 0, "y": 0, "xanchor": "left", "yanchor": "top"}
        style = {"showarrow": False, "align": "left", "font": {"size": 11, "color": MUTED}}
        plot["layout"]["annotations"].append(place | style | {"text": "<br>".join(plain(line, 100) for line in lines)})
        plot["layout"]["margin"]["b"] += 16 * len(lines)
        plot["layout"]["height"] += 16 * len(lines)
    return plot


def _volcanoes(results: Results, selection: Selection, test: GeneTest) -> Plot:
    labels, _ = _with_reference(results, selection.matrices)
    results, selection = replace(results, names=labels), replace(selection, matrices=list(labels))
    grid, loaded = matrix_panels(results, selection, lambda name: _load(results, test, name))
    first, second = plain_apart(compared_groups(results.study, results.options), 18)
    reach = 1.06 * max(np.nanmax(np.abs(found["changes"])) for _, _, found in loaded) or 1
    heights = [significance(found["p_values"]) for _, _, found in loaded]
    shown = [_visible(found, height, reach) for (_, _, found), height in zip(loaded, heights, strict=True)]
    for (panel, _, found), height, visible in zip(loaded, heights, shown, strict=True):
        for call, name in _call_names(results).items():
            genes = visible[calls(found)[visible] == call]
            panel.add(
                {
                    "type": "scatter",
                    "mode": "markers",
                    "x": compact(found["changes"][genes]),
                    "y": compact(height[genes]),
                    "hovertext": [plain(results.gene_names[gene]) for gene in genes],
                    "hovertemplate": "%{hovertext}<br>%{x:.2f}, %{y:.1f}<extra></extra>",
                    "marker": {"color": CALL_COLOURS[call], "size": 4, "opacity": 0.65},
                    "name": name,
                    "legendgroup": str(call),
                }
            )
        panel.line((None, -np.log10(LEVEL)), (None, -np.log10(LEVEL)))
        panel.axes(
            axis(f"log₂({second} / {first})", range=[-reach, reach]),
            axis("-log₁₀ P" if panel.starts_row else "", rangemode="tozero"),
        )
        down, _, up = call_counts(found)
        panel.note_above(f"{down:,} down, {up:,} up")
    return grid.plot()


def _visible(found: Arrays, heights: Array, reach: float) -> Array:
    """The most significant gene of each call in each cell of a grid about as fine as a marker."""
    genes = strongest_first(found)
    genes = genes[~np.isnan(heights[genes])]
    across = np.round(found["changes"][genes] / reach * VOLCANO_GRID / 2)
    up = np.round(heights[genes] / max(heights[genes].max(), 1) * VOLCANO_GRID)
    return genes[np.unique((across * (VOLCANO_GRID + 1) + up) * 3 + calls(found)[genes], return_index=True)[1]]
