"""A comparison of methods, from Python."""

import copy
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from scimc.analysis.figure import Selection, as_json
from scimc.arrays import within
from scimc.calls.layers import Layer
from scimc.calls.request import check_choice, request_for
from scimc.calls.result import Comparison
from scimc.calls.session import Bar, Scratch, check_device, comparison_of, read_into, remarks_on, tell
from scimc.comparison.contrasts import ContrastChoice
from scimc.comparison.costs import expected_cost, expected_disk_bytes, schedule_notice
from scimc.comparison.downloads import DownloadKind, matrix_downloads
from scimc.comparison.imputation import Workspace
from scimc.comparison.local import LocalComparison
from scimc.comparison.options import ResultChoice
from scimc.comparison.plan import as_expected, plan, rivals, title_of
from scimc.comparison.report import report_files
from scimc.comparison.spec import Kind, StepKey
from scimc.data.dataset import Dataset
from scimc.data.study import RAW
from scimc.errors import Refusal
from scimc.export.annotations import on_all_genes
from scimc.export.objects import restored_array
from scimc.worker.warm_up import compiling_ahead

# Their layouts take longer than all else, so they are made when first asked for.
LAID_OUT = ("umap", "tsne", "clusters", "gene")


def compare(
    data: Any,
    methods: str | Sequence[str] = "default",
    *,
    labels: Any = None,
    times: Any = None,
    layer: str | None = None,
    sample: str | None = None,
    condition: str | None = None,
    batch: str | None = None,
    seed: int = 0,
    device: str = "cpu",
    progress: bool = True,
    **options: Any,
) -> Comparison:
    """Test imputation methods on your counts, and learn whether to impute, and with what.

    `data` is not changed. The work is done in this process, one method after another.

    Parameters
    ----------
    data
        An AnnData (sparse, dense, backed or a view), a DataFrame, an array of cells by genes, a path, or a list or
        dictionary of these for several samples.
    methods
        Ids from `list_methods`, the presets ``"default"``, ``"scimc"`` and ``"all"``, or ``"auto"``, which screens
        every method on a sample and compares the best few. The raw counts always compete.
    labels, times
        Each cell's group, and its time: a column's name, a Series or a file.
    layer
        The layer that holds the counts, ``"X"`` or ``"raw"``. By default they are looked for.
    sample, condition, batch
        The columns that describe the experiment. Like `labels` and `times`, they are by default recognised by their
        titles, and ``"none"`` switches one off.
    seed
        The same seed gives the same result.
    device
        ``"cpu"`` or ``"cuda"``.
    progress
        Whether to show a progress bar, and notes on what was read.
    **options
        Any further option of ``scimc run``. ``truth`` and ``bulk`` take an object, a file or a layer's name;
        ``imputed`` takes layers' names, or a dictionary of matrices; ``compare`` takes a pair of groups; and ``set``
        takes parameters, as ``{"magic": {"t": 2}}``, or ``{"magic": {"t": [1, 3]}}`` to enter it twice.
        ``verdict_only=True`` stops after the verdict; ``results`` names the methods to run on all cells; and ``genes``
        is a list of the only genes whose results are kept. ``schedule="original"`` trains every method as long as its
        authors do.

    Returns
    -------
    The verdict, the scores, the figures and the imputed matrices. A method that failed is named in its ``problems``.

    Raises
    ------
    Refusal
        If the data or an option cannot be used, or no method gives a result. The message names the cause.

    Examples
    --------
    >>> result = scimc.compare(adata, labels="cell_type")
    >>> result.verdict.headline
    >>> result.add_layers(adata, result.verdict.recommended)
    """
    named = {"methods": methods, "labels": labels, "times": times, "layer": layer, "seed": seed}
    request = request_for(data, options | named | {"sample": sample, "condition": condition, "batch": batch})
    check_device(device)
    scratch = Scratch()
    work = comparison_of(request, _detached(read_into(scratch, request)))
    tell([*remarks_on(work.dataset.summary), *schedule_notice(work.spec, work.dataset.summary)], shown=progress)
    runner = _Runner(work, scratch, device, progress)
    runner.check_room()
    tell([*filter(None, [work.findings.on_the_sample])], shown=progress)
    with compiling_ahead():
        if work.spec.auto:
            runner.run(work.pending([Kind.GROUP, Kind.HIDE, Kind.SCREEN, Kind.SHORTLIST]))
            tell(schedule_notice(work.spec, work.dataset.summary), shown=progress)
        work.refuse_what_cannot_run()
        runner.run(work.pending([Kind.GROUP, Kind.HIDE, Kind.TRIAL, Kind.VERDICT]))
        if work.verdict and work.pending():
            tell([f"The verdict: {work.verdict.headline}"], shown=progress)
        runner.finish()
    took_part = any(StepKey(work.spec.main_fit(work.summary), name) in work.done for name in rivals(work.spec))
    if (rivals(work.spec) or work.spec.auto) and not took_part and (work.spec.verdict_only or not work.spec.imputed):
        raise Refusal(f"No method gave a result. {next(iter(work.errors.values()))}")
    tell([f"{step}: {error}" for step, error in work.findings.problems], shown=progress)
    if work.verdict and work.verdict.passed_over:
        tell([f"The verdict is now: {work.verdict.headline}"], shown=progress)
    return _ComparedHere(runner)


