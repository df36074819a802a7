"""The database and the data folder of one installation."""

import hmac
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, Field
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from scimc.comparison.plan import READ
from scimc.errors import Refusal
from scimc.jobs.database import Database
from scimc.jobs.outputs import JobOutputs
from scimc.jobs.settings import Settings
from scimc.jobs.tables import Cause, Job, State, Step

FORMAT_VERSION = 1
RESERVED_DISK_BYTES = 20 * 10**6  # the database needs room to record that the disk is full


class _Marker(BaseModel):
    format: int = FORMAT_VERSION
    salt: str = Field(default_factory=secrets.token_hex)


class Store:
    """Opening a store creates or upgrades it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.jobs_dir = settings.data_dir / "jobs"
        self.scratch_dir = settings.data_dir / "scratch"
        for folder in (settings.data_dir, self.jobs_dir, self.scratch_dir):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Processes that start together would race to choose the salt, and to make SQLite's files and tables.
        self.start_lock = FileLock(settings.data_dir / "start.lock")
        with self.start_lock:
            self._salt = self._read_marker().salt.encode()
            self.database = Database(settings)
            self.database.migrate()

    def pseudonym(self, secret: str) -> str:
        """Stands for an address, key or cookie where it only has to be recognised again."""
        return hmac.new(self._salt, secret.encode(), "sha256").hexdigest()[:32]

    def job_dir(self, job: Job) -> Path:
        return self.jobs_dir / job.folder

    def step_dir(self, job: Job, step: Step, attempt: int | None = None) -> Path:
        """Of the latest attempt, unless another is named."""
        return self.job_dir(job) / "steps" / step.folder_of(step.attempt if attempt is None else attempt)

    def outputs(self, job: Job) -> JobOutputs:
        with_result = (step for step in job.steps if step.result_attempt is not None)
        done = {step.key: self.step_dir(job, step, step.result_attempt) for step in with_result}
        # A lack of room says nothing against a method: the next one's result would be as large.
        errors = {step.key for step in job.steps if step.error and step.cause not in (Cause.DISK, Cause.QUOTA)}
        return JobOutputs(job.spec, self.job_dir(job), done, errors)

    def input_bytes(self, job: Job) -> int:
        """Of its uploads, and of what was read of them. Only once they are read, after which neither changes."""
        return _settled_bytes(self.job_dir(job) / "uploads", self.step_dir(job, job.steps_by_key[READ]))

    def new_scratch_dir(self) -> Path:
        """On the data disk. Whatever a crash leaves here is swept away later."""
        return Path(tempfile.mkdtemp(dir=self.scratch_dir))

    def storage_left(self, session: Session, client: str) -> int:
        """Of a client's quota, after what its jobs hold and what is set aside for them."""
        own = Job.client == client
        stored = session.scalar(select(func.sum(Job.stored_bytes)).where(own, ~Job.is_preview)) or 0
        reserved = session.scalar(select(func.sum(Job.reserved_bytes)).where(own, Job.ended_as.is_(None))) or 0
        previews = session.scalars(select(Job.folder).where(own, Job.is_preview))
        # What a preview shares with the job that was started from it is charged to that job.
        return (
            self.settings.max_stored_bytes
            - int(stored + reserved)
            - added_bytes(*map(self.jobs_dir.joinpath, previews))
        )

    def disk_left(self, session: Session) -> int:
        """Of the disk, after what is set aside for unfinished jobs and has yet to be written."""
        reserved = session.scalar(select(func.sum(Job.reserved_bytes)).where(Job.ended_as.is_(None))) or 0
        running = session.execute(select(Job.folder, Step).join(Step).where(Step.state == State.RUNNING))
        folders = (self.jobs_dir / job / "steps" / step.folder_of(step.attempt) for job, step in running)
        return self.free_bytes() - RESERVED_DISK_BYTES - max(int(reserved) - added_bytes(*folders), 0)

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.jobs_dir).free

    def _read_marker(self) -> _Marker:
        path = self.settings.data_dir / "format.json"
        if not path.exists():
            draft = self.scratch_dir / path.name
            draft.write_text(_Marker().model_dump_json(), encoding="utf-8")
            draft.replace(path)
        marker = _Marker.model_validate_json(path.read_bytes())
        if marker.format > FORMAT_VERSION:
            raise Refusal(f"The data folder has format {marker.format}, which needs a newer scIMC. Upgrade this one.")
        return marker


def folder_bytes(*folders: Path) -> int:
    """A file with several links in them counts once."""
    return sum(links[0].st_size for links in _files_in(folders))


_settled_bytes = lru_cache(maxsize=1000)(folder_bytes)  # every status call asks


def added_bytes(*folders: Path) -> int:
    """Without the files that also have a link elsewhere, where they are counted."""
    return sum(links[0].st_size for links in _files_in(folders) if links[0].st_nlink <= len(links))


def _files_in(folders: Iterable[Path]) -> Iterable[list[os.stat_result]]:
    """Each with its links. Files may vanish meanwhile."""
    files: dict[object, list[os.stat_result]] = {}
    for path in (Path(parent, name) for folder in folders for parent, _, names in os.walk(folder) for name in names):
        with suppress(FileNotFoundError):
            facts = path.lstat()
            files.setdefault(facts.st_ino if facts.st_nlink > 1 else path, []).append(facts)
    return files.values()
