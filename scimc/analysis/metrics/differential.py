"""How many genes differ between two groups, and whether they are those of the bulk or the truth."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from scimc.analysis import costs
from scimc.analysis.differential import call_agreement
from scimc.analysis.differential.call_agreement import contingency
from scimc.analysis.differential.comparison import (
    LEVEL,
    call_counts,
    compared_groups,
    edger_test,
    strongest_first,
    wilcoxon_test,
)
from scimc.analysis.differential.reference import edger_reference, wilcoxon_reference
from scimc.analysis.evaluation import Arrays, Evaluation
from scimc.analysis.figure import Results
from scimc.analysis.metric import Measured, metric
from scimc.analysis.record import Analysis, Workload, declare
from scimc.analysis.resampling import resampled
from scimc.analysis.stored import Stored, stored
from scimc.arrays import Array
from scimc.costs import Cost
from scimc.data.study import RAW
from scimc.errors import NotApplicable
from scimc.numerics.clustering import agreement

TOP_GENES = 300
EVERYTHING = "calling every gene different"


def has_two_groups(view: Evaluation) -> bool:
    return len(view.study.groups) > 1


def has_reference(view: Evaluation) -> bool:
    return has_two_groups(view) and (view.study.bulk is not None or view.study.truth is not None)


@dataclass(frozen=True)
class GeneTest:
    name: str
    suffix: str
    own: Stored
    reference: Stored


EDGER = GeneTest(
    "edgeR",
    "",
    stored("edger", applies=has_two_groups)(edger_test),
    stored("edger-reference", applies=has_reference)(edger_reference),
)
WILCOXON = GeneTest(
    "Wilcoxon",
    "_wilcoxon",
    stored("wilcoxon", applies=has_two_groups)(wilcoxon_test),
    stored("wilcoxon-reference", applies=has_reference)(wilcoxon_reference),
)


def _cost(workload: Workload) -> list[Cost]:
    return [costs.differential_cost(workload.summary, workload.is_sparse)] if len(workload.summary.groups) > 1 else []


def _what_is_compared(results: Results) -> str:
    sentences = []
    with suppress(NotApplicable):
        first, second = compared_groups(results.study, results.options)
        sentences.append(f"Changes are those of {second} over {first}.")
        sentences.append(str(results.load(EDGER.reference, RAW)["note"]))
    return " ".join(sentences)


DIFFERENTIAL = declare(
    Analysis(
        id="differential",
        title="Differential expression",
        place=3,
        missing="Differential expression needs labels with at least two groups.",
        cost=_cost,
        introduce=_what_is_compared,
    )
)


def jaccard(view: Evaluation, wanted: Arrays, found: Arrays) -> Measured:
    """Of the genes that {test} calls different (P < 0.05) here or that the bulk or truth does, the share in both."""
    return _of_calls(view, wanted, found, call_agreement.jaccard)


def mutual_information(view: Evaluation, wanted: Arrays, found: Arrays) -> Measured:
    """How much {test}'s calls (P < 0.05) tell about those of the bulk or truth, from 0 to 1."""
    return _of_calls(view, wanted, found, agreement.mutual_information)


def adjusted_rand(view: Evaluation, wanted: Arrays, found: Arrays) -> Measured:
    """How well {test}'s calls (P < 0.05) split the genes as the bulk or truth does: 1 is perfect, 0 is chance."""
    return _of_calls(view, wanted, found, agreement.adjusted_rand)


def call_purity(view: Evaluation, wanted: Arrays, found: Arrays) -> Measured:
    """The share of genes whose call in the bulk or truth is the commonest among the genes that {test} calls alike."""
    return _of_calls(view, wanted, found, agreement.purity)


def f1(view: Evaluation, wanted: Arrays, found: Arrays) -> Measured:
    """How well {test} finds the differing genes of the bulk or truth, and only those, at FDR < 0.05."""
    return _of_calls(view, wanted, found, call_agreement.f1, "fdr")