def _detached(dataset: Dataset) -> Dataset:
    """It borrows the caller's arrays, which scanpy goes on to change in place. Their AnnData itself is not copied."""
    return copy.deepcopy(dataset, {id(dataset.original.anndata): dataset.original.anndata})


@dataclass(frozen=True)
class _Runner:
    work: LocalComparison
    scratch: Scratch
    device: str
    shows_progress: bool

    def check_room(self) -> None:
        summary = self.work.dataset.summary
        spec = as_expected(self.work.spec, summary)
        steps = plan(spec, summary).keys() - self.work.done.keys()
        self.scratch.check_room(expected_disk_bytes(key, spec, summary) for key in steps)

    def finish(self) -> None:
        """If an advised method fails, the next one's whole result becomes a further step."""
        planned = None
        while planned != self.work.spec:
            planned = self.work.spec
            self.run(self.work.pending(set(Kind) - {Kind.EMBED}))

    def run(self, steps: list[StepKey]) -> None:
        seconds = [expected_cost(key, self.work.spec, self.work.summary).seconds + 0.01 for key in steps]
        marks = np.cumsum([0, *seconds]) / (sum(seconds) or 1)
        with Bar("", shown=self.shows_progress and bool(steps)) as bar:
            for key, start, stop in zip(steps, marks, marks[1:], strict=False):
                bar.set_description_str(f"{title_of(key)[:40]:<40}")
                self.work.attempt(key, Workspace(self.scratch.keep, self.device, within(bar.move_to, start, stop)))
            bar.set_description_str(f"{'Done':<40}", refresh=False)
            bar.move_to(1)


class _ComparedHere(Comparison):
    def __init__(self, runner: _Runner) -> None:
        self._runner, self._work = runner, runner.work
        self._refresh()

    def _refresh(self) -> None:
        findings = self._work.findings
        self._take(self._work.verdict, findings.score_rows(), findings.provenance(), findings.problems)

    @property
    def figures(self) -> dict[str, str]:
        return {figure.id: figure.title for figure in self._work.findings.figures}

    def _plot(self, id: str, methods: list[str], view: dict[str, Any]) -> dict[str, Any]:
        findings = self._work.findings
        for name in methods:
            check_choice(name, findings.ready, "matrix")
        names = methods or findings.first_panels
        if id in LAID_OUT:
            wanted = [RAW] if id == "gene" else names
            self._runner.run([key for key in self._work.pending([Kind.EMBED]) if key.subject in wanted])
        figure = next(figure for figure in findings.figures if figure.id == id)
        return json.loads(as_json(figure.draw(self._work.findings.drawable, Selection(names, **view))))

    def _table(self, id: str, method: str) -> str:
        findings = self._work.findings
        tables = {table.id: table for table in findings.tables}
        check_choice(id, tables, "table")
        check_choice(method, findings.ready, "matrix")
        return findings.table_text(tables[id], method)

    def _recompare(self, choice: ContrastChoice) -> None:
        self._work.compare_again(choice.pairs(), Workspace())
        self._refresh()

    def _make(self, choice: ResultChoice) -> None:
        work, earlier = self._work, self._work.spec
        work.spec = choice.added_to(earlier)
        work.spec = work.current_spec
        try:
            self._runner.check_room()
        except Refusal:
            work.spec = earlier
            raise
        for name in choice.methods_of(work.spec):
            work.errors.pop(StepKey(Kind.IMPUTE, name), None)
        work.forget_what_was_gathered()
        self._runner.finish()
        self._refresh()

    def _layer(self, method: str) -> Layer:
        original, findings = self._work.written.original, self._work.findings
        columns = {title: on_all_genes(original, values) for title, values in findings.gene_columns(method).items()}
        values = restored_array(self._work.written, self._work.result(method))
        var = pd.DataFrame(columns, pd.Index(original.genes.as_given, dtype=object))
        return Layer(values, original.cells.as_given, var, findings.provenance(method))

    def _files(self, kinds: list[DownloadKind]) -> Iterator[tuple[str, Iterable[bytes]]]:
        self._runner.run(self._work.pending([Kind.EMBED]))
        findings = self._work.findings
        yield from report_files(findings)
        yield from ((file.path, file.chunks()) for file in matrix_downloads(findings) if file.kind in kinds)
