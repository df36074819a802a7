"""A worker's hold on a step. An attempt may start twice, but only the latest one can finish."""

import threading
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

from sqlalchemy import ColumnElement, Integer, ScalarSelect, cast, func, or_, select, true, update
from sqlalchemy.orm import Session, aliased

from scimc.comparison.spec import Kind
from scimc.jobs.store import Store
from scimc.jobs.tables import Job, Now, Queue, State, Step
from scimc.worker.endings import MAX_LOST_ATTEMPTS, Ending, Report
from scimc.worker.periodic import repeat
from scimc.worker.schedule import advance, lock_job

MAX_MAIL_ATTEMPTS = 14
RENEW_SECONDS = 0.5
QUICK_SECONDS = 10
# Jobs take turns in slices of this much work, so that small ones finish in their order and pass large ones.
TURN_SECONDS = 30
IS_WAITING = (Step.state == State.QUEUED) & (Step.not_before <= Now())


class Room(NamedTuple):
    """The memory that a worker has for a step of one queue, in bytes."""

    now: int
    at_a_pinch: int  # for a step that has waited long, when waiting for the worker's own steps would not help
    ever: int


@dataclass(frozen=True)
class Claim:
    job: Job
    step: Step

    @property
    def facts(self) -> dict[str, str | int | None]:
        """For the log and Celery's events: neither the Job ID nor a name that a user gave."""
        method = self.step.subject if self.step.subject in self.job.spec.methods else None
        return {"job": self.job.folder, "step": self.step.id, "kind": self.step.kind.value, "method": method}


def waiting_steps(store: Store, queues: list[Queue]) -> set[int]:
    """The ids of those that lack only a worker."""
    with store.database.read() as session:
        return set(session.scalars(select(Step.id).where(IS_WAITING, Step.queue.in_(queues))))


def claim_step(store: Store, rooms: dict[Queue, Room], *, quick_only: bool) -> Claim | None:
    """A step that has waited too long for memory is overdue. It goes first, and later jobs' long steps wait for it."""

    def fits(measure: str) -> ColumnElement[bool]:
        return or_(*((Step.queue == q) & (Step.expected_bytes <= getattr(room, measure)) for q, room in rooms.items()))

    is_ready = IS_WAITING & fits("ever")
    overdue_at = Step.short_of_memory_since + store.settings.memory_wait_seconds
    is_overdue = func.coalesce(overdue_at <= Now(), False)
    owners_running_steps = _owners_running_steps()
    is_quick = Step.kind.in_([Kind.READ, Kind.MAIL]) | (Step.expected_seconds < QUICK_SECONDS) & (
        owners_running_steps == 0
    )
    turn = cast(Job.spent_seconds / TURN_SECONDS, Integer)
    first = (
        select(Step)
        .join(Job)
        .where(is_ready, fits("now") | is_overdue & fits("at_a_pinch"))
        .order_by(owners_running_steps, is_overdue.desc(), turn, Job.created_at, Step.priority, Step.expected_seconds)
        .limit(1)
        .with_for_update(skip_locked=True, of=Step)
    )
    # Someone whose other steps are running holds nobody back.
    held_from = select(func.min(overdue_at)).join(Job).where(is_ready, is_overdue, owners_running_steps == 0)

    def claim(session: Session) -> Claim | None:
        allowed: ColumnElement[bool] = is_quick
        if not quick_only:
            _note_shortage(session, is_ready & ~fits("now"))
            moment = session.scalar(held_from)
            allowed = is_quick | is_overdue | (Job.created_at <= moment) if moment else true()
        if not (step := session.scalar(first.where(allowed))):
            return None
        step.become(State.RUNNING)
        step.attempt, step.progress = step.attempt + 1, 0
        step.lease_until = Now() + store.settings.lease_seconds
        return Claim(session.get_one(Job, step.job_id), step)

    return store.database.write_even_if_full(claim)


@cache
def _owners_running_steps() -> ScalarSelect[int]:
    step, job = aliased(Step), aliased(Job)
    running = select(func.count()).select_from(step).join(job, job.id == step.job_id)
    return running.where(step.state == State.RUNNING, job.owner == Job.owner).correlate(Job).scalar_subquery()


def _note_shortage(session: Session, is_short: ColumnElement[bool]) -> None:
    unnoted = select(Step).where(is_short, Step.short_of_memory_since.is_(None))
    for step in session.scalars(unnoted.with_for_update(skip_locked=True)):
        step.short_of_memory_since = Now()


class Lease:
    """Renewed in the background, which also publishes the progress. While the database is away, work goes on."""

    def __init__(self, store: Store, claim: Claim) -> None:
        self.progress = 0.0
        self.is_lost = False  # the step was cancelled, deleted or given to another worker
        self._store, self._step, self._over = store, claim.step, threading.Event()

    def __enter__(self) -> Self:
        repeat(self._renew, RENEW_SECONDS, self._over)
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()

    def _renew(self) -> None:
        still_ours = (Step.id == self._step.id, Step.attempt == self._step.attempt, Step.state == State.RUNNING)
        renewal = {"lease_until": Now() + self._store.settings.lease_seconds, "progress": self.progress}
        with self._store.database.write() as session:
            self.is_lost = not session.connection().execute(update(Step).where(*still_ours).values(renewal)).rowcount


def finish(store: Store, claim: Claim, report: Report, seconds: float, stored_bytes: int) -> bool:
    """Whether this attempt's files are now the step's result. Safe to repeat if the answer was lost."""

    def record(session: Session) -> bool:
        job = lock_job(session, claim.job.id)
        step = job and next((step for step in job.steps if step.id == claim.step.id), None)
        if not job or not step:
            return False
        if step.state is State.RUNNING and step.attempt == claim.step.attempt:
            step.seconds = seconds
            job.spent_seconds += seconds
            job.stored_bytes += stored_bytes
            settle(store, step, report)
            advance(store, session, job)
        return step.result_attempt == claim.step.attempt

    return store.database.write_even_if_full(record)


def settle(store: Store, step: Step, report: Report) -> None:
    step.setbacks += report.ending in (Ending.LOST, Ending.POSTPONED)
    match report.ending:
        case Ending.SUCCEEDED:
            step.become(State.SUCCEEDED)
            step.progress, step.result_attempt = 1, step.attempt
        case Ending.INAPPLICABLE:
            step.become(State.SKIPPED, report.error, report.cause)
        case Ending.OUTGREW_GPU:
            step.become(State.QUEUED)
            step.queue = Queue.CPU
        case Ending.RELEASED | Ending.LOST if step.setbacks < MAX_LOST_ATTEMPTS or step.kind is Kind.MAIL:
            step.become(State.QUEUED)
        case Ending.POSTPONED if step.setbacks < MAX_MAIL_ATTEMPTS:
            step.become(State.QUEUED, report.error, report.cause)
            step.not_before = Now() + store.settings.mail_retry_seconds * 2 ** (step.setbacks - 1)
        case _:
            step.become(State.FAILED, report.error, report.cause)
