"""A comparison that a scIMC server carries out."""

import json
import re
import secrets
import time
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any

import httpx

from scimc.analysis.verdict.models import Verdict
from scimc.calls.layers import Layer
from scimc.calls.request import request_for
from scimc.calls.result import Comparison
from scimc.calls.session import Bar, tell
from scimc.calls.uploading import assumed_orientation, files_of
from scimc.comparison.contrasts import ContrastChoice
from scimc.comparison.costs import schedule_notice
from scimc.comparison.downloads import DownloadKind
from scimc.comparison.options import ResultChoice
from scimc.comparison.plan import without_repeats
from scimc.comparison.results import Problem, ScoreRow
from scimc.comparison.spec import Kind, StepKey
from scimc.data.summary import Summary
from scimc.errors import NotApplicable, Refusal

POLL_SECONDS = (0.1, 2)  # at first, and at most
PATIENCE_SECONDS = 300  # with a server that has stopped answering, as one does while it is upgraded
PLAIN_NAME = re.compile(r"(\w+/)?\w[\w.@=+-]*")
TIMEOUT = httpx.Timeout(600, connect=20)


class Unavailable(Refusal):
    """The server did not answer. It may do so later."""


class Client:
    """A scIMC server, from Python.

    Parameters
    ----------
    url
        Its address, as in a browser.
    key
        An API key, if the server asks for one. Any secret of 16 characters also lets you list your jobs later.

    Examples
    --------
    >>> result = scimc.Client("http://127.0.0.1:8000").compare(adata, labels="cell_type")
    >>> result.url
    """

    def __init__(self, url: str, key: str | None = None) -> None:
        if not _parsed(url).is_absolute_url:
            raise Refusal(f"url: give the server's address, such as http://127.0.0.1:8000, not {url!r}.")
        if key and not (isinstance(key, str) and key.isascii() and key.strip().isprintable()):
            raise Refusal("key: an API key is one line of ASCII text.")
        headers = {"Authorization": f"Bearer {key.strip()}"} if key else {}
        self.url = url.strip().rstrip("/")
        self._http = httpx.Client(base_url=f"{self.url}/api", headers=headers, timeout=TIMEOUT)

    def __repr__(self) -> str:
        return f"scimc.Client({self.url!r})"

    def compare(
        self,
        data: Any,
        methods: str | Sequence[str] = "default",
        *,
        email: str | None = None,
        progress: bool = True,
        **options: Any,
    ) -> "ServerComparison":
        """Upload the data, and wait for the result. An interruption leaves the job running: `result` takes it up.

        Parameters
        ----------
        data, methods, progress, **options
            As for `scimc.compare`. An AnnData is sent whole.
        email
            Gets the verdict and the link when the job ends.

        Returns
        -------
        What `scimc.compare` returns, with the job's ``url``. Matrices and figures are fetched when they are asked for.

        Raises
        ------
        Refusal
            If the server refuses the job, or the job fails. The message names the cause.
        """
        request = request_for(data, options | {"methods": methods})
        fields = request.options.model_dump(mode="json", exclude_defaults=True)
        fields |= assumed_orientation(request)
        fields |= {"request_id": secrets.token_hex(16)} | ({"email": email} if email else {})
        with TemporaryDirectory(prefix="scimc-") as scratch, ExitStack() as opened:
            files = [
                (field, (name, opened.enter_context(path.open("rb"))))
                for field, name, path in files_of(request, Path(scratch))
            ]
            job = self._json("POST", "/jobs", data=fields, files=files)
        tell([f"The job is at {job['url']}"], shown=progress)
        if progress and request.options.schedule == "original":
            status = self._wait(f"/jobs/{job['id']}", progress=False, until="summary")
            tell(schedule_notice(request.spec, Summary(**status["summary"])), shown=True)
        return self.result(job["id"], progress=progress)

    def result(self, job: str, *, progress: bool = True) -> "ServerComparison":
        """Wait for a job that was started earlier, here or in a browser.

        Parameters
        ----------
        job
            Its Job ID or its link.
        progress
            Whether to show a progress bar.
        """
        if not (job_id := _parsed(job).path.rstrip("/").rpartition("/")[2]).isalnum():
            raise Refusal(f"job: give a Job ID or a job's link, not {job!r}.")
        status = self._wait(f"/jobs/{job_id}", progress=progress)
        result = ServerComparison(self, status)
        tell([*status["summary"]["notes"], *(f"{step}: {error}" for step, error in result.problems)], shown=progress)
        return result

    def _wait(self, path: str, *, progress: bool, until: str = "ended_at") -> dict[str, Any]:
        pause, answered, awaits_verdict = POLL_SECONDS[0], time.monotonic(), progress
        with Bar("On the server", shown=progress) as bar:
            while True:
                try:
                    status, answered = self._json("GET", path), time.monotonic()
                    bar.move_to(status["progress"])
                    if status["ended_at"] or status[until]:
                        break
                    if awaits_verdict and _has_verdict(status):
                        awaits_verdict = False
                        tell([f"The verdict: {self._json('GET', f'{path}/verdict')['headline']}"], shown=True)
                except Unavailable:
                    if time.monotonic() > answered + PATIENCE_SECONDS:
                        raise
                time.sleep(pause := min(1.2 * pause, POLL_SECONDS[1]))
        if status["error"] or not status["summary"]:
            raise Refusal(status["error"] or "The job was cancelled before its files were read.")
        return status

    def _json(self, method: str, path: str, **options: Any) -> Any:
        with self._answer(method, path, **options) as response:
            return json.loads(response.read() or "null")

    def _chunks(self, path: str, **options: Any) -> Iterator[bytes]:
        with self._answer("GET", path, **options) as response:
            yield from response.iter_bytes()

    @contextmanager
    def _answer(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, **options) as response:
                if not response.is_success:
                    raise (Unavailable if response.is_server_error else Refusal)(_reason(response))
                yield response
        except httpx.TransportError as error:
            raise Unavailable(f"The server at {self.url} did not answer: {error}") from None


