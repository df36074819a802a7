"""Which steps a job has, what each waits for, and what each is expected to cost."""

from typing import NamedTuple

from methods.core.estimate import INTERPRETER_BYTES, shape_of, total_cost
from methods.core.record import Cost, Method
from methods.core.registry import get_method
from scimc.jobs.spec import JobSpec, Kind, StepKey
from scimc.matrices.study import RAW, TRUTH
from scimc.matrices.summary import Summary

READ = StepKey(Kind.READ)
VERDICT = StepKey(Kind.VERDICT)


class Prerequisites(NamedTuple):
    needs: tuple[StepKey, ...] = ()  # these must succeed
    awaits: tuple[StepKey, ...] = ()  # these must only end


def plan(spec: JobSpec, summary: Summary | None) -> dict[StepKey, Prerequisites]:
    """Each step comes after its prerequisites. Reading the data can add steps, but never removes one."""
    steps = {StepKey(Kind.SIMULATE): Prerequisites()} if spec.simulation else {}
    steps[READ] = Prerequisites(tuple(steps))
    if not spec.methods:
        return steps

    prepared: tuple[StepKey, ...] = (READ,)
    if summary and not summary.groups and not spec.clusters:
        steps[StepKey(Kind.GROUP)] = Prerequisites(prepared)
        prepared = (StepKey(Kind.GROUP),)

    sources: dict[str, tuple[StepKey, ...]] = {}
    for method_id in spec.methods:
        steps[StepKey(Kind.IMPUTE, method_id)] = Prerequisites(prepared)
        sources[method_id] = (StepKey(Kind.IMPUTE, method_id),)
    sources |= dict.fromkeys(spec.imputed, prepared)
    if summary and TRUTH in summary.inputs:
        sources[TRUTH] = prepared
    for kind in (Kind.SCORE, Kind.EMBED):
        steps |= {StepKey(kind, name): Prerequisites(source) for name, source in sources.items()}

    if spec.verdict:
        hide = StepKey(Kind.HIDE)
        trials = {StepKey(Kind.TRIAL, name): Prerequisites((hide, *sources[name])) for name in spec.methods}
        steps |= {hide: Prerequisites(prepared), **trials}
        steps[VERDICT] = Prerequisites((StepKey(Kind.TRIAL, RAW),), awaits=tuple(trials))
    return steps


def method_run_by(key: StepKey) -> Method | None:
    return get_method(key.subject) if key.kind in (Kind.IMPUTE, Kind.TRIAL) else None


def expected_cost(key: StepKey, spec: JobSpec, summary: Summary | None) -> Cost:
    if summary is None or key.kind is Kind.VERDICT:
        return Cost(0, INTERPRETER_BYTES)
    shape = shape_of(summary)
    if method := method_run_by(key):
        return total_cost(method, shape, spec.methods[method.id])
    # The analyses hold the counts and a few copies of the variable genes.
    memory = INTERPRETER_BYTES + 24 * shape.nonzeros + 12 * shape.cells * min(shape.genes, 2000)
    if key.kind is Kind.EMBED:
        return Cost(2 + 2e-3 * min(shape.cells, 5000) + 2e-8 * shape.entries, memory)
    return Cost(0.5 + 1e-7 * shape.entries, memory)


def expected_disk_bytes(key: StepKey, spec: JobSpec, summary: Summary | None) -> int:
    """Of the steps that leave large files: a dense result, or a simulation and its dense truth."""
    if key.kind is Kind.SIMULATE and spec.simulation:
        return 8 * spec.simulation.cells * spec.simulation.genes
    return 4 * shape_of(summary).entries if summary and key.kind is Kind.IMPUTE and key.subject != RAW else 0


def expected_job_seconds(spec: JobSpec, summary: Summary) -> dict[str, float]:
    """CPU seconds by matrix, from imputing it to drawing it."""
    seconds: dict[str, float] = {}
    for key in plan(spec, summary):
        if key.subject:
            seconds[key.subject] = seconds.get(key.subject, 0) + expected_cost(key, spec, summary).seconds
    return seconds
