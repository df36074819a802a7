"""Submitting, following, extending, cancelling and deleting jobs."""

from contextlib import suppress
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Form, Query
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select

from scimc.app.api.schemas import Accepted, JobOverview, JobStatus, StepStatus, problems
from scimc.app.api.submission import JobForm, UploadRoute, submit
from scimc.app.dependencies import BrokerDep, CallerDep, JobDep, StoreDep, few_at_a_time, find_job
from scimc.app.progress import eta_while_running
from scimc.app.quotas import admit, check_key
from scimc.app.uploads import discard_previews_of
from scimc.comparison.options import MethodChoice, ResultChoice
from scimc.comparison.spec import Kind
from scimc.jobs.store import Store
from scimc.jobs.tables import Job
from scimc.worker import cancelling, lifecycle

MAX_LISTED = 500
MAX_CHOICE_BYTES = 100_000

uploads = APIRouter(
    tags=["Jobs"],
    route_class=UploadRoute,
    dependencies=[few_at_a_time(4)],
    responses=problems(400, 401, 404, 408, 413, 422, 429, 503, 507),
)
router = APIRouter(prefix="/jobs", tags=["Jobs"], responses=problems(404, 422, 503))
Upload = Annotated[JobForm, Form(media_type="multipart/form-data")]


@uploads.post("/jobs", status_code=202)
def create_job(form: Upload, store: StoreDep, broker: BrokerDep, caller: CallerDep) -> Accepted:
    """Start a job. Options are checked at once. Files are read as the job's first step, so a bad one fails the job."""
    job = submit(store, form, caller, preview=False)
    broker.announce_work()
    return Accepted(id=job.id, url=job.url)


@uploads.post("/previews", status_code=202)
def create_preview(form: Upload, store: StoreDep, broker: BrokerDep, caller: CallerDep) -> Accepted:
    """Only read the files. Follow it like a job, look at its `summary`, then start a job that names it in `reuse`.

    A preview is in no job list, and is deleted after a day.
    """
    job = submit(store, form, caller, preview=True)
    broker.announce_work()
    return Accepted(id=job.id, url=job.url)


@router.get("", responses=problems(401))
def list_jobs(store: StoreDep, caller: CallerDep) -> list[JobOverview]:
    """The jobs that this API key or browser submitted, newest first."""
    own = select(Job).where(Job.owner == caller.owner, ~Job.is_preview).order_by(Job.created_at.desc())
    with store.database.read() as session:
        jobs = session.scalars(own.limit(MAX_LISTED)).all()
    overviews = []
    for job in jobs:
        with suppress(FileNotFoundError):  # it has just been deleted
            overviews.append(JobOverview.of(job, store.outputs(job), store.settings))
    return overviews


@router.get("/{job_id}")
async def get_job(store: StoreDep, job_id: str) -> JobStatus:
    """The job's status, step by step. One method's failure does not fail the job: look at the steps."""
    return await run_in_threadpool(status_of, store, job_id)  # a plain route waits for a thread again to be validated


def status_of(store: Store, job_id: str) -> JobStatus:
    job = find_job(store, job_id)
    outputs = store.outputs(job)
    return JobStatus.of(
        job,
        outputs,
        store.settings,
        steps=[StepStatus.of(step) for step in job.steps],
        simulation=outputs.spec.simulation,
        has_earlier_verdict=job.has_earlier_verdict,
        verdict_only=outputs.spec.verdict_only,
        results=list(outputs.folders(Kind.IMPUTE)),
        summary=outputs.summary,
        outlook=eta_while_running(store, job, outputs),
    )


@router.post(
    "/{job_id}/methods", status_code=202, max_body_size=MAX_CHOICE_BYTES, responses=problems(400, 401, 413, 429, 507)
)
def add_methods(
    choice: Annotated[MethodChoice, Form()], job: JobDep, store: StoreDep, broker: BrokerDep, caller: CallerDep
) -> JobStatus:
    """Run more methods on the same data. Finished work is kept, and the verdict is reached again."""
    check_key(store.settings, caller)
    lifecycle.add_methods(store, job.id, choice.chosen(job.spec), partial(admit, store), auto=choice.is_auto)
    broker.announce_work()
    return status_of(store, job.id)


@router.post(
    "/{job_id}/results", status_code=202, max_body_size=MAX_CHOICE_BYTES, responses=problems(400, 401, 413, 429, 507)
)
def ask_for_results(
    choice: Annotated[ResultChoice, Form()], job: JobDep, store: StoreDep, broker: BrokerDep, caller: CallerDep
) -> JobStatus:
    """Make the whole results that a large job, or one that stopped after its verdict, has left out.

    Without `results`, a job that stopped after its verdict goes on to all that it would otherwise have done.
    """
    check_key(store.settings, caller)
    lifecycle.ask_for_results(store, job.id, choice, partial(admit, store))
    broker.announce_work()
    return status_of(store, job.id)


@router.post("/{job_id}/resume", status_code=202, responses=problems(401, 413, 429, 507))
def resume_job(job: JobDep, store: StoreDep, broker: BrokerDep, caller: CallerDep) -> JobStatus:
    """Start again whatever was cancelled, or was stopped for lack of room. Finished work is kept."""
    check_key(store.settings, caller)
    lifecycle.resume_job(store, job.id, partial(admit, store))
    broker.announce_work()
    return status_of(store, job.id)


@router.post("/{job_id}/cancel")
def cancel_job(job: JobDep, store: StoreDep) -> JobStatus:
    """Stop the job. What has finished stays. A job that has ended is left as it is.

    If only another pair or a further result was being made, that request is withdrawn, and the job is not cancelled.
    """
    cancelling.cancel_job(store, job.id)
    return status_of(store, job.id)


@router.delete("/{job_id}", status_code=204)
def delete_job(
    job: JobDep,
    store: StoreDep,
    copies: Annotated[bool, Query(description="Also any preview for which you uploaded these counts again.")] = False,
) -> None:
    """Stop the job, and remove its files, the previews of them and the e-mail address for good."""
    discard_previews_of(store, job, copies=copies)
    lifecycle.delete_job(store, job.id)
