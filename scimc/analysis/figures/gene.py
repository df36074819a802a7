"""One gene before and after each method."""

import textwrap

import numpy as np

from scimc.analysis.drawing import INK, VERMILION, colour_axis, compact, marker_size, plain
from scimc.analysis.figure import Plot, Results, Selection, figure
from scimc.analysis.figures.cell_columns import AXIS_HEIGHT, picture_panels
from scimc.analysis.figures.cells import best_picture
from scimc.analysis.metrics.clustering import stored_expression
from scimc.analysis.verdict.gene_marks import GeneMarks
from scimc.arrays import Array
from scimc.data.genes import find_genes
from scimc.data.study import RAW
from scimc.errors import NotApplicable

TOP_OF_SCALE = 0.99  # a quantile, so that a few high cells do not pale the rest
MARK_CHARACTERS, LINE_HEIGHT = 40, 15


def selected_gene(results: Results, selection: Selection) -> int:
    """The index of the gene asked for, by name, symbol or id; without one, the raw matrix's most variable."""
    wanted = (selection.gene or "").strip()
    if not wanted:
        return int(results.load(stored_expression, RAW)["most_variable_gene"])
    if (gene := int(find_genes(results.study, [wanted])[0])) >= 0:
        return gene
    example = results.gene_names[len(results.gene_names) // 2]
    raise NotApplicable(
        f"There is no gene called {wanted[:60]!r} among those that have counts. "
        f"Genes go by symbol or id, such as {example[:60]!r}."
    )


def gene_columns(results: Results, genes: Array) -> dict[str, list[str]]:
    """A table's first columns: the user's own names and, where those are not symbols, the symbols."""
    columns = {"gene": results.study.genes, "symbol": results.gene_names}
    if columns["symbol"] == columns["gene"]:
        del columns["symbol"]
    return {title: [names[gene] for gene in genes.tolist()] for title, names in columns.items()}


def gene_values(results: Results, name: str, gene: int) -> Array:
    """Log-normalised, in all cells."""
    factors = results.load(stored_expression, name)["factors"]
    if name not in results.matrices:
        raise NotApplicable("This is not ready yet.")
    return np.log1p(results.matrices[name].read(slice(gene, gene + 1))[:, 0] * factors)


@figure("gene", "One gene, before and after", None, per_matrix=True, needs_gene=True, splittable=True)
def gene_view(results: Results, selection: Selection) -> Plot:
    """The gene in each matrix, on the raw cells' picture and on one colour scale, so that only the values differ.
    Look for expression that spreads into cells which had none. Under each method stands this gene's own mark.
    """
    gene = selected_gene(results, selection)
    cells, points, axis_titles = best_picture(results, RAW)
    marks = {name: _mark_lines(results.marks[name], gene) for name in selection.matrices if name in results.marks}
    room = LINE_HEIGHT * max(map(len, marks.values()), default=0)
    grid, loaded = picture_panels(results, selection, lambda name: gene_values(results, name, gene), room)
    x, y = compact(points[:, 0]), compact(points[:, 1])
    for part, values in loaded:
        panel, order = part.panel, np.argsort(values[cells], kind="stable")  # the highest on top
        order = order[part.members[cells][order]]
        marker = {"color": compact(values[cells][order], 3), "coloraxis": "coloraxis", "size": marker_size(len(cells))}
        hover = "%{marker.color:.2f}<extra></extra>"
        panel.add(
            {
                "type": "scatter",
                "mode": "markers",
                "x": x[order],
                "y": y[order],
                "marker": marker,
                "hovertemplate": hover,
            }
        )
        part.frame(points, axis_titles)
        panel.note_above(f"{np.mean(values[part.members] == 0):.0%} zeros")
        if lines := marks.pop(part.matrix, None):  # once, however the matrix is split
            font = {"size": 11, "color": VERMILION if results.marks[part.matrix].leaks(gene) else INK}
            panel.write(
                "<br>".join(lines), 0, 0, xanchor="left", yanchor="top", yshift=-AXIS_HEIGHT, align="left", font=font
            )
    positive = [values[values > 0] for _, values in loaded if values.any()]
    top = max((np.quantile(values, TOP_OF_SCALE) for values in positive), default=1)
    title = f"{plain(results.gene_names[gene])}, ln(1 + normalised count)"
    return grid.plot(coloraxis=colour_axis(title, 0, top))


def _mark_lines(marks: GeneMarks, gene: int) -> list[str]:
    return [plain(line) for sentence in marks.sentences(gene) for line in textwrap.wrap(sentence, MARK_CHARACTERS)]
