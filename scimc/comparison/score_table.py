"""Tables of matrices by scores, each score judged against that of the raw counts."""

from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

from scimc.analysis.metric import Metric, all_metrics
from scimc.analysis.record import Analysis
from scimc.analysis.score import Score, Standing, standing
from scimc.comparison.results import Findings
from scimc.data.study import RAW
from scimc.quantities import duration_in_words, size_in_words


def number_text(value: float) -> str:
    """With up to three decimals, as many as fit six characters."""
    if abs(value) >= 1000 or (abs(value) > 1 and value == int(value)):
        return f"{value:,.0f}"
    return next(text for decimals in (3, 2, 1, 0) if len(text := f"{value:.{decimals}f}") <= 6)


class Column(NamedTuple):
    id: str
    label: str
    explanation: str
    better: str | None
    baseline: str | None = None
    text: Callable[[float], str] = number_text
    metric: Metric | None = None  # none for a cost, which is not held against the raw counts


class Cell(NamedTuple):
    text: str
    value: float | None = None
    spread: str | None = None
    standing: Standing = "same"
    reason: str | None = None


class Row(NamedTuple):
    name: str
    label: str
    footnotes: str
    cells: list[Cell]
    is_baseline: bool = False


class ScoreTable(NamedTuple):
    columns: list[Column]
    rows: list[Row]
    baselines: list[Row]  # what the trivial answers score

    @property
    def reasons(self) -> list[str]:
        """Why scores are not available: each reason once, with the scores and the matrices that it holds for."""
        gaps: dict[str, dict[str, list[str]]] = {}
        for row in self.rows:
            for column, cell in zip(self.columns, row.cells, strict=True):
                if cell.reason:
                    gaps.setdefault(cell.reason, {}).setdefault(row.label, []).append(column.label)
        return [
            f"{', '.join(dict.fromkeys(chain(*scores.values())))} "
            f"({'every matrix' if len(scores) == len(self.rows) > 1 else ', '.join(scores)}): {reason}"
            for reason, scores in gaps.items()
        ]


COST_COLUMNS = [
    Column("cpu_seconds", "Time", "The processor time that imputing took.", "lower", text=duration_in_words),
    Column(
        "peak_mb", "Memory", "The most memory that its process held.", "lower", text=lambda mb: size_in_words(mb * 1e6)
    ),
]


def headline_table(results: Findings) -> ScoreTable:
    columns = _measured(results, [metric for metric in all_metrics() if metric.headline])
    return _table(
        results,
        columns
        + [
            cost
            for cost in COST_COLUMNS
            if all(getattr(run, cost.id) is not None for run in results.outputs.analysed_runs.values())
        ],
    )


def analysis_table(results: Findings, analysis: Analysis) -> ScoreTable:
    return _table(results, _measured(results, [metric for metric in all_metrics() if metric.analysis is analysis]))


def _measured(results: Findings, metrics: list[Metric]) -> list[Column]:
    present = {score.metric for name in results.titles for score in results.outputs.scores.get(name, [])}
    return [
        Column(metric.id, metric.label, metric.explanation, metric.better, metric.baseline, metric=metric)
        for metric in metrics
        if metric.id in present
    ]


def _table(results: Findings, columns: list[Column]) -> ScoreTable:
    raw, rows = results.scores_of(RAW), []
    for name, label in results.titles.items():
        if name in results.outputs.scores:
            own = results.scores_of(name)
            cells = [_cell(column, own.get(column.id), raw.get(column.id)) for column in columns]
            rows.append(Row(name, label, results.footnotes(name), cells, results.is_baseline(name)))
    trivial = {
        column.id: Cell(column.text(value), value)
        for column in columns
        if column.id in raw and (value := raw[column.id].baseline) is not None
    }
    baselines = [
        Row("", answer, "", [trivial.get(c.id, Cell("")) if c.baseline == answer else Cell("") for c in columns])
        for answer in dict.fromkeys(column.baseline for column in columns if column.id in trivial)
        if answer
    ]
    return ScoreTable(columns, rows, baselines)


def _cell(column: Column, score: Score | None, raw: Score | None) -> Cell:
    if score is None:
        return Cell("")
    if score.value is None:
        return Cell("not available", reason=score.reason)
    spread = column.text(score.spread) if score.spread and round(score.spread, 3) else None
    against_raw = standing(column.metric, score, raw) if column.metric else "same"
    return Cell(column.text(score.value), score.value, spread, against_raw)
