"""Every feature through the browser, the API and the command line, at three sizes: python -m benchmarks.interfaces"""

import argparse
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Page, expect, sync_playwright

from benchmarks.installation import Installation
from benchmarks.large_inputs import realistic_counts, write_inputs
from benchmarks.services import find_program
from benchmarks.tables import print_table
from benchmarks.watching import PeakMemory, machine, seconds_for, time_command
from scimc.analysis.figure import all_figures

DOWNLOADS = (
    *(f"imputed/magic.{ending}" for ending in ("csv.gz", "h5ad", "mtx.zip")),
    *("all.h5ad", "preprocessed.csv.gz", "scores.csv", "report.html", "report.zip"),
)
PATIENCE_SECONDS = 4 * 3600
Figures = Iterator[tuple[str, str]]


def _shown(seconds: float, megabytes: float | None = None) -> str:
    return f"{seconds:.{2 if seconds < 1 else 1}f} s" + (f", {megabytes:,.0f} MB" if megabytes else "")


def through_the_api(site: Installation, files: dict[str, Path], methods: str, jobs: list[str]) -> Figures:
    with PeakMemory(site.server.pid) as memory:
        start = time.perf_counter()
        jobs.append(job_id := site.submit(files, methods=methods))
        yield "API: upload", _shown(time.perf_counter() - start)
        steps = site.wait(job_id, PATIENCE_SECONDS)["steps"]
        yield "API: the whole job, and its largest process", _shown(time.perf_counter() - start, memory.descendant)
        api = f"/api/jobs/{job_id}"
        runs = site.client.get(f"{api}/provenance").json()["methods"]
        for step in (step for step in steps if step["kind"] == "impute"):
            run = runs.get(step["method"])
            yield f"Step: impute, {step['method']}", _shown(step["seconds"], run["peak_mb"]) if run else step["status"]
        for kind in ("read", "score", "embed", "hide", "trial", "verdict"):
            slowest = max(step["seconds"] or 0 for step in steps if step["kind"] == kind)
            yield f"Step: {kind}" + ", the slowest" * (kind in ("score", "embed", "trial")), _shown(slowest)

        def get(path: str) -> float:
            return seconds_for(lambda: site.client.get(path).raise_for_status())

        for name, path in {"status": api, "scores": f"{api}/scores", "gene search": f"{api}/genes?q=gene12"}.items():
            yield f"API: {name}", _shown(get(path))
        drawn = [f"{api}/figures/{figure.id}" for figure in all_figures()]
        yield "API: the slowest figure", _shown(max(get(path) for path in drawn if site.answers(path)))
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

    def show(figure_id: str, text: str) -> None:
        figure = page.locator(f"[data-figure={figure_id}]")
        figure.scroll_into_view_if_needed()
        expect(figure.locator(".plot")).to_contain_text(text)
        expect(figure.locator(".point").first).to_be_attached()

    def search_gene() -> None:
        page.fill("#gene", gene := site.client.get(f"/api/jobs/{job_id}/genes?q=gene12").json()[0])
        show("gene", f"{gene},")

    def start_download() -> None:
        with page.expect_download() as download:
            page.get_by_role("link", name="MAGIC as h5ad").click()
        download.value.cancel()

    yield "Browser: the form", _shown(seconds_for(lambda: page.goto(site.url)))
    yield "Browser: upload, until what was understood shows", _shown(seconds_for(upload))
    yield "Browser: results page usable", _shown(seconds_for(open_results))
    yield "Browser: UMAP drawn", _shown(seconds_for(partial(show, "umap", "MAGIC")))
    page.get_by_role("tab", name="Genes").click()
    show("gene", "MAGIC")
    yield "Browser: gene search, until drawn", _shown(seconds_for(search_gene))
    page.get_by_role("tab", name="Downloads").click()
    yield "Browser: a download starts", _shown(seconds_for(start_download))
    page.goto("about:blank")


def through_commands(folder: Path, files: dict[str, Path], methods: str | None) -> Figures:
    matrix = files["matrix"]
    yield "Command: inspect", _shown(*time_command("inspect", matrix, folder=folder))
    yield (
        "Command: impute, magic",
        _shown(*time_command("impute", matrix, "--method", "magic", "-o", "o.h5ad", folder=folder)),
    )
    if methods:
        whole = ("run", matrix, "--labels", files["labels"], "--methods", methods, "--out", "results")
        yield "Command: run", _shown(*time_command(*whole, folder=folder))


def measure(cells: int, methods: str, page: Page, *, with_run: bool) -> Figures:
    with TemporaryDirectory() as name:
        folder, jobs = Path(name), list[str]()
        files = write_inputs(realistic_counts(cells, seed=cells), folder)
        with Installation(folder) as site:
            site.serve()
            site.wait(site.submit(files, path="/api/previews"))  # until the worker has loaded its libraries
            yield from through_the_api(site, files, methods, jobs)
            yield from through_the_browser(site, page, files, jobs[0])
            site.client.delete(f"/api/jobs/{jobs[0]}")
        yield from through_commands(folder, files, methods if with_run else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, nargs="+", default=[250, 2500, 25_000])
    parser.add_argument("--methods", default="default", help="Must include magic; `all` times every method.")
    parser.add_argument("--run-up-to", type=int, default=10**6, metavar="CELLS", help="Skip `scimc run` above this.")
    arguments = parser.parse_args()
    print(machine(), end="\n\n")
    expect.set_options(timeout=1000 * PATIENCE_SECONDS)
    columns: dict[int, dict[str, str]] = {cells: {} for cells in arguments.cells}
    try:
        with sync_playwright() as playwright:
            quiet = ["--disable-background-networking"]
            page = playwright.chromium.launch(executable_path=find_program("chromium"), args=quiet).new_page()
            for cells, column in columns.items():
                column.update(measure(cells, arguments.methods, page, with_run=cells <= arguments.run_up_to))
    finally:
        features = dict.fromkeys(feature for column in columns.values() for feature in column)
        rows = ([feature, *(column.get(feature, "not run") for column in columns.values())] for feature in features)
        print_table(["Feature", *(f"{cells:,} cells" for cells in columns)], rows)


if __name__ == "__main__":
    main()
