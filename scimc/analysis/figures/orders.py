"""What the figures of every trajectory are drawn with."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from scimc.analysis.drawing import (
    GREY,
    INK,
    VIRIDIS,
    Panel,
    Trace,
    axis,
    colour_axis,
    compact,
    marker_size,
    matrix_panels,
)
from scimc.analysis.evaluation import Arrays
from scimc.analysis.figure import Plot, Results, Selection
from scimc.analysis.figures.cell_columns import Categories, cell_column, picture_panels
from scimc.analysis.metrics.trajectory import Trajectory
from scimc.arrays import Array
from scimc.quantities import number_in_full

MOST_NAMED_STAGES = 12


def pictures(
    results: Results,
    selection: Selection,
    trajectory: Trajectory,
    axis_name: str,
    points_of: Callable[[Arrays], Array],
    draw_over: Callable[[Panel, Arrays], None],
    groups_of: Callable[[Arrays], Categories] | None = None,
) -> Plot:
    """The cells with a trajectory over them, coloured by the selection's column, by its own groups or by time."""
    chosen = cell_column(results.study, selection.colour) if selection.colour else None
    grid, loaded = picture_panels(results, selection, lambda name: results.load(trajectory.record, name))
    for part, found in loaded:
        shown, points = part.members[found["cells"]], points_of(found)
        cells = found["cells"][shown]
        colours = chosen or (groups_of(found) if groups_of else None)
        for trace in (
            colours.traces(points[shown], cells) if colours else _by_time(results, found, points[shown], cells)
        ):
            part.panel.add(trace)
        draw_over(part.panel, found)
        part.frame(points, [f"{axis_name} 1", f"{axis_name} 2"])
        if not selection.split:  # the score is of all cells
            _write_score(part.panel, results, part.matrix, f"pos{trajectory.suffix}")
    return grid.plot(**chosen.key if chosen else {} if groups_of else {"coloraxis": time_axis(results)})


def points_shown(found: Arrays) -> Array:
    """For a trajectory that has a place for every cell."""
    return found["points"][found["cells"]]


def against_time(results: Results, selection: Selection, trajectory: Trajectory, axis_title: str) -> Plot:
    grid, loaded = matrix_panels(results, selection, lambda name: results.load(trajectory.record, name))
    stages, times = stages_of(results)
    heights, ticks = stages, _stage_ticks(times, MOST_NAMED_STAGES)
    if len(times) <= MOST_NAMED_STAGES:
        heights = stages + np.random.default_rng(0).uniform(-0.3, 0.3, len(stages))
    for panel, name, found in loaded:
        cells = found["cells"][np.isfinite((found["pseudotime"] + stages)[found["cells"]])]
        panel.add(dots(progress_of(found)[cells], heights[cells], stages[cells], marker_size(len(cells))))
        panel.axes(axis(axis_title), axis("true time" if panel.starts_row else "", **ticks))
        _write_score(panel, results, name, f"pos{trajectory.suffix}")
    return grid.plot(coloraxis=time_axis(results))


def stages_of(results: Results) -> tuple[Array, Array]:
    """Each cell's place among the distinct times (NaN without one), and those times."""
    times = np.asarray(results.study.times)
    distinct = np.unique(times[~np.isnan(times)])
    return np.where(np.isnan(times), np.nan, distinct.searchsorted(times)), distinct


def _stage_ticks(times: Array, at_most: int) -> dict[str, Any]:
    places = np.arange(len(times)) if len(times) <= at_most else np.linspace(0, len(times) - 1, 5).round().astype(int)
    return {"tickvals": places.tolist(), "ticktext": [number_in_full(time) for time in times[places]]}


def time_axis(results: Results) -> dict[str, Any]:
    times = stages_of(results)[1]
    return colour_axis("true time", 0, len(times) - 1, VIRIDIS, **_stage_ticks(times, 8))


def progress_of(found: Arrays) -> Array:
    return found["pseudotime"] / np.nanmax(found["pseudotime"])


def dots(x: Array, y: Array, stages: Array, size: float, opacity: float = 0.8) -> Trace:
    """Cells that all have a time, coloured by it, or that all lack one."""
    colour = {"color": GREY} if np.isnan(stages).any() else {"color": stages.astype(np.int32), "coloraxis": "coloraxis"}
    marker = colour | {"size": size, "opacity": opacity}
    return {
        "type": "scatter",
        "mode": "markers",
        "x": compact(x),
        "y": compact(y),
        "marker": marker,
        "hoverinfo": "skip",
    }


def _by_time(results: Results, found: Arrays, points: Array, cells: Array) -> Iterator[Trace]:
    stages, ordered = stages_of(results)[0][cells], np.isfinite(found["pseudotime"][cells])
    for on_path, opacity in ((~ordered, 0.2), (ordered, 0.8)):
        for part in (on_path & np.isnan(stages), on_path & ~np.isnan(stages)):
            if part.any():
                yield dots(points[part, 0], points[part, 1], stages[part], marker_size(len(points)), opacity)


def segments(nodes: Array, edges: Array, **line: Any) -> Trace:
    ends = np.concatenate([nodes[edges], np.full((len(edges), 1, 2), np.nan)], axis=1).reshape(-1, 2)
    x, y = compact(ends[:, 0]), compact(ends[:, 1])
    return {"type": "scatter", "mode": "lines", "x": x, "y": y, "line": line, "hoverinfo": "skip"}


def tag(panel: Panel, text: str, point: Array, **settings: Any) -> None:
    place = {"xref": panel.x, "yref": panel.y, "x": float(point[0]), "y": float(point[1])}
    style = {"showarrow": False, "bgcolor": "white", "bordercolor": INK, "borderpad": 1, "font": {"size": 10}}
    panel.grid.layout["annotations"].append(place | style | {"text": text} | settings)


def mark_start(panel: Panel, point: Array) -> None:
    tag(panel, "start", point, showarrow=True, ax=-22, ay=-18, arrowwidth=1)


def _write_score(panel: Panel, results: Results, name: str, metric: str) -> None:
    if (score := results.score(name, metric)) and score.value is not None:
        panel.note_above(f"POS {score.value:.2f}")
