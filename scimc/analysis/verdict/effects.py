"""How much of each column's real differences a result keeps.

A contrast holds one level of a column against its other levels, among all cells or within one cell type. Each half of
the cells chooses the genes that differ, from all its counts. The other half, which is free of the bias of choosing,
says by how much: in the counts that the methods were given, and in the result. Fold changes are of linear means.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from scimc.analysis.verdict.groupings import Grouping, RawCounts, membership
from scimc.analysis.verdict.models import KEPT_ENOUGH, Effect
from scimc.arrays import Array, Sparse
from scimc.data.blocks import BlockMatrix

FEWEST_CELLS = 5  # on each side of a contrast, in each half
FEWEST_CELLS_BEHIND = 3  # a gene's higher level
WIDEST_FOLD = 64  # beyond it a gene is simply off, and how far off does not matter
CHOOSING_Z = 4
SMALLEST_CHANGE = 0.5  # log2
REAL_Z = 4.5  # of the chosen genes together, in the other half
CHANCE = 0.05  # that noise in the raw counts passes for a loss, in any of a column's contrasts
# A single gene is erased if it changes twofold and the result keeps under half of that, clearly and in both halves.
ERASED_CHANGE, ERASED_SHARE, ERASED_Z = 1, 0.5, 3
GENES_NAMED = 10


@dataclass(frozen=True)
class Contrasts:
    """Those that are real, and the genes that were chosen for them. Cells are the trial's and genes the study's."""

    titles: Array  # of every column that groups the cells, with a real contrast or not
    halves: Array  # each cell's, 0 or 1
    # For each contrast:
    columns: Array  # its place in `titles`
    levels: Array
    strata: Array  # the cell type or cluster within which it lies; "" among all cells
    sides: Array  # contrasts by cells: 1 for the level, -1 for the rest, 0 for neither
    # For each choice of a gene:
    contrasts: Array
    genes: Array
    choosers: Array  # the half that chose it
    changes: Array  # choices by halves: log2 fold changes in the counts that the methods were given
    errors: Array  # their standard errors
    floors: Array  # what is added to both sides' shares


class _Changes(NamedTuple):
    """Levels by genes, in one half of the cells."""

    changes: Array
    errors: Array
    floors: Array
    own: Array  # the level's shares
    others: Array
    clear: Array


def find_contrasts(
    raw: RawCounts,
    given: RawCounts,
    groupings: list[Grouping],
    strata: Array,
    stratum_names: Array,
    rng: np.random.Generator,
) -> Contrasts:
    """They are found in the `raw` counts, and measured in those that the methods are `given`."""
    halves = np.zeros(len(strata), np.int8)
    halves[np.lexsort((rng.random(len(strata)), strata, *(grouping.codes for grouping in groupings)))[::2]] = 1
    parts = [("", np.ones(len(strata), bool)), *((name, strata == place) for place, name in enumerate(stratum_names))]
    found: dict[str, list[Array]] = {field.name: [] for field in fields(Contrasts)[2:]}
    for column, grouping in enumerate(groupings):
        for stratum, within in parts:
            codes = np.where(within, grouping.codes, -1)
            for level, side, choices in _real_contrasts(raw, given, grouping, codes, halves):
                number = np.full(len(choices["genes"]), len(found["sides"]))
                about = {"columns": [column], "levels": [level], "strata": [stratum], "sides": [side]}
                for name, values in (about | choices | {"contrasts": number}).items():
                    found[name].append(np.asarray(values))
    joined = {name: np.concatenate(values) if values else np.empty(0, np.intp) for name, values in found.items()}
    return Contrasts(np.array([grouping.title for grouping in groupings], str), halves, **joined)


def _real_contrasts(
    raw: RawCounts, given: RawCounts, grouping: Grouping, codes: Array, halves: Array
) -> Iterator[tuple[str, Array, dict[str, Array]]]:
    members = [membership(np.where(halves == half, codes, -1), len(grouping.levels) + 1) for half in (0, 1)]
    sizes = np.array([half.sum(axis=1) for half in members])
    is_large = np.minimum(sizes, sizes.sum(axis=1, keepdims=True) - sizes).min(axis=0) >= FEWEST_CELLS
    # Of two levels, each is the other's mirror.
    levels = np.flatnonzero(is_large[:-1])[: 1 if np.count_nonzero(sizes.sum(axis=0)) == 2 else None]
    if not len(levels):
        return
    by_half, as_given = [_changes(raw, half, levels) for half in members], list[_Changes]()
    scores = _scores(raw, np.where(codes >= 0, halves, -1), by_half)
    for row, level in enumerate(levels):
        choosers, genes = np.nonzero([half.clear[row] for half in by_half])
        side = np.where(codes == level, 1, np.where(codes >= 0, -1, 0)).astype(np.int8)
        if len(genes) and _is_real(scores[:, row], side, halves):
            as_given = as_given or [_changes(given, half, levels) for half in members]
            facts = {
                name: np.stack([getattr(half, name)[row, genes] for half in as_given], axis=1)
                for name in ("changes", "errors", "floors")
            }
            yield grouping.levels[level], side, {"genes": genes, "choosers": choosers, **facts}


def _changes(raw: RawCounts, members: Sparse, levels: Array) -> _Changes:
    everyone = raw.pseudobulk(members)
    own, others = (side.take(levels) for side in (everyone, everyone.others()))
    floors = np.maximum(
        0.5 / np.minimum(own.totals, others.totals), np.maximum(own.shares, others.shares) / WIDEST_FOLD
    )
    seen = _log_ratios(own.shares, others.shares, floors)
    errors = np.sqrt(sum(side.variances / (side.shares + floors) ** 2 for side in (own, others))) / np.log(2)
    behind = np.where(seen > 0, own.cells_behind, others.cells_behind)
    clear = (np.abs(seen) > CHOOSING_Z * errors) & (behind >= FEWEST_CELLS_BEHIND)
    true = _log_ratios(raw.before_dropout(own.shares), raw.before_dropout(others.shares), floors)
    changes = np.where(np.abs(true) < np.abs(seen), true, seen)
    return _Changes(changes, errors, floors, own.shares, others.shares, clear & (np.abs(changes) > SMALLEST_CHANGE))


def _log_ratios(own: Array, others: Array, floors: Array) -> Array:
    return np.log2((own + floors) / (others + floors))


def _scores(raw: RawCounts, halves: Array, by_half: list[_Changes]) -> Array:
    """Cells by levels: each cell's score on all the genes that the other half chose."""
    scores = np.zeros((len(halves), len(by_half[0].clear)))
    for half, choosing in enumerate(reversed(by_half)):
        weights = np.where(choosing.clear, choosing.changes / (choosing.own + choosing.others + choosing.floors), 0)
        cells = np.flatnonzero(halves == half)
        scores[cells] = raw.counts[cells] @ weights.T.astype(np.float32) / raw.totals[cells, None]
    return scores


