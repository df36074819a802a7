"""The damaged copy of a study that every method runs on once more, and the key that it is marked against."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from scimc.analysis.sample import SAMPLE_CELLS, choose_cells, of_cells
from scimc.analysis.verdict import hiding
from scimc.analysis.verdict.diagnosis import HIDDEN_SHARE, diagnose, size_of_one
from scimc.analysis.verdict.effects import Contrasts, find_contrasts
from scimc.analysis.verdict.groupings import RawCounts, groupings_of
from scimc.analysis.verdict.models import DataKind, Diagnosis, Protocol
from scimc.analysis.verdict.planting import plant_change
from scimc.analysis.verdict.probes import Probes, choose_probes, find_groups, shuffled_copies
from scimc.analysis.verdict.relations import true_correlations
from scimc.analysis.verdict.sizes import SCORED_ENTRIES
from scimc.arrays import Array, Progress, Sparse, no_progress
from scimc.data.genes import display_names
from scimc.data.roles import DESIGN_ROLES
from scimc.data.study import Bulk, Study
from scimc.data.units import cell_totals
from scimc.errors import NotApplicable
from scimc.numerics.statistics.dropout_model import fit_clusters, fit_one_population

MIN_CELLS, MIN_GENES = 20, 20
CAPPING_ROUNDS = 20  # of sharing out among the other genes what a chance of over 1 would waste


def _none() -> Array:
    return np.empty(0, np.intp)


@dataclass(frozen=True)
class Marking:
    """A cell's squared error is the sum of `weights * (log value - targets)^2` over the scored genes, less `noise`."""

    cells: Array  # the trial's cells, as places in the study
    decoys: Array  # the genes whose shuffled copies follow the study's genes in the trial
    scored_genes: Array
    targets: Array
    weights: Array
    noise: Array
    depth: Array
    # Trials of format 1 lack these.
    planted: Array = field(default_factory=_none)  # the genes whose changed copies follow the decoys
    is_changed: Array = field(default_factory=_none)  # in each cell
    dropout_curve: Array = field(default_factory=_none)
    related: Array = field(default_factory=_none)  # places among the scored genes
    correlations: Array = field(default_factory=_none)  # their true ones, as the key estimates them

    def in_counts(self, counts: Sparse, sample: Study) -> RawCounts:
        """The sample's counts, or those that were left of them, in units of one count."""
        return RawCounts(counts / size_of_one(sample.counts), self.dropout_curve)


@dataclass(frozen=True)
class Trial:
    study: Study  # all that a method is given: the design, but no labels, times or truth
    sample: Study  # the same cells as they were read, for those who mark
    marking: Marking
    probes: Probes
    diagnosis: Diagnosis
    contrasts: Contrasts | None  # trials of format 1 have none

    @cached_property
    def shown(self) -> Sparse:
        """The counts that were left, without the copies of genes."""
        return self.study.counts[:, : len(self.sample.genes)]

    @cached_property
    def hidden(self) -> sparse.csc_array:
        return sparse.csc_array(self.sample.counts - self.shown)

    @cached_property
    def gene_names(self) -> list[str]:
        return display_names(self.sample)

    @cached_property
    def given(self) -> RawCounts:
        """What a result is held against, to see what it keeps: a method cannot keep what it was never shown."""
        return _as_given(self.shown, self.sample, self.marking, self.diagnosis)