def _parsed(address: object) -> httpx.URL:
    """Empty for what is no address."""
    with suppress(httpx.InvalidURL):
        return httpx.URL(address.strip() if isinstance(address, str) else "")
    return httpx.URL()


def _has_verdict(status: dict[str, Any]) -> bool:
    return any((step["kind"], step["status"]) == (Kind.VERDICT, "succeeded") for step in status["steps"])


def _reason(response: httpx.Response) -> str:
    with suppress(ValueError, KeyError, TypeError):
        return json.loads(response.read())["detail"]
    return (
        f"The server answered {response.status_code} {response.reason_phrase}. Is that the address of a scIMC server?"
    )


class ServerComparison(Comparison):
    """A `Comparison` whose matrices and figures lie on a server.

    Attributes
    ----------
    url
        The job's page. Anyone who has this link can see and delete the job.
    """

    def __init__(self, client: Client, status: dict[str, Any]) -> None:
        self.url, self._client, self._path = status["url"], client, f"/jobs/{status['id']}"
        self._refresh(status)

    def _refresh(self, status: dict[str, Any]) -> None:
        provenance = self._get("provenance")
        failed = {StepKey(Kind(step["kind"]), step["method"] or ""): step for step in status["steps"] if step["error"]}
        errors = {key: step["error"] for key, step in failed.items()}
        self._take(
            Verdict(**self._get("verdict")) if "advice" in provenance["answer"] else None,
            [ScoreRow(**row) for row in self._get("scores")],
            provenance,
            [Problem(failed[key]["title"], failed[key]["error"]) for key in without_repeats(errors)],
        )

    def delete(self) -> None:
        """Remove the job and its files from the server, for good."""
        self._client._json("DELETE", self._path)

    @property
    def figures(self) -> dict[str, str]:
        return {figure["id"]: figure["title"] for figure in self._get("figures")}

    def _get(self, name: str, **parameters: Any) -> Any:
        return self._client._json("GET", f"{self._path}/{name}", params=parameters)

    @contextmanager
    def _download(self, name: str) -> Iterator[IO[bytes]]:
        with TemporaryFile() as file:
            file.writelines(self._client._chunks(f"{self._path}/{name}"))
            yield file

    def _plot(self, id: str, methods: list[str], view: dict[str, Any]) -> dict[str, Any]:
        plot = self._get(f"figures/{id}", matrix=methods, **{name: value for name, value in view.items() if value})
        if "message" in plot:
            raise NotApplicable(plot["message"])
        return plot

    def _table(self, id: str, method: str) -> str:
        return b"".join(self._client._chunks(f"{self._path}/tables/{id}.csv", params={"matrix": method})).decode()

    def _recompare(self, choice: ContrastChoice) -> None:
        self._client._json("POST", f"{self._path}/compare", data=choice.model_dump(exclude_none=True))
        self._refresh(status := self._client._wait(self._path, progress=False))
        unmade = [step for step in status["steps"] if step["kind"] == Kind.COMPARE and step["status"] != "succeeded"]
        if unmade and any(self.provenance.get(option) != list(pair) for option, pair in choice.pairs().items()):
            why = unmade[-1]["error"] or "It was cancelled."
            raise Refusal(f"That pair was not compared, so the tables are still of the earlier one. {why}")

    def _make(self, choice: ResultChoice) -> None:
        self._client._json("POST", f"{self._path}/results", data=choice.model_dump())
        self._refresh(self._client._wait(self._path, progress=False))

    def _layer(self, method: str) -> Layer:
        import h5py
        from anndata.io import read_elem

        with self._download(f"imputed/{method}.h5ad") as file, h5py.File(file) as h5ad:
            values, obs, var = (read_elem(h5ad[name]) for name in ("X", "obs", "var"))
            provenance = self.provenance | {
                part: {method: self.provenance[part][method]} for part in ("methods", "guidance")
            }
        marks = [title for title in (f"{method}_gain", f"{method}_leaks") if title in var]
        return Layer(values, obs.index, var[marks], provenance)

    def _files(self, kinds: list[DownloadKind]) -> Iterator[tuple[str, Iterable[bytes]]]:
        with self._download("report.zip") as file, zipfile.ZipFile(file) as report:
            # No name from a server may lead out of the user's folder.
            yield from ((name, [report.read(name)]) for name in report.namelist() if PLAIN_NAME.fullmatch(name))
        paths = [kind.path.format(method=name) for kind in kinds if kind.is_per_method for name in self._whole_results]
        paths += [kind.path for kind in kinds if not kind.is_per_method]
        for path in filter(PLAIN_NAME.fullmatch, paths):
            yield path, self._client._chunks(f"{self._path}/{path}")