def spearman(view: Evaluation, wanted: Arrays, found: Arrays) -> Measured:
    """How closely {test}'s P-values rank the genes as the bulk or truth does; calling more genes gains nothing."""
    from scipy.stats import rankdata

    if min(np.ptp(wanted["p_values"]), np.ptp(found["p_values"])) == 0:
        raise NotApplicable("All genes have the same P-value, so they have no order.")
    ranks = rankdata([wanted["p_values"], found["p_values"]], axis=1)
    # A draw in which all genes tie has no correlation.
    with np.errstate(invalid="ignore", divide="ignore"):
        return resampled(view, ranks.shape[1], lambda genes: np.nan_to_num(np.corrcoef(ranks[:, genes])[0, 1]))


def top_overlap(view: Evaluation, wanted: Arrays, found: Arrays) -> Measured:
    """The share of the 300 most significant genes of the bulk or truth that are among {test}'s 300 here."""
    if (n_genes := len(wanted["p_values"])) <= TOP_GENES:
        raise NotApplicable(f"This needs more than {TOP_GENES} genes.")
    is_found = np.isin(strongest_first(wanted)[:TOP_GENES], strongest_first(found)[:TOP_GENES])
    return resampled(view, TOP_GENES, lambda genes: is_found[genes].mean())._replace(baseline=TOP_GENES / n_genes)


def _of_calls(
    view: Evaluation, wanted: Arrays, found: Arrays, agree: Callable[[Array], float], by: str = "p_values"
) -> Measured:
    different, called = wanted[by] < LEVEL, found[by] < LEVEL
    if not different.any():
        raise NotApplicable("No gene differs between the two groups in the bulk or truth, so there is none to find.")
    measured = resampled(view, len(called), lambda genes: agree(contingency(different[genes], called[genes])))
    return measured._replace(baseline=agree(contingency(different, np.ones_like(different))))


def _against_reference(view: Evaluation, test: GeneTest, agree: Callable[..., Measured]) -> Measured:
    tables = test.reference.compute(view), test.own.compute(view)
    covered = ~np.isnan(tables[0]["p_values"])
    return agree(view, *({name: table[name][covered] for name in ("p_values", "fdr", "changes")} for table in tables))


def _count(view: Evaluation, test: GeneTest, place: int) -> float:
    return call_counts(test.own.compute(view))[place]


def _declare(test: GeneTest) -> None:
    declare_metric = partial(metric, analysis=DIFFERENTIAL)
    variant = f" ({test.name})" if test.suffix else ""
    for id, label, agree, baseline in [
        ("jaccard", "DE Jaccard", jaccard, EVERYTHING),
        ("spearman_de", "DE Spearman", spearman, None),
        ("top300_de", "Top-300 overlap", top_overlap, "genes picked at random"),
        ("f1_de", "DE F1", f1, EVERYTHING),
        ("nmi_de", "DE NMI", mutual_information, EVERYTHING),
        ("ari_de", "DE ARI", adjusted_rand, EVERYTHING),
        ("purity_de", "DE purity", call_purity, EVERYTHING),
    ]:
        measure = partial(_against_reference, test=test, agree=agree)
        measure.__doc__ = str(agree.__doc__).format(test=test.name)
        id += test.suffix
        declare_metric(
            id, label + variant, better="higher", applies=has_reference, headline=id == "jaccard", baseline=baseline
        )(measure)
    for place, (id, label, which) in enumerate(
        [
            ("genes_down", "Genes down", "lower in the second group than in the first"),
            ("genes_not_significant", "Genes not significant", "no different between the two groups"),
            ("genes_up", "Genes up", "higher in the second group than in the first"),
        ]
    ):
        count = partial(_count, test=test, place=place)
        count.__doc__ = f"How many genes {test.name} finds {which} (at P < 0.05); more findings are not better."
        declare_metric(id + test.suffix, label + variant, better=None, applies=has_two_groups)(count)


_declare(EDGER)
_declare(WILCOXON)
