"""The work of each kind of step, from objects to an object. Python, the command line and workers all call this."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from scimc.analysis.contrasts import Recompared, recompare
from scimc.analysis.embeddings import embed_matrix
from scimc.analysis.evaluation import Evaluation
from scimc.analysis.groups import estimate_groups
from scimc.analysis.sample import choose_cells, of_cells
from scimc.analysis.scoring import Scored, roles_given_away, score_matrix
from scimc.analysis.stored import Kept
from scimc.analysis.verdict.decide import decide
from scimc.analysis.verdict.errors import cell_errors
from scimc.analysis.verdict.models import Verdict
from scimc.arrays import Array, no_progress, within
from scimc.comparison.imputation import Imputation, Workspace, impute_study
from scimc.comparison.outcomes import GroupCount, Outcomes, Sample, Tested
from scimc.comparison.packing import rounded
from scimc.comparison.screening import Screened, Shortlist, parameters_of, screening_trial, shortlist, why_not_screened
from scimc.comparison.spec import Kind
from scimc.data.blocks import BlockMatrix
from scimc.data.chosen_genes import chosen_in_study
from scimc.data.study import Study
from scimc.errors import NotApplicable
from scimc.methods.core.registry import get_method

# The trial needs numba, whose import would double the time of a small imputation.
if TYPE_CHECKING:
    from scimc.analysis.verdict.trial import Trial


def _count_groups(outcomes: Outcomes, _: str, workspace: Workspace) -> GroupCount:
    return GroupCount(n_groups=estimate_groups(outcomes.study, outcomes.spec.seed))


def _take_sample(outcomes: Outcomes, _: str, workspace: Workspace) -> Sample:
    """The verdict's cells, with nothing hidden. Their dense matrices are kept, since each is read many times."""
    cells = choose_cells(outcomes.study, np.random.default_rng(outcomes.spec.seed))
    study = of_cells(outcomes.study, cells)
    imputed = {name: workspace.keep(matrix, no_progress) for name, matrix in study.imputed.items()}
    return Sample(
        cells, replace(study, truth=study.truth and workspace.keep(study.truth, no_progress), imputed=imputed)
    )


def _fit(outcomes: Outcomes, method_id: str, workspace: Workspace, study: Study, genes: Array | None) -> Imputation:
    spec = outcomes.spec
    return impute_study(
        get_method(method_id),
        study,
        spec.methods[method_id],
        workspace,
        n_groups=outcomes.n_groups,
        seed=spec.seed,
        per_sample=spec.per_sample,
        genes=genes,
    )


def impute_to_write(outcomes: Outcomes, method_id: str, workspace: Workspace) -> Imputation:
    """Only the genes that are written are computed."""
    return _fit(outcomes, method_id, workspace, outcomes.study, chosen_in_study(outcomes.dataset.original))


def _impute(outcomes: Outcomes, method_id: str, workspace: Workspace) -> Imputation:
    """A result that may be scored needs all its genes."""
    if outcomes.is_sampled:
        return impute_to_write(outcomes, method_id, workspace)
    return _fit(outcomes, method_id, workspace, outcomes.study, None)


def _impute_part(outcomes: Outcomes, method_id: str, workspace: Workspace, part: Study) -> Imputation:
    run, matrix = _fit(outcomes, method_id, workspace, part, None)
    return Imputation(run.model_copy(update={"is_whole": False}), matrix)


def _impute_sample(outcomes: Outcomes, method_id: str, workspace: Workspace) -> Imputation:
    """Rounded as a job stores it, so that Python gives the same scores."""
    rounding = replace(workspace, keep=lambda matrix, progress: workspace.keep(matrix.map(rounded), progress))
    return _impute_part(outcomes, method_id, rounding, outcomes.analysed)


def _evaluation(outcomes: Outcomes, name: str) -> Evaluation:
    whole = outcomes.study if outcomes.is_sampled else None
    return Evaluation(outcomes.analysed, outcomes.matrix(name), outcomes.analysis_options, outcomes.memo, name, whole)


def _score(outcomes: Outcomes, name: str, workspace: Workspace) -> Scored:
    run = outcomes.analysed_runs.get(name)
    given_away = roles_given_away(outcomes.analysed, run.design_used) if run else set()
    return score_matrix(_evaluation(outcomes, name), workspace.progress, given_away)


