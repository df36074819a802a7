"""What a user can do to a job: create, extend, resume and delete it."""

import secrets
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import delete
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from scimc.comparison.options import ResultChoice
from scimc.comparison.plan import READ, SHORTLIST, VERDICT
from scimc.comparison.spec import JobSpec, Kind, StepKey
from scimc.data.files import link_or_copy
from scimc.data.study import RAW
from scimc.errors import Refusal
from scimc.jobs.store import Store, folder_bytes
from scimc.jobs.tables import Job, State, Step
from scimc.worker.schedule import advance, lock_job, new_step

# Raises if the job may not go ahead. Runs in the transaction that queues it.
Admission = Callable[[Session, Job], None]
DOOMED = "deleted-"  # starts the name of a job's folder in scratch, from the moment that its deletion is decided


@dataclass(frozen=True)
class Submitter:
    owner: str
    client: str


def new_job_dir(store: Store) -> Path:
    """Where a job's uploads gather before it exists."""
    folder = store.new_scratch_dir()
    for name in ("uploads", "steps", "shared"):
        (folder / name).mkdir()
    return folder


def create_job(
    store: Store,
    spec: JobSpec,
    staged: Path,
    submitter: Submitter,
    *,
    job_id: str | None = None,
    email: str | None = None,
    already_read: Path | None = None,
    admit: Admission | None = None,
) -> Job:
    """A job without methods is a preview. `already_read` holds the same files, read with the same options."""
    job_id = job_id or secrets.token_hex(16)
    if already_read:
        (staged / "read").mkdir()
        for file in already_read.iterdir():  # before the transaction, since copying may take long
            link_or_copy(file, staged / "read" / file.name)
    job = Job(
        id=job_id,
        folder=secrets.token_hex(8),
        owner=submitter.owner,
        client=submitter.client,
        is_preview=not spec.methods,
        request=spec.model_dump(mode="json"),
        url=store.settings.job_url(job_id),
        email=email,
        stored_bytes=folder_bytes(staged),
        steps=[new_step(READ, State.SUCCEEDED)] if already_read else [],
    )
    try:
        with store.database.write() as session:
            if admit:
                admit(session, job)
            session.add(job)
            session.flush()
            staged.rename(store.job_dir(job))
            if already_read:
                (store.job_dir(job) / "read").rename(store.step_dir(job, job.steps[0]))
            advance(store, session, job, is_asked=True)
    except BaseException:
        shutil.rmtree(store.job_dir(job), ignore_errors=True)
        raise
    return job


def add_methods(
    store: Store, job_id: str, methods: dict[str, dict[str, Any]], admit: Admission, *, auto: bool = False
) -> None:
    """Finished steps are kept. Of what failed or was cancelled, only the methods that are named here run again."""
    with store.database.write() as session:
        job = lock_job(session, job_id)
        if job is None:
            return
        if job.is_preview or job.steps_by_key[READ].state in (State.FAILED, State.SKIPPED):
            raise Refusal("Methods can be added only to a job whose files could be read.")
        _check_against_kept(job, methods)
        if not reopen(store, session, job, methods, admit, auto=auto):
            raise Refusal("This job already has each of these methods.")


def ask_for_results(store: Store, job_id: str, choice: ResultChoice, admit: Admission) -> None:
    """Run these methods on all cells. With none named, go on with a job that stopped after its verdict."""
    with store.database.write() as session:
        job = lock_job(session, job_id)
        if job is None:
            return
        outputs = store.outputs(job)
        if job.is_preview or not (summary := outputs.summary):
            raise Refusal("Results can be asked of a job only once its files have been read.")
        earlier, outputs.spec = outputs.spec, choice.added_to(outputs.spec)
        spec = outputs.current_spec
        named = choice.methods_of(spec)
        wanted = [StepKey(Kind.IMPUTE, name) for name in spec.whole_results(summary) if name in named]
        added = [new_step(key) for key in wanted if key not in job.steps_by_key]
        stale = [step for step in _steps_to_repeat(job, ()) if step.key in wanted]
        if added or stale or spec.verdict_only != earlier.verdict_only or (spec != earlier and not job.ended_as):
            job.steps += added
            restart(store, session, job, spec, stale, admit)


def resume_job(store: Store, job_id: str, admit: Admission) -> None:
    """Start again all that was cancelled, even if the files had not been read."""
    with store.database.write() as session:
        job = lock_job(session, job_id)
        if job is None:
            return
        if not job.is_resumable:
            raise Refusal("Nothing of this job is cancelled.")
        wanted = {RAW, *job.cancelled_methods, *(step.subject for step in job.steps if step.is_without_room)}
        reopen(
            store,
            session,
            job,
            {name: given for name, given in job.spec.methods.items() if name in wanted},
            admit,
            auto=job.spec.auto,
        )


