"""Marks one method's result on the trial. It never learns whose that is."""

from dataclasses import replace

import numpy as np
from scipy import sparse, special

from scimc.analysis.evaluation import AnalysisOptions, Evaluation
from scimc.analysis.metric import get_metric
from scimc.analysis.metrics.protein import has_protein
from scimc.analysis.scoring import measure
from scimc.analysis.verdict.batches import batch_fit
from scimc.analysis.verdict.clusterings import mark_clusterings
from scimc.analysis.verdict.effects import measure_effects
from scimc.analysis.verdict.errors import cell_errors
from scimc.analysis.verdict.gene_marks import GENE_MARKS, Marked
from scimc.analysis.verdict.gene_tests import mark_genes
from scimc.analysis.verdict.likelihood import cell_likelihoods
from scimc.analysis.verdict.models import PROTEIN_SCORE, Assessment
from scimc.analysis.verdict.orders import mark_orders
from scimc.analysis.verdict.places import find_places
from scimc.analysis.verdict.planting import share_surviving
from scimc.analysis.verdict.probes import Probes, group_members, outside_over_inside
from scimc.analysis.verdict.relations import correlation_errors
from scimc.analysis.verdict.trial import Trial
from scimc.arrays import Array
from scimc.data.blocks import BlockMatrix
from scimc.data.elementary import log1p
from scimc.data.units import Units
from scimc.numerics.linalg.decomposition import pca
from scimc.numerics.neighbours.dense import nearest_neighbours
from scimc.numerics.statistics.correlation import row_ranks, unit_rows

SIGNIFICANCE = 0.05  # before Bonferroni's correction
FLAT_SPREAD = 1e-3  # on the log scale
COMPONENTS = 20
NEIGHBOURS = 10
GENES_NAMED = 5


def mark(trial: Trial, on_trial: BlockMatrix) -> Marked:
    """The method as a whole, and each gene."""
    result = _without_copies(trial, on_trial)
    genes = mark_genes(trial, result)
    leaking = np.argsort(-genes["leak"], kind="stable")[: np.count_nonzero(genes["leak"])]
    leaks = {"n_leaking": len(leaking), "leaking": [trial.gene_names[gene] for gene in leaking[:GENES_NAMED]]}
    return Marked(_assess(trial, on_trial, result).model_copy(update=leaks), {GENE_MARKS: genes})


def assess(trial: Trial, on_trial: BlockMatrix) -> Assessment:
    return _assess(trial, on_trial, _without_copies(trial, on_trial))


def _assess(trial: Trial, on_trial: BlockMatrix, result: BlockMatrix) -> Assessment:
    """Cells are scaled to one total first, so no rescaling changes the marks."""
    marking, probes, n_genes = trial.marking, trial.probes, len(trial.sample.genes)
    units = Units(depth=float(marking.depth))
    decoys, planted = np.hsplit(on_trial.read(slice(n_genes, on_trial.shape[1])), [len(marking.decoys)])
    totals = result.cell_totals
    decoy_ranks = unit_rows(row_ranks(sparse.csr_array(units.apply_to_block(decoys, totals).T)))

    probed = units.apply_to_block(result.take(np.concatenate([probes.variable_genes, probes.markers])), totals)
    variable, markers = log1p(probed[:, : len(probes.variable_genes)]), probed[:, len(probes.variable_genes) :]
    likelihoods, places = cell_likelihoods(trial, result), find_places(trial)
    # With the columns and the protein that no method saw, on the scale of the counts that it did.
    seen = replace(trial.sample, counts=trial.shown)
    view = Evaluation(seen, result, AnalysisOptions(max(len(probes.group_names), 2)))
    return Assessment(
        cell_errors=cell_errors(marking, result).tolist(),
        flat=bool(variable.std(axis=0, dtype=np.float64).max() < FLAT_SPREAD),
        false_genes=_false_genes(decoy_ranks, probes, n_genes),
        false_correlations=_false_correlations(decoy_ranks),
        marker_leak=_marker_leak(markers, probes),
        variance_lost=_variance_lost(variable, probes),
        absorbed=_absorbed(variable, probes),
        clusterings=mark_clusterings(view, places.hidden),
        orders=mark_orders(view, places) if trial.diagnosis.is_continuum else {},
        correlation_errors=_correlation_errors(trial, result, units),
        effects=trial.contrasts and measure_effects(trial.contrasts, trial.given, result, trial.gene_names),
        batch_fit=batch_fit(view),
        cell_likelihoods=[] if likelihoods is None else likelihoods.tolist(),
        protein=measure(get_metric(PROTEIN_SCORE), view) if has_protein(view) else None,
        planted_kept=share_surviving(trial.study.counts, planted, totals, marking.is_changed) if planted.size else None,
    )


