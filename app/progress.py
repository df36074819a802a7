"""A job's steps, as users follow them."""

from scimc.jobs.outputs import JobOutputs
from scimc.jobs.store import Store
from scimc.jobs.tables import Job
from scimc.worker.eta import Eta, job_eta


def job_progress(job: Job) -> float:
    if job.ended_as:
        return 1
    return sum(step.progress if step.state.is_open else 1 for step in job.steps) / len(job.steps)


def failed_methods(job: Job) -> list[str]:
    failed = (step.subject for step in job.imputations if step.error and not step.state.is_open)
    return list(dict.fromkeys(failed))


def eta_while_running(store: Store, job: Job, outputs: JobOutputs) -> Eta | None:
    if job.ended_as or not outputs.summary:
        return None
    return job_eta(outputs.spec, outputs.summary, job.steps, store.settings.worker_slots, store.input_bytes(job))
