"""Cancelling a job, or only what was asked of it after its own work was done."""

from sqlalchemy.orm import Session

from scimc.comparison.spec import JobSpec, Kind
from scimc.jobs.store import Store
from scimc.jobs.tables import Job, Now, State, Status
from scimc.worker.schedule import advance, cancel_open_steps, lock_job


def cancel_job(store: Store, job_id: str) -> None:
    """Finished results stay."""

    def cancel(session: Session) -> None:
        job = lock_job(session, job_id)
        if job and not job.ended_as and not _withdraw_later_requests(store, session, job):
            job.ended_as, job.ended_at = Status.CANCELLED, Now()
            cancel_open_steps(job)

    store.database.write_even_if_full(cancel)


def _withdraw_later_requests(store: Store, session: Session, job: Job) -> bool:
    """If only other pairs and further results are left to do, the job ends as it would have without them."""
    unfinished = [
        step
        for step in job.steps
        if step.kind not in (Kind.MAIL, Kind.COMPARE) and (step.state.is_open or step.state is State.CANCELLED)
    ]
    if any(step.kind is not Kind.IMPUTE for step in unfinished):
        return False
    spec, own_results = _as_submitted(store, job)
    if any(step.subject in own_results for step in unfinished):
        return False
    job.steps = [step for step in job.steps if step not in unfinished]
    made = [step.subject for step in job.steps if step.kind is Kind.IMPUTE and step.subject not in own_results]
    job.request, job.ends_quietly = spec.asking_for(made).model_dump(mode="json"), True
    cancel_open_steps(job)
    advance(store, session, job)
    return True


def _as_submitted(store: Store, job: Job) -> tuple[JobSpec, list[str]]:
    """Its spec without the results that were asked for later, and the results that it then has."""
    outputs = store.outputs(job)
    spec = outputs.spec.model_copy(update={"asked_later": []})
    outputs.spec = spec if spec.follows_advice(outputs.summary) else spec.model_copy(update={"advised": None})
    spec = outputs.current_spec
    return spec, spec.whole_results(outputs.summary)
