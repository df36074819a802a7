"""The five harms: when each counts, what it rules out, and how it is put to the user."""

from dataclasses import dataclass

from scimc.analysis.verdict.models import Assessment, Harm, Purpose


@dataclass(frozen=True)
class Check:
    id: str
    label: str
    tolerance: float  # how far above the raw counts' value is still harmless
    purposes: tuple[Purpose, ...]
    finding: str  # completed by the value, the raw counts' value and a group's name
    unmeasured: str
    offence: str  # follows "it"

    def judge(self, value: float | None, raw_value: float | None, group: str = "") -> Harm:
        measured = value is not None and raw_value is not None
        return Harm(
            id=self.id,
            label=self.label,
            value=value,
            raw_value=raw_value,
            harmful=value is not None and raw_value is not None and value - raw_value > self.tolerance,
            sentence=f"{self.finding.format(value=value, group=group)} (raw counts: {raw_value:.0%})."
            if measured
            else f"Not measured: {self.unmeasured}.",
            purposes=list(self.purposes),
        )


FALSE_GENES = Check(
    "false_genes",
    "False differential genes",
    0.05,
    (Purpose.TESTING,),
    "{value:.0%} of the shuffled genes, which cannot differ between groups, test as different",
    "the cells do not form two groups",
    "invents differential genes",
)
FALSE_CORRELATIONS = Check(
    "false_correlations",
    "False correlations",
    0.02,
    (Purpose.TESTING,),
    "{value:.0%} of the pairs of shuffled genes, which are unrelated, test as correlated",
    "no genes could be shuffled",
    "invents correlations between genes",
)
MARKER_LEAK = Check(
    "marker_leak",
    "Markers leaking",
    0.15,
    tuple(Purpose),
    "Markers lose {value:.0%} of the contrast between their own group and the others",
    "no group has clear markers",
    "leaks markers into other groups",
)
VARIANCE_LOST = Check(
    "variance_lost",
    "Variance lost",
    0.5,
    (Purpose.TESTING, Purpose.TRAJECTORIES),
    "The most variable genes lose {value:.0%} of the variance that is not noise",
    "no gene varies beyond noise",
    "erases real variation between cells",
)
ABSORBED = Check(
    "absorbed",
    "Small groups absorbed",
    0.2,
    (Purpose.CLUSTERING, Purpose.TRAJECTORIES),
    "Of the worst affected small group, {group}, {value:.0%} of the cells lie among those of other groups",
    "the cells do not form two groups",
    "absorbs small groups",
)
OFFENCES = {
    check.id: check.offence for check in (FALSE_GENES, FALSE_CORRELATIONS, MARKER_LEAK, VARIANCE_LOST, ABSORBED)
}


def harms_of(method: Assessment, raw: Assessment) -> list[Harm]:
    worst = max(method.absorbed, key=lambda group: method.absorbed[group] - raw.absorbed[group], default="")
    return [
        FALSE_GENES.judge(method.false_genes, raw.false_genes),
        FALSE_CORRELATIONS.judge(method.false_correlations, raw.false_correlations),
        MARKER_LEAK.judge(method.marker_leak, raw.marker_leak),
        VARIANCE_LOST.judge(method.variance_lost, raw.variance_lost),
        ABSORBED.judge(method.absorbed.get(worst), raw.absorbed.get(worst), worst),
    ]