def design_trial(study: Study, n_groups: int, seed: int, progress: Progress = no_progress) -> Trial:
    """Diagnose a sample, hide some of it, add copies of genes, and find the real effects. The truth is never read."""
    rng = np.random.default_rng(seed)
    cells = choose_cells(study, rng, SAMPLE_CELLS)
    sample = of_cells(study, cells)
    has_counts = np.flatnonzero(cell_totals(sample.counts))
    cells, sample = cells[has_counts], of_cells(sample, has_counts)
    counts = sample.counts.copy()
    counts.eliminate_zeros()
    sample = replace(sample, counts=counts)
    scored, stands_for = _choose_genes(counts, rng)
    if len(cells) < MIN_CELLS or len(scored) < MIN_GENES:
        raise NotApplicable(
            f"A verdict needs at least {MIN_CELLS} cells and {MIN_GENES} genes with counts; "
            f"these data have {len(cells)} and {len(scored)}."
        )

    population = fit_one_population(counts[:, scored].toarray() / size_of_one(counts), rng, dropouts=True)
    progress(0.25)
    model = fit_clusters(population, rng)
    diagnosis = diagnose(counts, population, model, rng)
    progress(0.55)

    share = HIDDEN_SHARE[diagnosis.protocol]
    if diagnosis.protocol is Protocol.MOLECULES:
        left = hiding.thin(counts, share, rng)
        key = hiding.molecules_key(counts, left, scored, share, rng)
    else:
        left = hiding.mask(counts, share, rng)
        key = hiding.entries_key(counts, left, scored, stands_for, share, model)
    progress(0.8)

    names, groups = find_groups(sample.labels, population.components(rng), n_groups, rng)
    decoys, shuffled = shuffled_copies(left, rng)
    shares = (stands_for / stands_for.sum()).astype(np.float32)
    own_rng = np.random.default_rng([seed, 1])
    planted, is_changed, changed = plant_change(left, own_rng)
    # In read counts a zero is no surer a dropout than not, and the means that count zeros are what bulk confirms.
    curve = model.curve if model.curve and diagnosis.has_dropouts and diagnosis.kind is DataKind.UMI else ()
    related, correlations = true_correlations(key)
    marking = Marking(
        cells=cells,
        decoys=decoys,
        scored_genes=scored,
        targets=key.targets,
        weights=key.weights * shares,
        noise=key.noise @ shares,
        depth=np.array(key.depth),
        planted=planted,
        is_changed=is_changed,
        dropout_curve=np.array(curve, float),
        related=related,
        correlations=correlations,
    )
    probes = choose_probes(names, groups, scored, model, key, rng)
    whole, given = marking.in_counts(counts, sample), _as_given(left, sample, marking, diagnosis)
    contrasts = find_contrasts(whole, given, groupings_of(sample), groups, names, own_rng)
    progress(1)
    shown = as_shown(sample, sparse.hstack([left, shuffled, changed], format="csr"), marking)
    return Trial(shown, sample, marking, probes, diagnosis, contrasts)


def as_shown(study: Study, counts: Sparse, marking: Marking) -> Study:
    """The sample as the methods get it, given the counts that were left and the copies of genes after them."""
    copied = np.concatenate([marking.decoys, marking.planted])
    genes = np.concatenate([np.arange(len(study.genes)), copied])
    names = [*study.genes, *(f"{study.genes[gene]} (copy {number})" for number, gene in enumerate(copied))]
    design = {role.name: study.columns[role.name] for role in DESIGN_ROLES if role.name in study.columns}
    return Study(
        counts=counts,
        obs=study.obs[list(dict.fromkeys(design.values()))],
        var=pd.DataFrame(index=pd.Index(names, dtype=object)),
        columns=design,
        bulk=None if study.bulk is None else Bulk(study.bulk.samples, study.bulk.values[:, genes]),
        network=None if study.network is None else study.network[genes][:, genes],
        methylation=study.methylation,
    )


def _as_given(left: Sparse, sample: Study, marking: Marking, diagnosis: Diagnosis) -> RawCounts:
    """Masking lowers every mean alike, which the dropout curve must not take for lower expression."""
    is_masked = diagnosis.protocol is Protocol.ENTRIES
    return marking.in_counts(left / np.float32(1 - HIDDEN_SHARE[Protocol.ENTRIES] * is_masked), sample)


def _choose_genes(counts: Sparse, rng: np.random.Generator) -> tuple[Array, Array]:
    """The genes to score, and how many each stands for. Rare genes carry little of the error, and are sampled."""
    detected = np.bincount(counts.indices, minlength=counts.shape[1])
    wanted = SCORED_ENTRIES // max(counts.shape[0], 1)
    chances = np.sign(detected).astype(float)
    if chances.sum() > wanted:
        chances = detected / detected.sum()
        for _ in range(CAPPING_ROUNDS):
            chances = np.minimum(chances * wanted / chances.sum(), 1)
    genes = np.flatnonzero(rng.random(len(chances)) < chances)
    return genes, 1 / chances[genes]
