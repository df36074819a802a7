"""What the verdict stores and shows."""

from enum import StrEnum
from typing import Any

from pydantic import BaseModel, ConfigDict

from scimc.analysis.score import Score, Standing


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class DataKind(StrEnum):
    UMI = "UMI counts"
    READS = "read counts"
    NOT_COUNTS = "not counts"


class Protocol(StrEnum):
    """What is hidden from the methods."""

    MOLECULES = "molecules"
    ENTRIES = "entries"


class Purpose(StrEnum):
    VIEWING = "viewing"
    CLUSTERING = "clustering"
    TESTING = "testing"
    TRAJECTORIES = "trajectories"
    CORRELATIONS = "correlations"  # verdicts of format 1 give no advice on it


PURPOSES = {
    Purpose.VIEWING: "viewing expression",
    Purpose.CLUSTERING: "clustering",
    Purpose.TESTING: "testing genes",
    Purpose.TRAJECTORIES: "trajectories",
    Purpose.CORRELATIONS: "gene-gene relationships",
}


class Diagnosis(Record):
    kind: DataKind
    zeros: float  # as a share of all entries
    excess_zeros: float  # zeros beyond a negative binomial, as a share of all entries
    has_dropouts: bool  # whether that excess is too large to be the model's misfit
    has_structure: bool  # whether the cells differ in anything but depth and noise
    inconclusive: bool = False  # no structure was found, but neither was one planted as a control
    is_continuum: bool | None = None  # they differ, with no gap between them; None where that was not asked
    protocol: Protocol
    protocol_sentence: str
    sentences: list[str]  # what was found; the protocol's sentence is not among them


class Clustering(Record):
    """One way of clustering a method's result, as the hidden data see it."""

    cell_fits: list[float]  # their mean is the share of the hidden data's variance that the clusters explain
    surplus: int  # clusters beyond the number asked for
    indistinct: float  # the share of the clusters that the hidden data cannot tell from others


PROTEIN_SCORE = "protein_correlation"
KEPT_ENOUGH = 0.8  # of a real log fold change


class Effect(Record):
    """What a result keeps of the real differences between the levels of one column about the cells."""

    column: str
    kept: float | None  # of the log fold changes, in the worst contrast; None if the column shows no real differences
    level: str | None = None  # that contrast holds this level against the others; None for all contrasts together
    within: str | None = None  # and lies within this cell type or cluster
    n_genes: int = 0  # that differ
    n_erased: int = 0  # of those, the ones that lose over half of a twofold change or more
    genes: list[str] = []  # those that lose most


class BatchFit(Record):
    """How well a result's clusters match the batches, and the labels or else the conditions (ARI)."""

    batch: float
    biology: float | None


class Assessment(Record):
    """One method's measurements. They become ranks and harms only beside those of the raw counts."""

    cell_errors: list[float]  # each trial cell's estimated squared error; intervals pair these across methods
    flat: bool  # every cell was given the same profile
    false_genes: float | None
    false_correlations: float | None
    marker_leak: float | None
    variance_lost: float | None
    absorbed: dict[str, float]  # for each small group, the share of its cells that lie among other groups' cells
    clusterings: dict[str, Clustering] = {}  # empty in the jobs of releases that did not cluster
    effects: list[Effect] | None = None  # these are empty in the jobs of releases that did not measure them
    batch_fit: BatchFit | None = None
    planted_kept: float | None = None
    cell_likelihoods: list[float] = []  # of the hidden molecules, where it is molecules that are hidden
    protein: Score | None = None
    n_leaking: int = 0  # genes that each leak between some two groups
    leaking: list[str] = []  # the worst of them
    orders: dict[str, list[float]] = {}  # in a continuum, each cell's fit by each way of ordering, as for clusters
    correlation_errors: list[float] = []  # each tested gene's mean squared error in its correlations with the others


class Harm(Record):
    id: str
    label: str
    value: float | None  # a share from 0 to 1; None if it could not be measured, and the sentence says why
    raw_value: float | None
    harmful: bool
    sentence: str
    purposes: list[Purpose]  # those that it rules the method out of, if harmful


class JudgedEffect(Effect):
    erased: bool
    sentence: str


class Marks(Record):
    """How a result did in the test for one purpose."""

    better_than_raw: bool
    worse_than_raw: bool


class FitMarks(Marks):
    explained: dict[str, float]  # of the hidden data's variance, by the way of clustering or of ordering


class CorrelationMarks(Marks):
    error: float  # the RMSE of its gene-gene correlations from the hidden data's, whose own noise is part of it


class Opinion(Record):
    """A score that does not decide the ranking, but can speak against it. Higher is better."""

    value: float
    against_raw: Standing
    beats_the_first: bool  # clearly


class RankedMethod(Record):
    method: str
    rank: int  # tied methods share one
    score: float  # estimated log RMSE; lower is better
    low: float  # the ends of its 95% interval, from a cell-by-cell comparison with the best of the others
    high: float
    worse_than_raw: bool
    harms: list[Harm]
    clusters: FitMarks | None = None
    order: FitMarks | None = None
    correlations: CorrelationMarks | None = None
    likelihood: Opinion | None = None  # of the hidden molecules, in thousandths of a nat above the genes' means
    protein: Opinion | None = None  # correlation with antibody counts
    effects: list[JudgedEffect] = []  # of each column that groups the cells
    planted_kept: float | None = None  # the share that survives of a change planted in a few genes of random cells

    def marks_for(self, purpose: Purpose) -> Marks | None:
        """None for a purpose that has no test of its own, or whose test was not made."""
        return {
            Purpose.CLUSTERING: self.clusters,
            Purpose.TRAJECTORIES: self.order,
            Purpose.CORRELATIONS: self.correlations,
        }.get(purpose)


class Advice(Record):
    purpose: Purpose
    label: str
    method: str
    sentence: str


class Verdict(Record):
    headline: str
    impute: bool
    recommended: str  # "raw" for do not impute
    ranking: list[str]  # best first
    scores: list[RankedMethod]  # in the ranking's order
    advice: list[Advice]
    reasons: list[str]
    warnings: list[str]  # what must not be done with the result
    unranked: dict[str, str]  # name to reason
    diagnosis: Diagnosis
    shortened: list[str] = []  # the ranked methods that trained less than is known to be enough
    flat: list[str] = []  # those that gave every cell the same profile
    passed_over: list[str] = []  # those that would be advised, had they not failed on the whole data

    def __getitem__(self, field: str) -> Any:
        """As in verdict.json, for code that was written against the file."""
        return self.model_dump(mode="json", include={field})[field]
