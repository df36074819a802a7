"""What figures are drawn with: colours, safe text, compact numbers and a grid of panels in one plot."""

import html
import math
import os
import re
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

from scimc.analysis.figure import Plot, Results, Selection
from scimc.arrays import Array, spans
from scimc.errors import NotApplicable

T = TypeVar("T")
Trace: TypeAlias = dict[str, Any]

# Okabe and Ito's colours, then some of Paul Tol's: both sets are made for colour-blind readers.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PALETTE = (BLUE, ORANGE, GREEN, "#CC79A7", "#56B4E9", VERMILION, "#332288", "#999933", "#882255", "#000000")
SYMBOLS = ("circle", "diamond", "square")  # they tell groups apart once the colours have run out
N_MARKERS = len(PALETTE) * len(SYMBOLS)
INK, MUTED, GREY, LINE, GRID = "#1F2933", "#616E7C", "#B4BCC4", "#CBD2D9", "#EEF1F4"
SEQUENTIAL = [[0, "#E4E7EB"], [0.15, "#C7E9B4"], [0.4, "#41B6C4"], [0.7, "#225EA8"], [1, "#081D58"]]
DIVERGING = [[0, "#2166AC"], [0.25, "#92C5DE"], [0.5, "#F7F7F7"], [0.75, "#F4A582"], [1, "#B2182B"]]
VIRIDIS = [[0, "#440154"], [0.2, "#414487"], [0.4, "#2A788E"], [0.6, "#22A884"], [0.8, "#7AD151"], [1, "#E8D51A"]]
FONT = "system-ui, -apple-system, 'Segoe UI', Helvetica, Arial, sans-serif"

CELLS_A_FIGURE = 45_000  # over all its panels, so that a report of many methods stays small
SHORTEST_ENDING = 8  # of a name that is shortened in its middle
TITLE_HEIGHT, LEGEND_HEIGHT, COLOUR_BAR_HEIGHT = 30, 32, 56


def plain(text: str, limit: int = 40) -> str:
    """Users' text as it is, shortened: Plotly would read tags, %{...} and $...$ in it."""
    return _escaped(_cut(text, limit))


def plain_apart(names: Sequence[str], limit: int = 40) -> list[str]:
    """Names that stand side by side, each `plain`. Those that begin alike keep the part in which they differ."""
    return [_escaped(name) for name in _cut_apart(names, limit)]


