"""What methods would cost on a job's data, before they are chosen."""

from typing import Annotated, Any

from fastapi import APIRouter, Query

from scimc.app.api.schemas import Estimates, MethodEstimate, problems
from scimc.app.dependencies import ReadResultsDep, StoreDep
from scimc.comparison.costs import expected_cost, result_bytes, seconds_by_matrix
from scimc.comparison.options import MethodChoice, Text, requested_analyses
from scimc.comparison.plan import READ
from scimc.comparison.spec import Kind, StepKey
from scimc.costs import in_turn
from scimc.jobs.machine import memory_budget
from scimc.jobs.tables import State
from scimc.methods.core.choice import Schedule, words_in
from scimc.methods.core.estimate import total_cost, why_it_cannot_run
from scimc.methods.core.registry import all_methods, split_settings
from scimc.worker.eta import job_eta
from scimc.worker.schedule import live_memory

router = APIRouter(prefix="/jobs", tags=["Jobs"], responses=problems(404, 422, 503))


@router.get("/{job_id}/estimates")
def estimate_methods(
    results: ReadResultsDep,
    store: StoreDep,
    methods: Annotated[list[Text] | None, Query(description="As when submitting; `default` if left out.")] = None,
    assignments: Annotated[list[Text] | None, Query(alias="set", description="As when submitting.")] = None,
    verdict: bool = True,
    anew: Annotated[bool, Query(description="For a new job on the same data, not for methods added to this.")] = False,
    per_sample: Annotated[bool, Query(description="Of that new job.")] = False,
    analyses: Annotated[list[Text] | None, Query(description="Of that new job.")] = None,
    verdict_only: Annotated[bool, Query(description="Of that new job.")] = False,
    whole: Annotated[list[Text] | None, Query(alias="results", description="Of that new job.")] = None,
    schedule: Annotated[Schedule | None, Query(description="As when submitting.")] = None,
) -> Estimates:
    """What each method would cost on this job's or preview's data, within a factor of about three."""
    spec, summary, slots = results.outputs.spec, results.outputs.summary, store.settings.worker_slots
    assert summary
    if anew:
        fresh: dict[str, Any] = {"methods": {}, "auto": False, "shortlist": None, "advised": None, "asked_later": []}
        fresh |= {"verdict_only": verdict_only and verdict, "results": words_in(whole or ())}
        fresh |= {"analyses": requested_analyses(analyses or [])}
        spec = spec.model_copy(update=fresh | {"per_sample": per_sample, "schedule": schedule or "default"})
    with store.database.read() as session:
        memory = max(live_memory(session).values(), default=memory_budget(store.settings))
    choice = MethodChoice(methods=methods or ["default"], schedule=schedule)
    entries = choice.model_copy(update={"methods": ["all", *choice.methods], "set": assignments or []}).chosen(spec)
    every = spec.model_copy(update={"methods": entries, "verdict": verdict})
    seconds = seconds_by_matrix(every, summary)
    estimates, samples = {}, spec.sample_sizes(summary)
    largest_run = summary.shape.of_cells(max(samples, default=summary.cells))
    for method in all_methods():
        own = [name for name in entries if split_settings(name)[0] == method.id]  # one for each of its settings
        cost = in_turn(*(total_cost(method, summary.shape, entries[name], samples) for name in own))
        least = in_turn(*(expected_cost(StepKey(every.main_fit(summary), name), every, summary) for name in own))
        estimates[method.id] = MethodEstimate(
            method=method.id,
            seconds=sum(seconds[name] for name in own),
            memory_bytes=int(cost.bytes),
            disk_bytes=sum(result_bytes(name, spec, summary) for name in own),
            refusal=why_it_cannot_run(method, summary, least, memory, samples),
            shortened=any(method.is_shortened(largest_run, entries[name]) for name in own),
            may_time_out=cost.seconds / len(own) > store.settings.step_timeout_seconds,
        )
    chosen = {split_settings(name)[0] for name in choice.chosen(spec)}
    wanted = spec.methods | {name: given for name, given in entries.items() if split_settings(name)[0] in chosen}
    can_run = {method_id for method_id, estimate in estimates.items() if not estimate.refusal}
    runnable = {name: given for name, given in wanted.items() if split_settings(name)[0] in can_run}
    extended = spec.model_copy(update={"methods": runnable, "auto": spec.auto or choice.is_auto, "verdict": verdict})
    finished = (step for step in results.job.steps if step.state is State.SUCCEEDED and (step.key == READ or not anew))
    outlook = job_eta(extended, summary, finished, slots, store.input_bytes(results.job))
    is_sampled = extended.main_fit(summary) is Kind.IMPUTE_SAMPLE
    return Estimates(methods=list(estimates.values()), outlook=outlook, is_sampled=is_sampled)
