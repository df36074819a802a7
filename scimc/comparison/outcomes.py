"""What the finished steps of a comparison have given. Later steps and all results are made from this alone."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cached_property
from typing import Any, NamedTuple

from pydantic import BaseModel

from scimc.analysis.contrasts import Pair, options_with, with_later_pairs
from scimc.analysis.evaluation import AnalysisOptions, Memo
from scimc.analysis.score import Score
from scimc.analysis.scoring import Scored
from scimc.analysis.stored import Kept
from scimc.analysis.verdict.decide import without
from scimc.analysis.verdict.models import Assessment, Verdict
from scimc.arrays import Array
from scimc.comparison.imputation import MethodRun
from scimc.comparison.spec import JobSpec, Kind, StepKey
from scimc.data.blocks import BlockMatrix
from scimc.data.chosen_genes import chosen_in_study, of_chosen_genes
from scimc.data.dataset import Dataset
from scimc.data.study import RAW, TRUTH, Study
from scimc.data.summary import Summary


class GroupCount(BaseModel):
    n_groups: int


class Sample(NamedTuple):
    """The cells on which a large job scores and draws every matrix."""

    cells: Array  # their places in the whole study
    study: Study


class Tested(NamedTuple):
    """What testing one method on hidden data gives. Jobs of format 1 have only the assessment."""

    assessment: Assessment
    kept: Kept
    run: MethodRun | None


class Outcomes(ABC):
    """In Python they are held in memory; a job stores them, and reads back what is asked for."""

    spec: JobSpec
    done: Collection[StepKey]
    errors: Collection[StepKey]  # the steps that failed or were refused
    memo: Memo

    @abstractmethod
    def outcome(self, kind: Kind, subject: str = "") -> Any:
        """What a finished step gave: the `Dataset` for reading, and else what `steps.WORK` returned."""

    @cached_property
    def dataset(self) -> Dataset:
        return self.outcome(Kind.READ)

    @property
    def summary(self) -> Summary | None:
        """Once the files are read."""
        return self.dataset.summary if StepKey(Kind.READ) in self.done else None

    @property
    def has_conditions(self) -> bool:
        return len(self.dataset.summary.conditions) > 1

    @property
    def study(self) -> Study:
        return self.dataset.study

    @cached_property
    def analysed(self) -> Study:
        """The cells that are scored and drawn."""
        return self.outcome(Kind.SAMPLE).study if StepKey(Kind.SAMPLE) in self.done else self.study

    @cached_property
    def written(self) -> Dataset:
        """What downloads are made from: only the chosen genes, if there are such."""
        return of_chosen_genes(self.dataset)

    @cached_property
    def is_sampled(self) -> bool:
        return bool(self.summary and self.spec.is_sampled(self.summary))

    def outcomes(self, kind: Kind) -> dict[str, Any]:
        return {key.subject: self.outcome(kind, key.subject) for key in self.done if key.kind is kind}

    @cached_property
    def n_groups(self) -> int | None:
        if StepKey(Kind.GROUP) in self.done:
            return self.outcome(Kind.GROUP).n_groups
        return self.spec.stated_groups(self.summary) if self.summary else None

    @property
    def analysis_options(self) -> AnalysisOptions:
        """As at the start. Steps use these."""
        spec = self.spec
        return AnalysisOptions(
            self.n_groups or 0, spec.compare, spec.embedding_clusters, spec.seed, spec.compare_conditions, spec.analyses
        )

    @property
    def later_pairs(self) -> dict[str, Pair]:
        """By option, those chosen since the start whose results are there."""
        return {option: recompared.pair for option, recompared in self.outcomes(Kind.COMPARE).items()}

    @property
    def shown_options(self) -> AnalysisOptions:
        return options_with(self.analysis_options, self.later_pairs)

    @cached_property
    def scored(self) -> dict[str, Scored]:
        return with_later_pairs(self.outcomes(Kind.SCORE), self.outcomes(Kind.COMPARE))

    @cached_property
    def runs(self) -> dict[str, MethodRun]:
        """Of the methods that have a whole result."""
        return self._runs(Kind.IMPUTE)

    @cached_property
    def analysed_runs(self) -> dict[str, MethodRun]:
        """Of the results that are scored and drawn."""
        if self.spec.verdict_only:
            return {}
        return self._runs(Kind.IMPUTE_SAMPLE) if self.is_sampled else self.runs

    @cached_property
    def fullest_runs(self) -> dict[str, MethodRun]:
        """Of each method that has run at all: on all cells, or else on the sample, or else on hidden data."""
        fuller = self.analysed_runs | self.runs
        only_tested = (key for key in self.done if key.kind is Kind.TRIAL and key.subject not in fuller)
        runs = fuller | {key.subject: self.outcome(*key).run for key in only_tested}
        return {name: run for name in self.spec.methods if (run := runs.get(name))}

    def _runs(self, kind: Kind) -> dict[str, MethodRun]:
        runs = {name: imputation.run for name, imputation in self.outcomes(kind).items()}
        return {name: runs[name] for name in self.spec.methods if name in runs}

    @cached_property
    def scores(self) -> dict[str, list[Score]]:
        return {name: scored.scores for name, scored in self.scored.items()}

    @cached_property
    def _reached(self) -> Verdict | None:
        """The verdict as its step gave it, before any method ran on all cells."""
        verdict = self.outcomes(Kind.VERDICT).get("")
        # Format 1 also stored a verdict where the raw counts had no rival, which says nothing.
        return verdict if verdict and len(verdict.ranking) > 1 else None

    @property
    def verdict(self) -> Verdict | None:
        """It advises no method that has since failed on all cells, unless that is tried again."""
        verdict = self._reached
        failed = {key.subject for key in self.errors if key.kind is Kind.IMPUTE and key not in self.done} - {RAW}
        if not verdict or failed.isdisjoint(advice.method for advice in verdict.advice):
            return verdict
        labels = {name: run.label if (run := self.fullest_runs.get(name)) else name for name in verdict.ranking}
        return without(failed, verdict, labels, has_conditions=self.has_conditions)

    @property
    def ranking(self) -> list[str]:
        return self._reached.ranking if self._reached else []

    @property
    def current_spec(self) -> JobSpec:
        """With the methods that the screening has chosen and the verdict has advised, as soon as they have."""
        spec = self.spec
        if spec.awaits_shortlist and StepKey(Kind.SHORTLIST) in self.done:
            spec = spec.with_shortlist(self.outcome(Kind.SHORTLIST).methods)
        if spec.follows_advice(self.summary) and self.verdict:
            advised = {advice.method for advice in self.verdict.advice} - {RAW}
            spec = spec.with_advice(name for name in self.ranking if name in advised)
        return spec

    def forget_what_was_gathered(self) -> None:
        """For one that gains steps."""
        for name in ("n_groups", "analysed", "runs", "analysed_runs", "fullest_runs", "scored", "scores", "_reached"):
            vars(self).pop(name, None)

    def matrix(self, name: str) -> BlockMatrix:
        """Of the analysed cells: a method's result, a matrix imputed elsewhere, or the truth."""
        if name == TRUTH and self.analysed.truth:
            return self.analysed.truth
        if name in self.spec.imputed:
            return self.analysed.imputed[name]
        return self.outcome(self.spec.main_fit(self.summary), name).matrix

    def result(self, name: str) -> BlockMatrix:
        """Of all cells and the written genes: a method's result, or a matrix imputed elsewhere."""
        if name in self.spec.imputed:
            matrix = self.study.imputed[name]
        else:
            matrix = self.dataset.counts_by_gene if name == RAW else self.outcome(Kind.IMPUTE, name).matrix
        genes = chosen_in_study(self.dataset.original)
        return matrix if genes is None or matrix.shape[1] == len(genes) else matrix.with_genes(genes)
