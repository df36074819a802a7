"""The default job and all that follows it, through the API, the browser, the command line and Python."""

import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from playwright.sync_api import Page, expect, sync_playwright

from benchmarks.installation import Installation
from benchmarks.large_inputs import realistic_counts, write_inputs
from benchmarks.services import find_program
from benchmarks.tables import print_table
from benchmarks.watching import PeakMemory, seconds_for, time_command
from scimc.analysis.figure import all_figures
from scimc.comparison.plan import PER_MATRIX
from scimc.quantities import duration_in_words, size_in_words

ENDINGS = ("csv.gz", "h5ad", "mtx.zip")
DOWNLOADS = (
    *(f"imputed/magic.{ending}" for ending in ENDINGS),
    *("all.h5ad", "preprocessed.csv.gz", "scores.csv", "tables/differential.csv", "report.html", "report.zip"),
)
PATIENCE_SECONDS = 4 * 3600
Figures = Iterator[tuple[str, str]]


def _shown(seconds: float, megabytes: float | None = None) -> str:
    return f"{seconds:.{2 if seconds < 1 else 1}f} s" + (f", {megabytes:,.0f} MB" if megabytes else "")


def job_through_the_api(site: Installation, files: dict[str, Path], jobs: list[str]) -> Figures:
    preview = site.submit(files, path="/api/previews")
    site.wait(preview)  # and so until the worker has loaded its libraries
    outlook = site.client.get(f"/api/jobs/{preview}/estimates").json()["outlook"]
    with PeakMemory(site.server.pid) as memory:
        start = time.perf_counter()
        jobs.append(job_id := site.submit(files))
        yield "API: upload", _shown(time.perf_counter() - start)
        steps = site.wait(job_id, PATIENCE_SECONDS)["steps"]
        yield "API: the whole job, and its largest process", _shown(time.perf_counter() - start, memory.descendant)
    assert {step["status"] for step in steps} == {"succeeded"}, steps
    yield (
        "What it was said to take",
        f"{duration_in_words(outlook['seconds'])}, {size_in_words(outlook['disk_bytes'])} of disk",
    )
    for kind in ("read", "hide", "trial", "verdict", "impute", "score", "embed"):
        seconds = [step["seconds"] for step in steps if step["kind"] == kind]
        yield f"Step: {kind}" + ", the slowest" * (kind in PER_MATRIX), _shown(max(seconds, default=0))


def requests_through_the_api(site: Installation, job_id: str) -> Figures:
    def asked(what: str, **fields: str) -> str:
        start = time.perf_counter()
        site.client.post(f"/api/jobs/{job_id}/{what}", data=fields).raise_for_status()
        steps = site.wait(job_id, PATIENCE_SECONDS)["steps"]
        assert {step["status"] for step in steps} == {"succeeded"}, steps
        return _shown(time.perf_counter() - start)

    is_made = "magic" in site.job(job_id)["results"]
    yield "API: MAGIC's whole result, on request", "made already" if is_made else asked("results", results="magic")
    yield "API: another pair of groups compared", asked("compare", compare="Group3,Group2")


def results_through_the_api(site: Installation, job_id: str) -> Figures:
    def slowest(*paths: str) -> str:
        return _shown(max(seconds_for(partial(site.client.get, path)) for path in paths if site.answers(path)))

    api = f"/api/jobs/{job_id}"
    with PeakMemory(site.server.pid) as memory:
        yield "API: status, scores or verdict", slowest(api, f"{api}/scores", f"{api}/verdict")
        yield "API: estimates", slowest(f"{api}/estimates")
        yield "API: gene search", slowest(f"{api}/genes?q=gene12")
        yield "API: the slowest figure", slowest(*(f"{api}/figures/{figure.id}" for figure in all_figures()))
        yield "API: the slowest page", slowest("/", "/jobs", f"/jobs/{job_id}", "/methods", "/guide", "/docs")
        for name in DOWNLOADS:
            yield f"API: {name}, first bytes; all", "; ".join(map(_shown, _download_seconds(site, f"{api}/{name}")))
    yield "Web process", f"{memory.own:.0f} MB"


def _download_seconds(site: Installation, path: str) -> tuple[float, float]:
    start = time.perf_counter()
    with site.client.stream("GET", path) as response:
        arrivals = [time.perf_counter() - start for _ in response.raise_for_status().iter_raw()]
    return arrivals[0], arrivals[-1]