def reopen(
    store: Store,
    session: Session,
    job: Job,
    methods: dict[str, dict[str, Any]],
    admit: Admission | None = None,
    *,
    auto: bool = False,
) -> bool:
    """Do what is missing for these methods, if anything is. The last verdict stands until a new one replaces it."""
    spec = job.spec
    missing = _steps_to_repeat(job, left_alone=spec.methods.keys() - methods.keys())
    if not auto:
        missing = [step for step in missing if step.kind not in (Kind.SCREEN, Kind.SHORTLIST)]
    added = bool(methods.keys() - spec.methods.keys()) or (
        auto and (not spec.auto or job.steps_by_key[SHORTLIST] in missing)
    )
    if not missing and not added:
        return False
    for step in job.steps:
        if step.kind is Kind.TRIAL and methods.get(step.subject) not in (None, spec.methods.get(step.subject)):
            step.result_attempt = None  # it was of other parameters
            missing.append(step)
    if (added or any(step.kind is Kind.TRIAL for step in missing)) and VERDICT in job.steps_by_key:
        missing.append(job.steps_by_key[VERDICT])
    if added or any(step.kind in (Kind.IMPUTE, Kind.IMPUTE_SAMPLE, Kind.SCORE) for step in missing):
        missing += [step for step in job.steps if step.kind is Kind.COMPARE]
    restart(
        store,
        session,
        job,
        spec.model_copy(update={"methods": spec.methods | methods, "auto": spec.auto or auto}),
        missing,
        admit,
    )
    return True


def restart(
    store: Store, session: Session, job: Job, spec: JobSpec, stale: list[Step], admit: Admission | None
) -> None:
    """Do these steps again, and those that the new spec adds."""
    is_admitted = not job.ended_as and not job.ends_quietly
    job.ends_quietly = (
        not is_admitted
        and spec.model_copy(update={"compared_later": job.spec.compared_later}) == job.spec
        and all(step.kind is Kind.COMPARE for step in stale)
        and not any(step.state.is_open for step in job.steps if step.kind is Kind.MAIL)
    )
    if admit and not is_admitted:
        admit(session, job)
    for step in job.steps:
        if step.kind is Kind.MAIL and step.state.is_open:
            step.become(State.CANCELLED)  # it would say that the results are ready; the job's end brings a new one
        elif step in stale or (step.state is State.SKIPPED and not step.error):
            step.become(State.WAITING)
            step.progress = step.setbacks = 0
    job.request = spec.model_dump(mode="json")
    job.ended_as = job.ended_at = job.error = job.reserved_bytes = None
    advance(store, session, job, is_asked=True)


def _steps_to_repeat(job: Job, left_alone: Collection[str]) -> list[Step]:
    """Those that were cancelled, failed or refused. The ones that were skipped for their sake follow by themselves."""
    return [
        step
        for step in job.steps
        if step.kind is not Kind.MAIL and (step.kind is Kind.SCREEN or step.subject not in left_alone)
        if step.state is State.CANCELLED or (step.error and not step.state.is_open)
    ]


def _check_against_kept(job: Job, methods: dict[str, dict[str, Any]]) -> None:
    spec = job.spec
    kept = {step.subject for step in job.imputations if step.state is State.SUCCEEDED or step.state.is_open}
    for method_id, parameters in methods.items():
        if method_id in spec.imputed:
            raise Refusal(f"This job has a matrix imputed elsewhere that is called {method_id!r} too.")
        if method_id in kept and _differ(parameters, spec.methods[method_id]):
            raise Refusal(
                f"This job already has {method_id!r}, with other parameters. "
                "To enter it again, put the setting in its name, as in magic@t=5."
            )


def _differ(parameters: dict[str, Any], stored: dict[str, Any]) -> bool:
    """A job of an earlier release lacks the parameters that came later."""
    return any(
        parameters.get(name) != value for name, value in ({"shortened": True} | stored).items() if name in parameters
    )


def delete_job(store: Store, job_id: str) -> None:
    """Decided by moving its folder, which needs no room. A step that still runs can then write nothing more."""
    with store.database.write() as session:
        job = lock_job(session, job_id)
        if job is None:
            return
        doomed = store.scratch_dir / f"{DOOMED}{job.folder}"
        with suppress(FileNotFoundError):
            store.job_dir(job).rename(doomed)
    finish_deletion(store, doomed)


def finish_deletion(store: Store, doomed: Path) -> None:
    """Safe to repeat. The folder itself goes last: after a crash, it tells the sweep what is left to do."""
    removal = delete(Job).where(Job.folder == doomed.name.removeprefix(DOOMED))
    try:
        store.database.write_even_if_full(lambda session: session.execute(removal))
    except OperationalError:  # the database may need the files' room even to forget them
        for part in doomed.glob("*"):
            shutil.rmtree(part, ignore_errors=True)
        store.database.write_even_if_full(lambda session: session.execute(removal))
    shutil.rmtree(doomed, ignore_errors=True)
    store.database.forget_deleted_rows()