def _is_real(scores: Array, side: Array, halves: Array) -> bool:
    """Genes vary together, so the error of their sum comes from the cells."""
    gap = variance = 0.0
    for half in (0, 1):
        own, others = (scores[(halves == half) & (side == which)] for which in (1, -1))
        gap += own.mean() - others.mean()
        # A few cells may be alike by chance, so the smaller side is given at least the larger one's spread.
        smaller, larger = sorted((own, others), key=len)
        variance += max(smaller.var(ddof=1), larger.var(ddof=1)) / len(smaller) + larger.var(ddof=1) / len(larger)
    return bool(gap > REAL_Z * np.sqrt(variance))


def measure_effects(contrasts: Contrasts, raw: RawCounts, result: BlockMatrix, names: list[str]) -> list[Effect]:
    """One for each column. `result` is of the trial's cells, and `names` are what to call the genes."""
    found = _changes_in(result, contrasts, raw) if len(contrasts.genes) else contrasts.changes
    return [_effect(contrasts, column, found, names) for column in range(len(contrasts.titles))]


def _changes_in(result: BlockMatrix, contrasts: Contrasts, raw: RawCounts) -> Array:
    """Choices by halves."""
    masks = [(contrasts.sides == side) & (contrasts.halves == half) for side in (1, -1) for half in (0, 1)]
    members = sparse.csr_array(np.vstack(masks)).astype(np.float32)
    shares = raw.group_sums(members, result) / (members @ raw.totals)[:, None].astype(np.float32)
    own, others = shares.reshape(2, 2, len(contrasts.sides), -1)[:, :, contrasts.contrasts, contrasts.genes]
    return _log_ratios(own.T, others.T, contrasts.floors)


def _effect(contrasts: Contrasts, column: int, found: Array, names: list[str]) -> Effect:
    title, own = str(contrasts.titles[column]), np.flatnonzero(contrasts.columns[contrasts.contrasts] == column)
    if not len(own):
        return Effect(column=title, kept=None)
    choosing, judging = (own, contrasts.choosers[own]), (own, 1 - contrasts.choosers[own])
    weights, real, errors = contrasts.changes[choosing], contrasts.changes[judging], contrasts.errors[judging]
    numbers, places = np.unique(contrasts.contrasts[own], return_inverse=True)
    # The slope of the result's changes on the raw ones, with the choosing half's as the instrument.
    wholes, parts, variances = (
        np.bincount(places, weights * term) for term in (real, found[judging], weights * errors**2)
    )
    shares, noise = parts / np.maximum(wholes, 1e-9), np.sqrt(variances) / np.maximum(wholes, 1e-9)
    margins = -special.ndtri(CHANCE / len(numbers)) * noise
    is_telling = margins < np.maximum(1 - KEPT_ENOUGH, 1 - shares)
    worst = int(np.argmin(np.where(is_telling, shares, np.inf)))
    overall = float(parts.sum() / max(wholes.sum(), 1e-9))

    signs = np.sign(weights)
    losses = signs * (real - found[judging]) / errors
    is_erased = (losses > ERASED_Z) & np.all(
        [
            (signs * contrasts.changes[half] > ERASED_CHANGE)
            & (signs * found[half] < ERASED_SHARE * signs * contrasts.changes[half])
            for half in (choosing, judging)
        ],
        axis=0,
    )

    def named(among: Array) -> list[str]:
        genes = contrasts.genes[own][among][np.argsort(-losses[among], kind="stable")]
        return [names[gene] for gene in dict.fromkeys(genes.tolist())]

    erased = named(is_erased)
    common = {"column": title, "n_genes": len(set(contrasts.genes[own])), "n_erased": len(erased)}
    if not is_telling[worst] or overall < shares[worst]:
        return Effect(kept=overall, genes=list(dict.fromkeys(erased + named(losses > 1)))[:GENES_NAMED], **common)
    return Effect(
        kept=float(shares[worst]),
        level=str(contrasts.levels[numbers[worst]]),
        within=str(contrasts.strata[numbers[worst]]) or None,
        genes=list(dict.fromkeys(erased + named((places == worst) & (losses > 1))))[:GENES_NAMED],
        **common,
    )
