"""A real scIMC server and its workers, started through the `scimc` command, for benchmarks and tests."""

import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import httpx
import psutil

from benchmarks.services import free_port, wait_for

SCIMC = Path(sys.executable).with_name("scimc")
ENDED = ("succeeded", "failed", "cancelled")


class Installation:
    """Settings are given by name, as in `Installation(folder, lease_seconds=2)`."""

    def __init__(self, folder: Path, *, command: Path = SCIMC, **settings: Any) -> None:
        self.folder, self.command, self.port = folder, command, free_port()
        self.data_dir, self.log_file = folder / "data", folder / "log"
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = self.new_client()
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("SCIMC_")}
        self.environment |= _variables({"data_dir": self.data_dir} | settings)
        self._processes: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def new_client(self, **options: Any) -> httpx.Client:
        return httpx.Client(base_url=self.url, timeout=120, trust_env=False, **options)

    def serve(self, *arguments: str, **settings: Any) -> subprocess.Popen[bytes]:
        self.server = self._start(["serve", "--port", str(self.port), *arguments], settings)
        wait_for(lambda: self.server.poll() is not None or self.answers("/healthz"), "the server")
        assert self.server.poll() is None, self.log_file.read_text()
        return self.server

    def start_worker(self, *arguments: str, **settings: Any) -> subprocess.Popen[bytes]:
        return self._start(["worker", *arguments], settings)

    def answers(self, path: str) -> bool:
        with suppress(httpx.TransportError):
            return self.client.get(path).is_success
        return False

    def post(
        self, files: dict[str, Path], *, client: httpx.Client | None = None, path: str = "/api/jobs", **fields: Any
    ) -> httpx.Response:
        with ExitStack() as stack:
            opened = {role: (file.name, stack.enter_context(file.open("rb"))) for role, file in files.items()}
            return (client or self.client).post(path, files=opened or None, data=fields)

    def submit(self, files: dict[str, Path], **fields: Any) -> str:
        response = self.post(files, **fields)
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def job(self, job_id: str) -> dict[str, Any]:
        return self.client.get(f"/api/jobs/{job_id}").raise_for_status().json()

    def wait(self, job_id: str, seconds: float = 300) -> dict[str, Any]:
        return wait_for(lambda: ((job := self.job(job_id))["status"] in ENDED and job) or None, "the job", seconds)

    def stop(self) -> None:
        started = [process for process in self._processes if process.poll() is None]
        offspring = [child for process in started for child in psutil.Process(process.pid).children(recursive=True)]
        for process in started:
            process.terminate()
        for process in started:
            with suppress(subprocess.TimeoutExpired):
                process.wait(15)
            process.kill()
            process.wait()
        for child in offspring:
            with suppress(psutil.NoSuchProcess):
                child.kill()

    def _start(self, arguments: list[str], settings: dict[str, Any]) -> subprocess.Popen[bytes]:
        with self.log_file.open("ab") as log:
            environment = self.environment | _variables(settings)
            process = subprocess.Popen(
                [self.command, *arguments], env=environment, cwd=self.folder, stdout=log, stderr=log
            )
        self._processes.append(process)
        return process


def _variables(settings: dict[str, Any]) -> dict[str, str]:
    return {f"SCIMC_{name.upper()}": str(value) for name, value in settings.items()}
