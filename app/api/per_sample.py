"""Running a job again on each sample apart, where pooling the samples did harm."""

from functools import partial

from fastapi import APIRouter

from scimc.app.api.schemas import Accepted, problems
from scimc.app.api.submission import only_once, start_job
from scimc.app.dependencies import BrokerDep, CallerDep, ReadResultsDep, StoreDep
from scimc.app.quotas import check_key
from scimc.app.uploads import stored_uploads
from scimc.comparison.spec import JobSpec
from scimc.jobs.outputs import JobOutputs

router = APIRouter(prefix="/jobs/{job_id}", tags=["Jobs"], responses=problems(401, 404, 413, 422, 429, 503, 507))


def erased_by_pooling(outputs: JobOutputs) -> list[str]:
    """The design's columns whose differences a method erased, if running on each sample apart is left to try."""
    verdict, summary = outputs.verdict, outputs.summary
    if not (verdict and summary and summary.design) or outputs.spec.per_sample:
        return []
    if len(_apart(outputs.spec).sample_sizes(summary)) < 2:
        return []
    erased = {effect.column for ranked in verdict.scores for effect in ranked.effects if effect.erased}
    return [title for title in dict.fromkeys(summary.design.columns.values()) if title in erased]


@router.post("/per-sample", status_code=202)
def run_per_sample(results: ReadResultsDep, store: StoreDep, broker: BrokerDep, caller: CallerDep) -> Accepted:
    """Start a new job with this one's data, methods and options, and `per_sample`. Asking twice gives the same job."""
    check_key(store.settings, caller)
    earlier, spec = results.outputs, _apart(results.outputs.spec)
    assert earlier.summary
    spec.check_against(earlier.summary)
    uploads, already_read = stored_uploads(spec, earlier.job_dir), None if spec.simulation else earlier.study_dir
    start = partial(start_job, store, spec, uploads, caller, already_read=already_read)
    job = only_once(store, f"per sample {results.job.id} {spec.model_dump_json()}", start)
    broker.announce_work()
    return Accepted(id=job.id, url=job.url)


def _apart(spec: JobSpec) -> JobSpec:
    return spec.model_copy(update={"per_sample": True, "advised": None, "asked_later": []})
