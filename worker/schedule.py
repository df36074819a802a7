"""Moves a job on: queues the steps that are ready, skips those that never will be, and ends the job."""

import logging
from collections.abc import Collection

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from scimc.comparison.costs import expected_cost
from scimc.comparison.plan import FITS, PER_MATRIX, READ, SAMPLE, SHORTLIST, method_run_by, plan, rivals, turn_of
from scimc.comparison.spec import JobSpec, Kind, StepKey
from scimc.data.summary import Summary
from scimc.errors import Refusal
from scimc.jobs.outputs import JobOutputs
from scimc.jobs.store import Store
from scimc.jobs.tables import Cause, Job, Now, Queue, State, Status, Step, WorkerPresence
from scimc.methods.core.estimate import why_inapplicable, why_too_large
from scimc.worker.room import NoRoom, reserve_room

GAVE_NOTHING = (State.FAILED, State.SKIPPED, State.CANCELLED)
PLACES = 10**6  # among the steps of one kind

log = logging.getLogger(__name__)


def lock_job(session: Session, job_id: str) -> Job | None:
    """Whoever changes a job or ends one of its steps holds this lock."""
    return session.scalar(select(Job).where(Job.id == job_id).with_for_update())


def live_memory(session: Session) -> dict[Queue, int]:
    """The memory of the largest live worker on each queue that has one."""
    largest = select(WorkerPresence.queue, func.max(WorkerPresence.memory_bytes)).group_by(WorkerPresence.queue)
    return dict(session.execute(largest.where(WorkerPresence.alive_until > Now())).all())


def new_step(key: StepKey, state: State = State.WAITING) -> Step:
    step = Step(kind=key.kind, subject=key.subject, state=state, priority=0, attempt=0)
    step.result_attempt = 0 if state is State.SUCCEEDED else None
    return step


def advance(store: Store, session: Session, job: Job, *, is_asked: bool = False) -> None:
    """Safe to repeat. The caller holds the job's lock.

    If the work `is_asked` for just now and has no room, `NoRoom` is raised. At any later time the job is told.
    """
    if job.ended_as:
        return
    outputs, memory = store.outputs(job), live_memory(session)
    if (spec := outputs.current_spec) != outputs.spec:
        job.request = spec.model_dump(mode="json")
        outputs = store.outputs(job)
    planned = plan(spec, outputs.summary)
    _follow_plan(job, planned)
    _refuse_methods(job, outputs, memory)
    steps = job.steps_by_key
    for key, (needs, _) in planned.items():
        if steps[key].state is State.WAITING and any(steps[need].state in GAVE_NOTHING for need in needs):
            steps[key].become(State.SKIPPED)
    if _is_refused_whole(job, outputs.summary):
        cancel_open_steps(job)
    (reserve_room if is_asked else _make_room)(store, session, job, outputs)

    for key, (needs, awaits) in planned.items():
        step = steps[key]
        if step.state is State.WAITING:
            if any(steps[need].state in GAVE_NOTHING for need in needs):
                step.become(State.SKIPPED)
            elif not any(steps[other].state.is_open for other in (*needs, *awaits)) and _estimate(step, outputs):
                step.state, step.priority = State.QUEUED, _priority(step, outputs)
        if step.state is State.QUEUED:
            _route(step, memory)
    if (now := store.outputs(job)).errors != outputs.errors and now.current_spec != spec:
        advance(store, session, job)  # an advised method was refused just now, and the advice has passed to another
    elif not any(step.state.is_open for step in job.steps if step.kind is not Kind.MAIL):
        _end(job, outputs.summary)


def cancel_open_steps(job: Job) -> None:
    """A worker notices when it next renews its lease, and stops the step's process."""
    for step in job.steps:
        if step.state.is_open:
            step.become(State.CANCELLED)


def _follow_plan(job: Job, planned: Collection[StepKey]) -> None:
    """Steps are planned before the data's size is known. What was cancelled stays so, whatever steps it now has."""
    cancelled = job.cancelled_methods
    for step in [step for step in job.steps if step.key not in planned and step.kind is not Kind.MAIL]:
        if step.state in (State.WAITING, State.CANCELLED) and not step.attempt:
            job.steps.remove(step)
        elif step.state is State.WAITING:
            step.become(State.SKIPPED)
    known = job.steps_by_key
    job.steps += [
        new_step(key, State.CANCELLED if key.subject in cancelled and key.kind in PER_MATRIX else State.WAITING)
        for key in planned
        if key not in known
    ]


def _refuse_methods(job: Job, outputs: JobOutputs, memory: dict[Queue, int]) -> None:
    """As soon as the files are read, so that nobody waits to hear it, and no such method is tested and advised."""
    main_fit = outputs.spec.main_fit(outputs.summary)
    fits = [step for step in job.steps if step.kind in (*FITS, Kind.SCREEN)]
    refused = set()
    for step in sorted(fits, key=lambda step: step.kind is not main_fit):
        if step.state is State.WAITING:
            if step.kind in FITS and step.subject in refused:
                step.become(State.SKIPPED)
            elif refusal := _refusal(step.key, outputs.spec, outputs.summary):
                step.become(*refusal, Cause.REFUSED)
            elif step.kind is main_fit and outputs.summary and _estimate(step, outputs):
                _route(step, memory)
        if step.kind is main_fit and step.error and not step.attempt:
            refused.add(step.subject)