def through_the_browser(site: Installation, page: Page, files: dict[str, Path], job_id: str) -> Figures:
    """The form submits the same job as the API does, so its steps are not timed twice."""

    def upload() -> None:
        page.set_input_files("[name=matrix]", files["matrix"])
        expect(page.locator("#understood dd").first).to_be_visible()

    def open_results() -> None:
        page.goto(f"{site.url}/jobs/{job_id}")
        expect(page.get_by_role("tab", name="Genes")).to_be_visible()

    def show(figure_id: str, text: str = "MAGIC", tab: str | None = None) -> None:
        if tab:
            page.get_by_role("tab", name=tab).click()
        figure = page.locator(f"[data-figure={figure_id}]")
        figure.scroll_into_view_if_needed()
        figure.locator(".plot", has_text=text).wait_for()
        page.evaluate("new Promise((painted) => requestAnimationFrame(() => requestAnimationFrame(painted)))")

    def search_gene() -> None:
        page.fill("#gene", gene := site.client.get(f"/api/jobs/{job_id}/genes?q=gene12").json()[0])
        show("gene", f"{gene},")

    def start_download() -> None:
        with page.expect_download() as download:
            page.get_by_role("link", name="MAGIC as h5ad").click()
        download.value.cancel()

    def open_report() -> None:
        page.goto(report.as_uri())
        show("umap")

    (report := site.folder / "report.html").write_bytes(site.client.get(f"/api/jobs/{job_id}/report.html").content)
    yield "Browser: the form", _shown(seconds_for(lambda: page.goto(site.url)))
    yield "Browser: upload, until what was understood shows", _shown(seconds_for(upload))
    yield "Browser: results page usable", _shown(seconds_for(open_results))
    yield "Browser: UMAP drawn, Plotly's loading included", _shown(seconds_for(partial(show, "umap")))
    yield "Browser: volcanoes drawn", _shown(seconds_for(partial(show, "volcano", tab="Differential expression")))
    show("gene", tab="Genes")
    yield "Browser: gene search, until drawn", _shown(seconds_for(search_gene))
    page.get_by_role("tab", name="Downloads").click()
    yield "Browser: a download starts", _shown(seconds_for(start_download))
    yield "Browser: the report, until its UMAP is drawn", _shown(seconds_for(open_report))
    page.goto("about:blank")


def through_commands(folder: Path, files: dict[str, Path], other_formats: list[Path]) -> Figures:
    def timed(*arguments: object) -> str:
        return _shown(*time_command(*arguments, folder=folder))

    matrix = files["matrix"]
    for path in (matrix, *other_formats):
        yield f"Command: inspect {path.name}", timed("inspect", path)
    for output in ("magic.h5ad", "magic.csv.gz"):
        yield f"Command: impute to {output}", timed("impute", matrix, "--method", "magic", "-o", output)
    yield "Command: run", timed("run", matrix, "--labels", files["labels"], "--out", "results")
    with_design = ("--labels", _with_design(files["labels"]))
    yield "Command: run, with 8 samples in 2 conditions", timed("run", matrix, *with_design, "--out", "designed")
    yield "Command: the same, --verdict-only", timed("run", matrix, *with_design, "--verdict-only", "--out", "verdict")


def through_python(folder: Path, files: dict[str, Path]) -> Figures:
    """From the interpreter's start, with reading the counts."""
    for call, argument in (("impute", "'magic'"), ("compare", f"labels={files['labels'].name!r}")):
        script = f"import scimc; scimc.{call}(scimc.read({files['matrix'].name!r}), {argument})"
        yield f"Python: scimc.{call}", _shown(*time_command("-c", script, folder=folder, program=sys.executable))


def _with_design(labels: Path) -> Path:
    table, path = pd.read_csv(labels), labels.with_name("design.csv")
    samples = table.index % 8
    table.assign(sample=samples.map("S{}".format), condition=(samples // 4).map("C{}".format)).to_csv(path, index=False)
    return path


def _counts_in_other_formats(site: Installation, job_id: str) -> list[Path]:
    paths = [site.folder / f"counts.{ending}" for ending in ENDINGS]
    for path, ending in zip(paths, ENDINGS, strict=True):
        with site.client.stream("GET", f"/api/jobs/{job_id}/imputed/raw.{ending}") as answer, path.open("wb") as file:
            file.writelines(answer.raise_for_status().iter_raw())
    return paths


def measure(cells: int, page: Page) -> Figures:
    with TemporaryDirectory() as name:
        folder, jobs = Path(name), list[str]()
        files = write_inputs(realistic_counts(cells, seed=cells), folder)
        with Installation(folder) as site:
            site.serve()
            yield from job_through_the_api(site, files, jobs)
            yield from requests_through_the_api(site, jobs[0])
            yield from results_through_the_api(site, jobs[0])
            yield from through_the_browser(site, page, files, jobs[0])
            other_formats = _counts_in_other_formats(site, jobs[0])
            site.client.delete(f"/api/jobs/{jobs[0]}")
        yield from through_commands(folder, files, other_formats)
        yield from through_python(folder, files)


def print_interfaces(sizes: Sequence[int]) -> None:
    expect.set_options(timeout=1000 * PATIENCE_SECONDS)
    columns: dict[int, dict[str, str]] = {cells: {} for cells in sizes}
    try:
        with sync_playwright() as playwright:
            quiet = ["--disable-background-networking"]
            page = playwright.chromium.launch(executable_path=find_program("chromium"), args=quiet).new_page()
            for cells, column in columns.items():
                column.update(measure(cells, page))
    finally:
        features = dict.fromkeys(feature for column in columns.values() for feature in column)
        rows = ([feature, *(column.get(feature, "not run") for column in columns.values())] for feature in features)
        print_table(["Feature", *(f"{cells:,} cells" for cells in columns)], rows)