def _compare_again(outcomes: Outcomes, option: str, workspace: Workspace) -> Recompared:
    views = {name: _evaluation(outcomes, name) for name in outcomes.scored}
    earlier = outcomes.outcomes(Kind.COMPARE).get(option)
    return recompare(views, option, outcomes.spec.compared_later[option], earlier, workspace.progress)


def _embed(outcomes: Outcomes, name: str, workspace: Workspace) -> Kept:
    assert outcomes.summary
    with_tsne = outcomes.spec.draws_tsne(outcomes.summary)
    return embed_matrix(_evaluation(outcomes, name), ("umap", "tsne") if with_tsne else ("umap",), workspace.progress)


def _hide(outcomes: Outcomes, _: str, workspace: Workspace) -> "Trial":
    from scimc.analysis.verdict.trial import design_trial

    return design_trial(outcomes.study, outcomes.analysis_options.n_groups, outcomes.spec.seed, workspace.progress)


def _screen(outcomes: Outcomes, name: str, workspace: Workspace) -> Screened:
    """That a method cannot handle the sample is a finding of the screening, and no failure of the job."""
    if reason := why_not_screened(name):
        return Screened(reason=reason)
    seed, n_groups = outcomes.spec.seed, outcomes.analysis_options.n_groups
    trial = screening_trial(outcomes.outcome(Kind.HIDE), len(outcomes.study.genes), n_groups, seed)
    workspace = Workspace(device=workspace.device, progress=workspace.progress)
    try:
        result = impute_study(
            get_method(name), trial.study, parameters_of(name), workspace, n_groups=n_groups, seed=seed
        ).matrix
    except NotApplicable as reason:
        return Screened(reason=str(reason))
    n_copies = len(trial.marking.decoys) + len(trial.marking.planted)
    errors = cell_errors(trial.marking, BlockMatrix((result.shape[0], result.shape[1] - n_copies), result.read))
    return Screened(error=max(float(errors.mean()), 0) ** 0.5)


def _shortlist(outcomes: Outcomes, _: str, workspace: Workspace) -> Shortlist:
    if not (chosen := shortlist(outcomes.outcomes(Kind.SCREEN), outcomes.spec.schedule)).methods:
        raise NotApplicable("No method could be screened on these data.")
    return chosen


def _try_method(outcomes: Outcomes, method_id: str, workspace: Workspace) -> Tested:
    """Its result is needed only until it is marked, and takes no disk."""
    from scimc.analysis.verdict.assess import mark

    trial = outcomes.outcome(Kind.HIDE)
    workspace = Workspace(device=workspace.device, progress=within(workspace.progress, 0, 0.9))
    run, on_trial = _impute_part(outcomes, method_id, workspace, trial.study)
    return Tested(*mark(trial, on_trial), run)


def _decide(outcomes: Outcomes, _: str, workspace: Workspace) -> Verdict:
    tested = outcomes.outcomes(Kind.TRIAL)
    assessments = {name: tested[name].assessment for name in outcomes.spec.methods if name in tested}
    unranked = dict.fromkeys(outcomes.spec.imputed, "It was imputed elsewhere, and cannot be run again on hidden data.")
    unranked |= {name: "It gave no result." for name in outcomes.spec.methods if name not in assessments}
    labels = {method_id: run.label for method_id, run in outcomes.fullest_runs.items()}
    diagnosis = outcomes.outcome(Kind.HIDE).diagnosis
    verdict = decide(diagnosis, assessments, labels, unranked, has_conditions=outcomes.has_conditions)
    shortened = [name for name in verdict.ranking if outcomes.fullest_runs[name].shortened]
    return verdict.model_copy(update={"shortened": shortened})


Work: TypeAlias = Callable[[Outcomes, str, Workspace], Any]
WORK: dict[Kind, Work] = {
    Kind.GROUP: _count_groups,
    Kind.SAMPLE: _take_sample,
    Kind.IMPUTE: _impute,
    Kind.IMPUTE_SAMPLE: _impute_sample,
    Kind.SCORE: _score,
    Kind.COMPARE: _compare_again,
    Kind.EMBED: _embed,
    Kind.HIDE: _hide,
    Kind.SCREEN: _screen,
    Kind.SHORTLIST: _shortlist,
    Kind.TRIAL: _try_method,
    Kind.VERDICT: _decide,
}