def _without_copies(trial: Trial, on_trial: BlockMatrix) -> BlockMatrix:
    return BlockMatrix((on_trial.shape[0], len(trial.sample.genes)), on_trial.read)


def _correlation_errors(trial: Trial, result: BlockMatrix, units: Units) -> list[float]:
    marking = trial.marking
    if not len(marking.related):
        return []
    logs = log1p(units.apply_to_block(result.take(marking.scored_genes[marking.related]), result.cell_totals))
    return correlation_errors(logs, marking.weights[:, marking.related], marking.correlations)


def _false_genes(decoy_ranks: Array, probes: Probes, n_genes: int) -> float | None:
    """The share of decoys that Kruskal and Wallis's test finds to differ between the groups."""
    n_groups, grouped = len(probes.group_names), probes.groups >= 0
    if n_groups < 2:
        return None
    ranks = unit_rows(decoy_ranks[:, grouped])
    members = group_members(probes.groups, n_groups, grouped)[:, grouped]
    statistics = (grouped.sum() - 1) * ((ranks @ members.T) ** 2 / members.sum(axis=1)).sum(axis=1)
    return float(np.mean(special.chdtrc(n_groups - 1, statistics) < SIGNIFICANCE / n_genes))


def _false_correlations(decoy_ranks: Array) -> float:
    """The share of pairs of decoys whose Spearman correlation is significant."""
    n_decoys, n_cells = decoy_ranks.shape
    squared = (decoy_ranks @ decoy_ranks.T)[np.triu_indices(n_decoys, 1)] ** 2
    p_values = special.betainc((n_cells - 2) / 2, 0.5, np.clip(1 - squared.astype(np.float64), 0, 1))
    return float(np.mean(p_values < SIGNIFICANCE / len(p_values)))


def _marker_leak(markers: Array, probes: Probes) -> float | None:
    """How far, on average, a marker's level in the other groups has moved towards its level in its own."""
    if not len(probes.markers):
        return None
    members = group_members(probes.groups, len(probes.group_names), probes.judging)
    levels = members @ markers / members.sum(axis=1, keepdims=True)
    ratios = outside_over_inside(levels)[probes.marker_groups, np.arange(len(probes.markers))]
    return float(np.clip(1 - (1 - ratios).sum() / (1 - probes.marker_ratios).sum(), 0, 1))


def _variance_lost(variable: Array, probes: Probes) -> float | None:
    real = probes.variances.sum()
    if real <= 0:
        return None
    return float(np.clip(1 - variable[probes.judging].var(axis=0).sum() / real, 0, 1))


def _absorbed(variable: Array, probes: Probes) -> dict[str, float]:
    """For each group of at most half of the cells, the share of it whose neighbours are mostly of other groups."""
    grouped = probes.groups >= 0
    groups = probes.groups[grouped]
    if len(probes.group_names) < 2:
        return {}
    points = pca(variable[grouped], COMPONENTS, np.random.default_rng(0))
    alike = groups[nearest_neighbours(points, NEIGHBOURS, include_self=False).indices] == groups[:, None]
    return {
        str(probes.group_names[group]): float(np.mean(alike[groups == group, : size - 1].mean(axis=1) < 0.5))
        for group, size in enumerate(np.bincount(groups))
        if size <= len(groups) / 2
    }
