"""What the verdict's own work costs for a study, beyond the interpreter and the study's counts."""

from scimc.analysis.sample import SAMPLE_CELLS
from scimc.analysis.trajectory.components import is_exact
from scimc.analysis.verdict.sizes import ORDERED_CELLS, SCORED_ENTRIES, number_of_decoys, number_planted
from scimc.costs import Cost, Shape, in_turn, together


def trial_shape(study: Shape) -> Shape:
    """Of the copy on which each method runs once more. The decoys add about as many non-zeros as hiding takes."""
    cells = min(study.cells, SAMPLE_CELLS)
    return Shape(
        cells,
        study.genes + number_of_decoys(study.genes) + number_planted(study.genes),
        study.nonzeros * cells // study.cells,
    )


def design_cost(study: Shape) -> Cost:
    scored = _scored_entries(study)
    return Cost(0.03 + 4.9e-7 * scored, 88 * scored + 18 * trial_shape(study).nonzeros)


def stored_trial_bytes(study: Shape) -> int:
    return 8 * _scored_entries(study) + 9 * trial_shape(study).nonzeros


def assess_cost(study: Shape) -> Cost:
    """Of loading the trial, holding one method's result and marking it, without running the method."""
    trial, scored = trial_shape(study), _scored_entries(study)
    seconds = 0.02 + 3e-8 * scored + 1e-4 * trial.cells + 8e-9 * trial.entries
    held = Cost(0, 12 * scored + 36 * trial.nonzeros + 2800 * trial.cells + 4 * trial.entries)
    return together(held, in_turn(Cost(seconds, 22 * scored), _ordering_cost(trial)))


def _ordering_cost(trial: Shape) -> Cost:
    """Only a continuum is ordered, which is not known beforehand: this has half of the time, and all of the memory."""
    seconds = 0.1 + 4e-4 * min(trial.cells, ORDERED_CELLS) + 1.5e-8 * trial.entries
    return Cost(seconds / 2, 12 * trial.entries if is_exact(trial.cells, trial.genes) else 5000 * trial.cells)


def _scored_entries(study: Shape) -> int:
    return min(trial_shape(study).cells * study.genes, SCORED_ENTRIES)
