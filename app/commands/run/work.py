"""A job that runs without a server, and keeps its finished steps where the same command finds them again."""

import logging
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import select

from scimc.app.commands.interruption import if_interrupted
from scimc.app.commands.settings import command_settings
from scimc.app.commands.terminal import scratch_folder, write_file
from scimc.comparison.plan import VERDICT
from scimc.comparison.spec import JobSpec, Kind
from scimc.jobs.logs import configure_logging
from scimc.jobs.outputs import JobOutputs
from scimc.jobs.results import JobResults
from scimc.jobs.settings import Settings
from scimc.jobs.store import Store
from scimc.jobs.tables import Job, State, WorkerPresence
from scimc.methods.core.registry import get_method, is_method
from scimc.reading.sources import Sources
from scimc.worker.forking import TORCH_MODULES, end_helper_processes, process_context
from scimc.worker.lifecycle import Submitter, create_job, new_job_dir, reopen
from scimc.worker.running import StepRunner
from scimc.worker.schedule import advance, cancel_open_steps

SNAPSHOT_FILE = "steps.sqlite"


class _LocalStore(Store):
    """The inputs are read where they lie."""

    def __init__(self, settings: Settings, sources: Sources) -> None:
        super().__init__(settings)
        self._sources = sources

    def outputs(self, job: Job) -> JobOutputs:
        outputs = super().outputs(job)
        outputs.sources = self._sources
        return outputs


class Work:
    def __init__(self, store: Store, job: Job, context: Any) -> None:
        self.store, self._job_id, self.folder = store, job.id, store.job_dir(job)
        self._context, self._saving, self._step_has_ended = context, threading.Lock(), threading.Event()

    def results(self) -> JobResults:
        with self.store.database.read() as session:
            job = session.get_one(Job, self._job_id)
        return JobResults(job, self.store.outputs(job))

    def save(self) -> None:
        with self._saving, suppress(OSError):  # on a full disk the last snapshot stays
            write_file(self.folder / SNAPSHOT_FILE, [self.store.database.snapshot()])

    def wait_for_news(self, seconds: float) -> None:
        self._step_has_ended.wait(seconds)
        self._step_has_ended.clear()

    @contextmanager
    def going_on(self) -> Iterator[None]:
        runner = StepRunner(self.store, self._context, self._after_a_step)
        with if_interrupted(runner.halt):
            runner.start()
            runner.work_alone()
            try:
                yield
            finally:
                runner.stop()

    def _after_a_step(self) -> None:
        self.save()
        self._step_has_ended.set()


@contextmanager
def open_work(data_dir: Path, spec: JobSpec, sources: Sources, earlier: str | None) -> Iterator[Work]:
    """Goes on with the `earlier` job if it is there. No server's settings apply.

    The database runs in the system's temporary folder, as SQLite's locks and shared memory fail on many network disks.
    """
    needs_torch = spec.auto or any(get_method(name).gpu for name in spec.methods if is_method(name))
    modules = (__name__, *(TORCH_MODULES if needs_torch else ()))
    with if_interrupted(end_helper_processes), scratch_folder() as local:
        context = process_context(command_settings().start_method, modules, reads_first=True)
        database, snapshot = local / SNAPSHOT_FILE, data_dir / "jobs" / (earlier or "") / SNAPSHOT_FILE
        if is_resumed := snapshot.exists():
            shutil.copyfile(snapshot, database)
        own = {"database_url": f"sqlite:///{database}", "expiry_days": None, "max_stored_bytes": 2**62}
        store = _LocalStore(command_settings(data_dir=data_dir, **own), sources)
        configure_logging(store.settings, logging.WARNING)
        try:
            job = _resume(store, spec) if is_resumed else create_job(store, spec, new_job_dir(store), Submitter("", ""))
            yield Work(store, job, context)
        finally:
            store.database.engine.dispose()


def _resume(store: Store, spec: JobSpec) -> Job:
    """What was under way starts afresh. Methods that the spec no longer has, or has otherwise, are forgotten."""
    with store.database.write() as session:
        session.query(WorkerPresence).delete()
        job = session.scalars(select(Job)).one()
        cancel_open_steps(job)
        kept = {*store.outputs(job).done.values()}
        for folder in set((store.job_dir(job) / "steps").iterdir()) - kept:
            shutil.rmtree(folder, ignore_errors=True)
        if spec.auto and job.spec.shortlist is not None:
            spec = spec.with_shortlist({name: job.spec.methods[name] for name in job.spec.shortlist})
        dropped = {name for name, given in job.spec.methods.items() if spec.methods.get(name) != given}
        job.steps = [step for step in job.steps if step.subject not in dropped or step.kind is Kind.SCREEN]
        session.flush()
        if dropped and VERDICT in job.steps_by_key:
            job.steps_by_key[VERDICT].become(State.CANCELLED)
        job.ended_as = job.error = None
        methods = {name: given for name, given in job.spec.methods.items() if name not in dropped}
        job.request = spec.model_copy(update={"methods": methods}).model_dump(mode="json")
        if not reopen(store, session, job, spec.methods, auto=spec.auto):
            advance(store, session, job)
        return job
