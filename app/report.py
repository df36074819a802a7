"""The report that opens offline, and the tables that go with it."""

import base64
import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager

import orjson
from markupsafe import Markup

from app.assets import PLOTLY, asset_files
from app.rendering import TEMPLATES
from app.results import JobResults, ScoreRow
from scimc.analysis.figure import Selection
from scimc.archives import zipped
from scimc.errors import NotApplicable
from scimc.matrices.spreadsheet import table_csv

REPORT_SCRIPTS = ("plots.js", "tables.js", "report.js")

log = logging.getLogger(__name__)


def render_report(results: JobResults) -> str:
    plots = {}
    for figure in results.figures:
        with _left_out_if_it_fails():
            plots[figure.id] = figure.draw(results.drawable, Selection(list(results.ready)))
    plots_json = orjson.dumps(plots, option=orjson.OPT_SERIALIZE_NUMPY).decode().replace("<", "\\u003c")
    plotly, script = _asset_text(PLOTLY), "\n".join(map(_asset_text, REPORT_SCRIPTS))
    return TEMPLATES.get_template("report.html").render(
        results=results,
        provenance=results.provenance(),
        figures=[figure for figure in results.figures if figure.id in plots],
        plots=Markup(plots_json),
        plotly=Markup(plotly),
        script=Markup(script),
        script_hashes=" ".join(map(_policy_hash, (plotly, script))),
        style=Markup(_asset_text("base.css") + _asset_text("results.css")),
    )


def scores_csv(results: JobResults) -> str:
    return table_csv(ScoreRow.model_fields, (row.model_dump().values() for row in results.score_rows()))


def table_files(results: JobResults) -> Iterator[tuple[str, str]]:
    """The name and text of each file but the report and the matrices."""
    yield "scores.csv", scores_csv(results)
    yield "provenance.json", json.dumps(results.provenance(), indent=2)
    if results.outputs.verdict:
        yield "verdict.json", results.outputs.verdict.model_dump_json(indent=2)
    for table in results.tables:
        for name in results.ready:
            with _left_out_if_it_fails():
                yield f"tables/{table.id}-{results.file_stem(name)}.csv", results.table_text(table, name)


def report_zip(results: JobResults) -> Iterator[bytes]:
    def members() -> Iterator[tuple[str, list[bytes]]]:
        yield from ((name, [text.encode()]) for name, text in table_files(results))
        yield "report.html", [render_report(results).encode()]

    return zipped(members(), compression_level=1)


@contextmanager
def _left_out_if_it_fails() -> Iterator[None]:
    """One figure or table must not cost a user the whole report."""
    try:
        yield
    except NotApplicable:
        pass
    except Exception:
        log.exception("a figure or table could not be made")


def _asset_text(name: str) -> str:
    return asset_files()[name].read_text(encoding="utf-8")


def _policy_hash(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
