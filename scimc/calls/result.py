"""What `compare` returns, whether it ran here or on a server."""

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from scimc.analysis.verdict.models import Verdict
from scimc.calls.folder import write_results
from scimc.calls.layers import Layer, add_layer, check_can_add, is_partial
from scimc.calls.request import as_typed, check_choice
from scimc.comparison.contrasts import ContrastChoice
from scimc.comparison.downloads import DownloadKind, download_kinds
from scimc.comparison.options import ResultChoice
from scimc.comparison.plan import is_baseline, label_of
from scimc.comparison.rendering import TEMPLATES
from scimc.comparison.results import Problem, ScoreRow
from scimc.data.study import RAW
from scimc.errors import NotApplicable, Refusal

if TYPE_CHECKING:
    from anndata import AnnData
    from plotly.graph_objects import Figure

SHOWN_AT_ONCE = ("clustering-scores", "recovery-scores", "pca")  # the figures that take no further work


class Comparison(ABC):
    """The result of comparing imputation methods. A notebook shows its verdict and its first figures.

    Attributes
    ----------
    verdict
        The fields of ``verdict.json``: ``headline``, ``ranking``, ``advice``, ``warnings`` and the rest. None if no
        method was tested; ``headline`` here then says why.
    scores
        As ``scores.csv``: method, analysis, metric and value.
    provenance
        Versions, parameters, citations, and what each method did.
    problems
        The steps that failed, each with its reason.
    """

    def _take(
        self, verdict: Verdict | None, rows: list[ScoreRow], provenance: dict[str, Any], problems: list[Problem]
    ) -> None:
        self.verdict, self.provenance, self.problems = verdict, provenance, problems
        self.scores = pd.DataFrame([row.model_dump() for row in rows], columns=list(ScoreRow.model_fields))

    @property
    def headline(self) -> str:
        """The answer in one sentence, or why there is none."""
        return self.provenance["answer"]["headline"]

    @property
    def methods(self) -> list[str]:
        """The methods that have a whole result, less the raw counts. `make_results` makes those that are left out."""
        return [method for method in self._whole_results if not is_baseline(method)]

    @property
    def _whole_results(self) -> list[str]:
        return [method for method, run in self.provenance["methods"].items() if run.get("is_whole", True)]

    @property
    @abstractmethod
    def figures(self) -> dict[str, str]:
        """The title of each figure that these data allow, by its id."""

    def figure(self, id: str, methods: Sequence[str] | None = None, **view: Any) -> "Figure":
        """Draw one of `figures`.

        Parameters
        ----------
        id
            Such as ``"umap"``, ``"gene"`` or ``"clustering-scores"``.
        methods
            The matrices to show; by default the raw counts and the best-ranked.
        **view
            ``gene``, a name or symbol; ``colour`` and ``split``, columns of ``obs``; ``columns``, of panels.

        Returns
        -------
        A Plotly figure.
        """
        from plotly.graph_objects import Figure

        check_choice(id, self.figures, "figure")
        for name in view:
            check_choice(name, ("gene", "colour", "split", "columns"), "option")
        return Figure(self._plot(id, _as_list(methods), view))

    def table(self, id: str, method: str = RAW) -> pd.DataFrame:
        """Give one of the analyses' tables.

        Parameters
        ----------
        id
            Its name in ``tables/``, such as ``"cells"`` or ``"pseudobulk"``, the test between the conditions.
        method
            The matrix that it is of.
        """
        return pd.read_csv(io.StringIO(self._table(id, method)))

    def recompare(self, compare: Sequence[str] | None = None, compare_conditions: Sequence[str] | None = None) -> None:
        """Test another pair of groups or of conditions, without imputing again. Scores, tables and figures follow.

        Parameters
        ----------
        compare, compare_conditions
            Two names, A and B. Fold changes are of B over A.
        """
        pairs = {"compare": compare, "compare_conditions": compare_conditions}
        self._recompare(ContrastChoice(**{name: as_typed(name, pair) for name, pair in pairs.items() if pair}))

    def make_results(self, methods: Sequence[str] | None = None) -> None:
        """Make the whole results that a large comparison, or one that stopped after its verdict, has left out.

        Parameters
        ----------
        methods
            Their ids, ``"advised"`` or ``"all"``. Without any, a comparison that stopped after its verdict goes on to
            all that it would otherwise have done.
        """
        self._make(ResultChoice(results=[str(name) for name in _as_list(methods)]))

    def add_layers(self, adata: "AnnData", methods: Sequence[str] | None = None, *, replace: bool = False) -> None:
        """Add each result to an AnnData, as a layer named after its method.

        Each gene's marks go to ``var``. The provenance, with what the result may be used for, goes to
        ``uns["scimc"]``. The result of chosen ``genes`` goes to ``obsm``, unless the object has only those.

        Parameters
        ----------
        adata
            The object that was compared. It may since have been sorted, or cut to fewer cells or genes.
        methods
            By default all that have a whole result. One that is named is made if need be.
        replace
            Whether a layer of your own may be replaced.
        """
        if methods is None and not self.methods and len(self.provenance["methods"]) > 1:
            raise Refusal("No method has been run on all cells. Name those whose results you want.")
        methods = self.methods if methods is None else _as_list(methods)
        for method in methods:
            check_choice(method, self.provenance["methods"], "result")
            check_can_add(adata, method, replace=replace, is_partial=is_partial(self.provenance))
        if unmade := [method for method in methods if method not in self._whole_results]:
            self.make_results(unmade)
        if failed := [method for method in methods if method not in self._whole_results]:
            reasons = " ".join(f"{step}: {error}" for step, error in self.problems)
            raise Refusal(f"There is no result of {', '.join(failed)}. {reasons}".strip())
        for method in methods:
            add_layer(adata, method, self._layer(method))

    def write(self, folder: str | Path, *, downloads: Sequence[str] = ("h5ad",), overwrite: bool = False) -> None:
        """Write what ``scimc run`` writes: the report, the verdict, the tables and the results.

        Parameters
        ----------
        folder
            It is made if need be.
        downloads
            The kinds of matrix file: any of ``h5ad``, ``csv``, ``mtx``, ``combined`` and ``preprocessed``, or ``all``.
        overwrite
            Whether to replace the results of another comparison in that folder. Other files there are left alone.
        """
        if not isinstance(folder, str | os.PathLike):
            raise Refusal(f"folder: give the path of a folder for the results, not {folder!r}.")
        files = self._files(download_kinds(_as_list(downloads)))
        write_results(Path(folder).expanduser(), files, self.provenance, overwrite=overwrite)

    def __repr__(self) -> str:
        lines = (
            [f"{item.label}: {item.sentence}" for item in self.verdict.advice] + self.verdict.warnings
            if self.verdict
            else []
        )
        return "\n".join([self.headline, *lines, *(f"{step}: {error}" for step, error in self.problems)])

    def _repr_html_(self) -> str:
        # A method that was ranked and then failed has no run in the provenance.
        labels = {method: label_of(method) for method in (self.verdict.ranking if self.verdict else ())}
        labels |= {method: run["label"] for method, run in self.provenance["methods"].items()}
        return TEMPLATES.get_template("notebook.html").render(result=self, labels=labels)

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display({"text/plain": repr(self), "text/html": self._repr_html_()}, raw=True)
        for id in filter(self.figures.__contains__, SHOWN_AT_ONCE):
            with suppress(NotApplicable):
                display(self.figure(id))

    @abstractmethod
    def _plot(self, id: str, methods: list[str], view: dict[str, Any]) -> dict[str, Any]:
        """As Plotly's JSON. Raises NotApplicable where there is nothing to draw."""

    @abstractmethod
    def _table(self, id: str, method: str) -> str:
        """As CSV."""

    @abstractmethod
    def _recompare(self, choice: ContrastChoice) -> None: ...

    @abstractmethod
    def _make(self, choice: ResultChoice) -> None: ...

    @abstractmethod
    def _layer(self, method: str) -> Layer: ...

    @abstractmethod
    def _files(self, kinds: list[DownloadKind]) -> Iterator[tuple[str, Iterable[bytes]]]:
        """Each one's path and content."""


def _as_list(names: Sequence[str] | None) -> list[str]:
    if names is None:
        return []
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
