"""A comparison in this very process, one step after another, with its outcomes in memory."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

from scimc.analysis.contrasts import Pair
from scimc.analysis.evaluation import memo_in_memory
from scimc.comparison.contrasts import with_pairs
from scimc.comparison.costs import expected_cost
from scimc.comparison.imputation import Workspace
from scimc.comparison.outcomes import Outcomes
from scimc.comparison.plan import FITS, READ, method_run_by, plan, title_of, turn_of
from scimc.comparison.results import Findings
from scimc.comparison.spec import JobSpec, Kind, StepKey
from scimc.comparison.steps import WORK, Work, impute_to_write
from scimc.data.dataset import Dataset
from scimc.errors import Refusal
from scimc.methods.core.estimate import why_it_cannot_run
from scimc.methods.core.record import Input
from scimc.numerics.threads import at_most_threads, useful_threads

log = logging.getLogger(__name__)


class LocalComparison(Outcomes):
    done: dict[StepKey, Any]

    def __init__(self, spec: JobSpec, dataset: Dataset, memory_bytes: int) -> None:
        spec.check_against(dataset.summary)
        self.spec, self.done, self.memo = spec, {READ: dataset}, memo_in_memory()
        self.errors: dict[StepKey, str] = {}
        self._memory_bytes = memory_bytes

    def outcome(self, kind: Kind, subject: str = "") -> Any:
        return self.done[StepKey(kind, subject)]

    @property
    def findings(self) -> Findings:
        return Findings(self, dict(self.errors))

    def pending(self, kinds: Iterable[Kind] = Kind) -> list[StepKey]:
        wanted = set(kinds)
        steps = sorted(plan(self.spec, self.summary), key=lambda key: turn_of(key, self.ranking))
        return [key for key in steps if key.kind in wanted and key not in self.done and key not in self.errors]

    def check(self, key: StepKey) -> None:
        """Refuse a method that does not apply to these data, or that would not fit the memory."""
        if method := method_run_by(key):
            summary = self.dataset.summary
            cost, samples = expected_cost(key, self.spec, summary), self.spec.sample_sizes(summary)
            if reason := why_it_cannot_run(method, summary, cost, self._memory_bytes, samples):
                raise Refusal(reason)

    def carry_out(self, key: StepKey, workspace: Workspace, work: Work | None = None) -> None:
        self.check(key)
        with at_most_threads(useful_threads(self.dataset.summary.shape.entries)):
            self.done[key] = (work or WORK[key.kind])(self, key.subject, workspace)
        self.forget_what_was_gathered()
        self.spec = self.current_spec

    def refuse_what_cannot_run(self) -> None:
        """At once, so that no method is tested and advised whose result could not be had."""
        for key in self.pending([self.spec.main_fit(self.summary)]):
            try:
                self.check(key)
            except Refusal as refusal:
                self.errors |= {own: str(refusal) for own in self.pending(FITS) if own.subject == key.subject}

    def attempt(self, key: StepKey, workspace: Workspace) -> None:
        """A step's failure costs only that step, and those that need it."""
        if all(need in self.done for need in plan(self.spec, self.summary)[key].needs):
            try:
                self.carry_out(key, workspace)
            except Refusal as refusal:
                self.errors[key] = str(refusal)
            except Exception as error:
                log.error("%s failed", title_of(key), exc_info=error)
                self.errors[key] = f"It met an unexpected error ({type(error).__name__})."
            self.spec = self.current_spec  # a failure may have passed the advice on to another method

    def compare_again(self, pairs: Mapping[str, Pair], workspace: Workspace) -> None:
        """If it is refused or interrupted, the earlier results stand."""
        self.spec, stale = with_pairs(self, pairs)
        for key in stale:
            self.carry_out(key, workspace)

    def impute_alone(self, method_id: str, workspace: Workspace) -> Findings:
        """Only that method, and the count of the groups if it asks for one."""
        key = StepKey(Kind.IMPUTE, method_id)
        self.check(key)
        method = method_run_by(key)
        if method and Input.N_GROUPS in method.needs | method.uses:
            for counting in self.pending([Kind.GROUP]):
                self.carry_out(counting, Workspace())
        self.carry_out(key, workspace, impute_to_write)
        return self.findings