def _escaped(text: str) -> str:
    return html.escape(text, quote=False).replace("%", "&#37;").replace("$", "&#36;")


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _cut_apart(names: Sequence[str], limit: int) -> list[str]:
    read_alike, shown = defaultdict(list), {}
    for name in dict.fromkeys(names):
        shown[name] = _cut(name, limit)
        read_alike[shown[name]].append(name)
    for alike in (group for group in read_alike.values() if len(group) > 1):
        shared = os.path.commonprefix(alike)  # noqa: RUF071 (these are not paths)
        head, room = shared[: limit // 3], max(limit - limit // 3 - 1, SHORTEST_ENDING)
        # From the start of a word, as early as leaves room for the difference.
        earliest = max(len(head) + 1, min(max(map(len, alike)) - room, len(shared) - room // 2))
        word = re.compile(r"(?<=[\W_])[^\W_]|(?<=[\W_])$").search(shared, earliest)
        start = word.start() if word else min(earliest, len(shared))
        endings = _cut_apart([name[start:] for name in alike], room)
        shown |= {name: f"{head}…{ending}" for name, ending in zip(alike, endings, strict=True)}
    are_apart = len(set(shown.values())) == len(shown)
    return [shown[name] for name in names] if are_apart else _cut_apart(names, limit + 1)


def in_natural_order(names: Sequence[str]) -> list[str]:
    """Padded with zeros, "Group2" comes before "Group10"."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(12), name))


def compact(values: Array, digits: int = 4) -> Array:
    """Rounded to `digits` of the largest, which no screen tells from the original and JSON writes briefly."""
    values = np.asarray(values, np.float64)
    largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    decimals = digits - math.ceil(math.log10(largest)) if largest else 0
    return np.ascontiguousarray(values.round(decimals), np.float32)


def significance(p_values: Array) -> Array:
    """A volcano's heights. They end at 300, since a P-value may be 0."""
    return -np.log10(np.maximum(p_values, 1e-300))


def marker_size(n_points: int) -> float:
    """For a panel with this many points."""
    return round(float(np.clip(120 / math.sqrt(max(n_points, 1)), 2.5, 7)), 1)


def group_marker(index: int) -> dict[str, Any]:
    return {"color": PALETTE[index % len(PALETTE)], "symbol": SYMBOLS[index // len(PALETTE) % len(SYMBOLS)]}


def colour_axis(title: str, low: float, high: float, scale: list[Any] = SEQUENTIAL, **bar: Any) -> dict[str, Any]:
    """One scale for all panels, with its bar above them. Traces refer to it by `"coloraxis": "coloraxis"`."""
    # Placed against the paper instead of the container, the bar makes Plotly misplace the axes' titles.
    place = {"orientation": "h", "x": 0, "xanchor": "left", "xpad": 0, "yref": "container", "y": 1, "yanchor": "top"}
    size = {"lenmode": "pixels", "len": 260, "thickness": 10, "outlinewidth": 0}
    colorbar = place | size | {"title": {"text": title, "side": "top", "font": {"size": 12}}} | bar
    return {"colorscale": scale, "cmin": float(low), "cmax": float(high), "colorbar": colorbar}


def axis(title: str = "", **settings: Any) -> dict[str, Any]:
    style = {"showgrid": False, "gridcolor": GRID, "zeroline": False, "showline": True, "linecolor": LINE}
    ticks = {"ticks": "outside", "ticklen": 3, "tickcolor": LINE, "tickfont": {"size": 11, "color": MUTED}}
    heading = {"text": title, "standoff": 6, "font": {"size": 11, "color": MUTED}}
    return style | ticks | {"title": heading, "automargin": True} | settings


def bare_axis(title: str = "", **settings: Any) -> dict[str, Any]:
    """For an embedding, whose coordinates mean nothing."""
    return axis(title, ticks="", showticklabels=False, mirror=True) | settings


def layout(height: int, **settings: Any) -> dict[str, Any]:
    legend = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "itemsizing": "constant"}
    return {
        "height": height,
        "margin": {"l": 40, "r": 16, "t": 8, "b": 8},
        "font": {"family": FONT, "size": 12, "color": INK},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "hovermode": "closest",
        "legend": legend,
    } | settings


@dataclass(frozen=True)
class Panel:
    grid: "Grid"
    number: int  # from 1, as Plotly numbers its axes

    @property
    def x(self) -> str:
        return "x" if self.number == 1 else f"x{self.number}"

    @property
    def y(self) -> str:
        return "y" + self.x[1:]

    @property
    def starts_row(self) -> bool:
        return (self.number - 1) % self.grid.columns == 0

    def add(self, trace: Trace) -> None:
        """Traces of one `legendgroup` get one entry in the legend, which hides them in all panels; others get none."""
        group = trace.get("legendgroup")
        listed = group is not None and group not in self.grid.legend_groups
        self.grid.legend_groups.add(group)
        self.grid.traces.append({"showlegend": listed} | trace | {"xaxis": self.x, "yaxis": self.y})

    def axes(self, x: dict[str, Any], y: dict[str, Any]) -> None:
        self.grid.layout["xaxis" + self.x[1:]].update(x, visible=True)
        self.grid.layout["yaxis" + self.x[1:]].update(y, visible=True)

    def line(
        self, start: tuple[float | None, float | None], stop: tuple[float | None, float | None], **style: Any
    ) -> None:
        """A guide between two points. With None for both x or both y, it spans the panel that way."""
        shape: dict[str, Any] = {"type": "line", "line": {"color": MUTED, "width": 1, "dash": "dot"} | style}
        for name, reference, first, last in zip("xy", (self.x, self.y), start, stop, strict=True):
            if first is None or last is None:
                reference, first, last = f"{reference} domain", 0, 1
            shape |= {f"{name}ref": reference, f"{name}0": float(first), f"{name}1": float(last)}
        self.grid.layout["shapes"].append(shape)

    def write(self, text: str, x: float, y: float, **settings: Any) -> None:
        """Text, already made `plain`, at shares of the panel's width and height."""
        (left, right), (bottom, top) = (self.grid.layout[f"{name}axis{self.x[1:]}"]["domain"] for name in "xy")
        place = {"xref": "paper", "yref": "paper", "x": left + x * (right - left), "y": bottom + y * (top - bottom)}
        self.grid.layout["annotations"].append(place | {"text": text, "showarrow": False} | settings)

    def note_inside(self, text: str) -> None:
        """A small remark in the top left corner."""
        self.write(text, 0.03, 1, xanchor="left", yanchor="top", font={"size": 11, "color": MUTED})

    def note_above(self, text: str) -> None:
        """A small remark across from the title."""
        self.write(text, 1, 1, xanchor="right", yanchor="bottom", yshift=3, font={"size": 11, "color": MUTED})

    def explain(self, reason: str) -> None:
        """Say why the panel is empty."""
        text = "<br>".join(plain(line) for line in textwrap.wrap(reason, 34))
        self.add({"type": "scatter", "x": [], "y": []})
        self.axes(bare_axis(), bare_axis())
        self.write(text, 0.5, 0.5, xanchor="center", yanchor="middle", font={"color": MUTED})


class Grid:
    """Titled panels in one plot."""

    def __init__(
        self, titles: Sequence[str], columns: int, *, panel_height: int = 250, below: int = 44, gap: float = 0.2
    ) -> None:
        """`titles` are already `plain`. `below` is the pixels under a panel; `gap` is in panel widths."""
        self.columns = max(1, min(columns, max(len(titles), 2)))
        row_height = TITLE_HEIGHT + panel_height + below
        self.height = row_height * math.ceil(len(titles) / self.columns)
        self.traces: list[Trace] = []
        self.legend_groups: set[str | None] = set()
        self.layout: dict[str, Any] = {"annotations": [], "shapes": []}
        self.panels = [Panel(self, number) for number in range(1, len(titles) + 1)]
        width = 1 / (self.columns + gap * (self.columns - 1))
        for panel, title in zip(self.panels, titles, strict=True):
            row, column = divmod(panel.number - 1, self.columns)
            left, top = column * width * (1 + gap), 1 - (row * row_height + TITLE_HEIGHT) / self.height
            across, down = [left, min(left + width, 1)], [max(top - panel_height / self.height, 0), top]
            self.layout["xaxis" + panel.x[1:]] = {"domain": across, "anchor": panel.y, "visible": False}
            self.layout["yaxis" + panel.x[1:]] = {"domain": down, "anchor": panel.x, "visible": False}
            font = {"size": 13, "weight": "bold"}
            panel.write(title, 0, 1, xanchor="left", yanchor="bottom", yshift=3, font=font)

    def plot(self, **settings: Any) -> Plot:
        key_height = COLOUR_BAR_HEIGHT * ("coloraxis" in settings) + LEGEND_HEIGHT * bool(self.legend_groups - {None})
        plot_layout = layout(self.height + key_height + 16, **self.layout)
        plot_layout["margin"]["t"] += key_height
        return {"data": _with_fewer_cells(self.traces), "layout": plot_layout | settings}


def _with_fewer_cells(traces: list[Trace]) -> list[Trace]:
    """Every nth cell, where there are too many. Points with a name of their own, such as genes, all stay."""

    def has_cells(trace: Trace) -> bool:
        return trace.get("mode") == "markers" and "hovertext" not in trace

    def every_nth(fields: dict[str, Any]) -> dict[str, Any]:
        return {key: value[::step].copy() if isinstance(value, np.ndarray) else value for key, value in fields.items()}

    step = math.ceil(sum(len(trace["x"]) for trace in traces if has_cells(trace)) / CELLS_A_FIGURE) or 1
    return [
        every_nth(trace) | {"marker": every_nth(trace.get("marker", {}))} if has_cells(trace) else trace
        for trace in traces
    ]


def matrix_panels(
    results: Results, selection: Selection, load: Callable[[str], T], parts: Sequence[str] = ("",), **sizes: Any
) -> tuple[Grid, list[tuple[Panel, str, T]]]:
    """A panel for each part of each selected matrix, and (panel, name, data) of those that `load` has data for.

    The other panels give their reason. If all would, the first reason is raised instead.
    """
    names = [name for name in dict.fromkeys(selection.matrices) if name in results.names]
    if not names:
        raise NotApplicable("Choose at least one matrix to draw.")
    limit = 18 if any(parts) else 40
    labels, part_names = plain_apart([results.names[name] for name in names], limit), plain_apart(parts, limit)
    titles = [f"{label}: {part}" if part else label for label in labels for part in part_names]
    grid = Grid(titles, selection.columns, **sizes)
    loaded, reasons = [], []
    for name, span in zip(names, spans(len(titles), len(parts)), strict=True):
        try:
            data = load(name)
            loaded += [(panel, name, data) for panel in grid.panels[span]]
        except NotApplicable as reason:
            reasons.append(reason)
            for panel in grid.panels[span]:
                panel.explain(str(reason))
    if not loaded:
        raise reasons[0]
    return grid, loaded


def group_traces(points: Array, groups: Array, names: Sequence[str], nameless: str = "no label") -> Iterator[Trace]:
    """Points coloured by their place in `names`. Those at -1, and groups beyond the markers we have, are grey."""
    groups = np.where(groups < N_MARKERS, groups, -1)
    x, y = compact(points[:, 0]), compact(points[:, 1])
    legend, shown = in_natural_order(names[:N_MARKERS]), plain_apart(names[:N_MARKERS])
    for group in np.unique(groups).tolist():
        name = shown[group] if group >= 0 else "other" if len(names) > N_MARKERS else nameless
        marker = group_marker(group) if group >= 0 else {"color": GREY}
        yield {
            "type": "scatter",
            "mode": "markers",
            "x": x[groups == group],
            "y": y[groups == group],
            "name": name,
            "legendgroup": f"group {group}",
            "legendrank": legend.index(names[group]) if group >= 0 else N_MARKERS,
            "marker": marker | {"size": marker_size(len(points)), "opacity": 0.8},
            "hovertemplate": f"{name}<extra></extra>",
        }
