"""Throw-away Postgres and Redis servers on the loopback address, for benchmarks and tests."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import psycopg

T = TypeVar("T")

# Debian keeps servers off the PATH.
POSTGRES_FOLDERS = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)


def find_program(name: str) -> str | None:
    return shutil.which(name, path=os.pathsep.join([*map(str, POSTGRES_FOLDERS), os.environ["PATH"], "/usr/sbin"]))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition: Callable[[], T | None], what: str, seconds: float = 180) -> T:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}.")
        time.sleep(0.05)
    return result


class Redis:
    """It saves nothing, so a restart wipes it."""

    def __init__(self) -> None:
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.start()

    def start(self) -> None:
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_for(lambda: is_listening(self.port), "Redis")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


class Postgres:
    def __init__(self) -> None:
        self.port, self._n_databases = free_port(), 0
        self._folder = tempfile.mkdtemp(prefix="scimc-postgres-")
        self._how: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": self._folder}
        if os.geteuid() == 0:  # Postgres refuses to run as root
            shutil.chown(self._folder, "nobody")
            self._how["user"] = "nobody"
        options = ["--username=scimc", "--auth=trust", "--no-sync", "--encoding=UTF8", "--no-locale"]
        subprocess.run([str(find_program("initdb")), *options, "data"], check=True, **self._how)
        self.start()

    def start(self) -> None:
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F"]
        self._process = subprocess.Popen([str(find_program("postgres")), *options], **self._how)
        probe = [str(find_program("pg_isready")), "-q", "-h", "127.0.0.1", "-p", str(self.port), "-U", "scimc"]
        wait_for(lambda: subprocess.run(probe).returncode == 0, "Postgres")

    def new_database(self) -> str:
        self._n_databases += 1
        server = f"postgresql://scimc@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE scimc{self._n_databases}")
        return f"{server}/scimc{self._n_databases}"

    def stop(self) -> None:
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    def close(self) -> None:
        self.stop()
        shutil.rmtree(self._folder)