def _refusal(key: StepKey, spec: JobSpec, summary: Summary | None) -> tuple[State, str] | None:
    try:
        method = method_run_by(key)
    except Refusal as removed_since_submission:
        return State.FAILED, str(removed_since_submission)
    if not method or not summary:
        return None
    reason = why_inapplicable(method, summary.shape, summary.inputs, spec.sample_sizes(summary))
    return (State.SKIPPED, reason) if reason else None


def _estimate(step: Step, outputs: JobOutputs) -> bool:
    try:
        method, cost = method_run_by(step.key), expected_cost(step.key, outputs.spec, outputs.summary)
    except Exception as error:  # of an added method; raised here, it would keep the step before from ever ending
        log.exception("a step's cost could not be estimated")
        step.become(State.FAILED, f"Its cost could not be estimated ({type(error).__name__}).", Cause.FAULT)
        return False
    step.expected_seconds, step.expected_bytes = cost.seconds, int(cost.bytes)
    step.queue = Queue.GPU if method and method.gpu else Queue.CPU
    return True


def _priority(step: Step, outputs: JobOutputs) -> int:
    """The lowest goes first. The verdict waits for all trials, so the longest of those starts first."""
    stage, place = turn_of(step.key, outputs.ranking)
    if step.kind is Kind.TRIAL:
        place = PLACES - 1 - min(round(step.expected_seconds), PLACES - 1)
    elif step.kind is Kind.SCORE and not outputs.spec.verdict:  # the scores are then the only answer
        stage, _ = turn_of(SAMPLE, ())
    return stage * PLACES + place


def _make_room(store: Store, session: Session, job: Job, outputs: JobOutputs) -> None:
    """A job with a verdict gives up whole results, the worst-ranked first. Any other ends, and can be resumed."""
    while True:
        try:
            return reserve_room(store, session, job, outputs)
        except NoRoom as shortage:
            waiting = [step for step in job.steps if step.state is State.WAITING]
            if outputs.verdict and (results := [step for step in waiting if step.kind is Kind.IMPUTE]):
                last = max(results, key=lambda step: turn_of(step.key, outputs.ranking))
                last.become(State.FAILED, str(shortage), shortage.cause)
                continue
            for step in waiting[:1]:
                step.become(State.FAILED, str(shortage), shortage.cause)
            job.error = None if outputs.verdict else str(shortage)
            return cancel_open_steps(job)


def _route(step: Step, memory: dict[Queue, int]) -> None:
    """Nothing waits for a GPU worker that is not there, nor for memory that no worker has."""
    if step.queue is Queue.GPU and memory.get(Queue.GPU, -1) < step.expected_bytes:
        step.queue = Queue.CPU
    if step.queue in memory and (reason := why_too_large(step.expected_bytes, memory[step.queue])):
        step.become(State.FAILED, reason, Cause.MEMORY)


def _end(job: Job, summary: Summary | None) -> None:
    job.error = job.error or _why_failed(job, summary)
    job.ended_as, job.ended_at = Status.FAILED if job.error else Status.SUCCEEDED, Now()
    if job.email and not job.ends_quietly:
        earlier_mails = sum(step.kind is Kind.MAIL for step in job.steps)
        job.steps.append(new_step(StepKey(Kind.MAIL, str(earlier_mails + 1)), State.QUEUED))


def _is_refused_whole(job: Job, summary: Summary | None) -> bool:
    """Every method was refused before any began. The job then ends at once, without analysing the raw counts."""
    return _has_nothing_to_compare(job, summary) and not any(step.attempt for step in job.steps if step.kind in FITS)


def _has_nothing_to_compare(job: Job, summary: Summary | None) -> bool:
    spec, steps = job.spec, job.steps_by_key
    fit = spec.main_fit(summary)
    states = {steps[StepKey(fit, method_id)].state for method_id in rivals(spec)} - {State.CANCELLED}
    if spec.awaits_shortlist:
        states |= {steps[SHORTLIST].state} - {State.CANCELLED}
    has_others = bool(spec.imputed) and not spec.verdict_only
    return bool(states) and not has_others and states <= {State.FAILED, State.SKIPPED}


def _why_failed(job: Job, summary: Summary | None) -> str | None:
    failed = [step for step in job.steps if step.error and step.kind is not Kind.MAIL]
    if job.steps_by_key[READ].state is not State.SUCCEEDED:
        return failed[0].error
    if not _has_nothing_to_compare(job, summary):
        return None
    fit = job.spec.main_fit(summary)
    return f"No method gave a result. {min(failed, key=lambda step: step.kind is not fit).error}"
