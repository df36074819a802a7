"""The verdict and zinb-factor against known truth: python -m benchmarks.verdict [DATASET ...] [--full-size]"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
from scipy.stats import spearmanr
from threadpoolctl import threadpool_limits

from benchmarks.known_truth import SET_ASIDE, catalogue
from methods.core.registry import get_method
from methods.core.runner import run_method
from scimc.analysis.evaluation import AnalysisOptions, Evaluation
from scimc.analysis.metric import Measure, Measured
from scimc.analysis.metrics.clustering import ari
from scimc.analysis.metrics.recovery import log_rmse, rmse
from scimc.analysis.verdict import hiding
from scimc.analysis.verdict.assess import assess
from scimc.analysis.verdict.decide import decide
from scimc.analysis.verdict.trial import design_trial, load_trial
from scimc.arrays import Array
from scimc.errors import NotApplicable
from scimc.matrices.blocks import BlockMatrix
from scimc.matrices.study import Study
from scimc.matrices.units import Units

OURS = "zinb-factor"
METHODS = f"raw,{OURS},magic,alra,knn-smoothing,dca,saver,baynorm,scimpute,drimpute,scrmd,tsimpute"
PROTOCOLS = ("Ours", "Held-out molecules", "Masked entries")


@dataclass(frozen=True)
class Outcome:
    """Of one dataset."""

    views: dict[str, Evaluation]
    errors: dict[str, float]  # true log RMSE
    rankings: dict[str, list[str]]  # by protocol

    def marks(self, protocol: str) -> tuple[float, float, float]:
        """Spearman with the true ranking; the winner's error over the least; the same without our method."""
        errors = [self.errors[method] for method in self.rankings[protocol]]
        others = [self.errors[method] for method in self.rankings[protocol] if method != OURS]
        return spearmanr(range(len(errors)), errors).statistic, errors[0] / min(errors), others[0] / min(others)


class PublishedProtocols:
    """Open Problems' held-out molecules and scVGAMF's masked entries, from one copy damaged in both ways."""

    def __init__(self, study: Study, seed: int) -> None:
        rng = np.random.default_rng(seed)
        thinned = hiding.hide_molecules(study.counts, 0.1, rng)
        self.study = Study(hiding.hide_entries(thinned, 0.1, rng), study.cells, study.genes)
        self.thinned, self.held_out = thinned.toarray(), (study.counts - thinned).toarray()
        self.masked = self.thinned != self.study.counts.toarray()

    def scores(self, result: Array) -> tuple[float, float]:
        def logged(values: Array) -> Array:
            return Units(10_000, np.e).apply_to_block(values, values.sum(axis=1))

        of_molecules = ((logged(result) - logged(self.held_out)) ** 2)[~self.masked].mean()
        return of_molecules, ((np.log1p(result) - np.log1p(self.thinned)) ** 2)[self.masked].mean()


def value_of(measure: Measure, view: Evaluation) -> float:
    measured = measure(view)
    return measured.value if isinstance(measured, Measured) else measured


def compare(study: Study, methods: list[str], seed: int) -> Outcome:
    options, published = AnalysisOptions(len(study.groups), seed=seed), PublishedProtocols(study, seed)
    views, assessments, scores = {}, {}, {}
    with tempfile.TemporaryDirectory() as name:
        design_trial(study, options.n_groups, seed, Path(name))
        trial = load_trial(Path(name), study)
        for method in methods:
            try:
                on_study, on_trial, on_published = (
                    run_method(get_method(method), part, n_groups=options.n_groups, seed=seed).matrix.dense()
                    for part in (study, trial.study, published.study)
                )
            except NotApplicable as reason:
                print(f"{method} is left out: {reason}")
                continue
            views[method] = Evaluation(study, BlockMatrix.of(on_study), options)
            assessments[method] = assess(trial, BlockMatrix.of(on_trial), study, views[method].matrix)
            scores[method] = published.scores(on_published)
        verdict = decide(Path(name), assessments, {method: method for method in views}, {})
    theirs = (
        [method for _, method in sorted(zip(column, scores, strict=True))]
        for column in zip(*scores.values(), strict=True)
    )
    errors = {method: value_of(log_rmse, view) for method, view in views.items()}
    return Outcome(views, errors, dict(zip(PROTOCOLS, [verdict.ranking, *theirs], strict=True)))


def ranking_row(name: str, outcome: Outcome) -> str:
    return " | ".join([name, *("{:.2f}, {:.2f}x, {:.2f}x".format(*outcome.marks(protocol)) for protocol in PROTOCOLS)])


def summary_row(name: str, outcomes: list[Outcome]) -> str:
    """The mean of the correlations, and the worst of the ratios."""
    cells = []
    for protocol in PROTOCOLS:
        correlations, ratios, ratios_without = zip(*(outcome.marks(protocol) for outcome in outcomes), strict=True)
        cells.append(f"{fmean(correlations):.2f}, {max(ratios):.2f}x, {max(ratios_without):.2f}x")
    return " | ".join([f"**{name}**", *cells])


def our_method_row(name: str, outcome: Outcome) -> str:
    ours, errors = outcome.views[OURS], outcome.errors
    rival = min((method for method in errors if method != OURS), key=errors.__getitem__)
    cells = [name, f"{errors[OURS]:.3f}", f"{errors[rival]:.3f} ({rival})", f"{errors['raw']:.3f}"]
    cells += [f"{value_of(ari, view):.3f}" for view in (ours, outcome.views["raw"])]
    if name.startswith("scimc"):
        networks = (run_method(get_method(method), ours.study).matrix for method in ("dca", "deepimpute"))
        theirs = min(value_of(rmse, Evaluation(ours.study, matrix, ours.options)) for matrix in networks)
        our_rmse = value_of(rmse, ours)
        cells.append(f"{our_rmse:.1f} / {theirs:.1f} = {our_rmse / theirs:.2f}")
    return " | ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", default=list(catalogue(False)))
    parser.add_argument("--methods", default=METHODS, help=f"ids with commas between; raw and {OURS} among them")
    parser.add_argument("--full-size", action="store_true", help="use all cells and genes of the real datasets")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    print("Spearman with the true ranking, the winner's true log RMSE over the best, and the same without", OURS)
    print(" | ".join(["Dataset", *PROTOCOLS]))
    our_rows = []
    for title, aside in (("Development", False), ("Set aside", True)):
        outcomes = []
        for name in (name for name in arguments.datasets if (name in SET_ASIDE) == aside):
            with threadpool_limits(1):
                outcome = compare(catalogue(arguments.full_size)[name](), arguments.methods.split(","), arguments.seed)
                our_rows.append(our_method_row(name, outcome))
            outcome.views.clear()
            outcomes.append(outcome)
            print(ranking_row(name, outcome), flush=True)
        if outcomes:
            print(summary_row(title, outcomes))
    print(f"\nDataset | {OURS} | Best other | Raw | ARI | Raw's ARI | RMSE / the better of DCA and DeepImpute")
    print(*our_rows, sep="\n")


if __name__ == "__main__":
    main()
