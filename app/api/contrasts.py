"""Choosing other groups or conditions to compare."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Form

from scimc.app.api.jobs import MAX_CHOICE_BYTES, status_of
from scimc.app.api.schemas import JobStatus, problems
from scimc.app.dependencies import BrokerDep, CallerDep, JobDep, StoreDep
from scimc.app.quotas import admit, check_key
from scimc.comparison.contrasts import ContrastChoice
from scimc.worker.contrasts import compare_again

router = APIRouter(prefix="/jobs", tags=["Jobs"], responses=problems(400, 401, 404, 413, 422, 429, 503))


@router.post("/{job_id}/compare", status_code=202, max_body_size=MAX_CHOICE_BYTES)
def compare(
    choice: Annotated[ContrastChoice, Form()], job: JobDep, store: StoreDep, broker: BrokerDep, caller: CallerDep
) -> JobStatus:
    """Test genes between other groups or other conditions, without imputing again.

    The job runs until their scores, tables and figures have replaced the earlier ones, which stay if it is cancelled.
    """
    check_key(store.settings, caller)
    compare_again(store, job.id, choice.pairs(), partial(admit, store))
    broker.announce_work()
    return status_of(store, job.id)
