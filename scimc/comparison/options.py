"""The options of a job, as the form, the API and the command line all take them."""

import itertools
import re
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from scimc.analysis.record import analyses_on_request
from scimc.comparison.contrasts import ContrastChoice
from scimc.comparison.spec import ADVISED, ALL, DEFAULT_SEED, JobSpec
from scimc.data.roles import COLUMN_ROLES, FILE_ROLES, LABELS, MATRIX
from scimc.data.study import RAW, TRUTH
from scimc.errors import Refusal
from scimc.methods.core.choice import AUTOMATIC, Schedule, choose_methods, words_in
from scimc.methods.core.registry import all_methods, is_method
from scimc.reading.options import ReadOptions
from scimc.simulation.recipe import Simulation
from scimc.wording import quoted

MAX_IMPUTED = 40
MAX_NAME_LENGTH = 60
FILE_ENDINGS = re.compile(
    r"(\.(csv|tsv|txt|mtx|h5ad|h5|loom|rds|rda|rdata|xlsx|zip|tar|tgz|gz|bz2|xz))+$", re.IGNORECASE
)
ELSEWHERE = " (elsewhere)"
_ANALYSES_OFFERED = ", ".join(f"{id} ({analysis.title})" for id, analysis in analyses_on_request().items())

Text = Annotated[str, Field(max_length=1000)]


class MethodChoice(BaseModel):
    model_config = ConfigDict(extra="forbid")

    methods: list[Text] = Field(
        ["default"],
        description="Method ids, the presets default, scimc and all, or auto, which screens every method and runs the "
        "best few; with commas, or repeated.",
    )
    set: list[Text] = Field(
        [],
        description="A method's parameter as ID.NAME=VALUE, such as magic.t=5; repeatable. "
        "With several values, as in magic.t=1,3, the method enters once for each.",
    )
    schedule: Schedule | None = Field(
        None,
        description="How long methods train. By default some train less than their authors do, to be quick; original "
        "gives each its authors' training, which can take hours. Methods added to a job follow that job's.",
    )

    @property
    def is_auto(self) -> bool:
        return any(word in AUTOMATIC for word in words_in(self.methods))

    def chosen(self, job: JobSpec | None = None) -> dict[str, dict[str, Any]]:
        """`raw` competes in every job. Methods that join a `job` of another schedule stand beside its own."""
        schedule = self.schedule or (job.schedule if job else "default")
        differs = job is not None and job.schedule != schedule
        if differs and self.is_auto:
            raise Refusal("The methods that a screening chooses follow the job's schedule. For another, name them.")
        return choose_methods([RAW, *self.methods], filter(None, self.set), schedule, names_schedule=differs)


class ResultChoice(BaseModel):
    model_config = ConfigDict(extra="forbid")

    results: list[Text] = Field(
        [],
        description="The methods to run on all cells, for their results: ids, advised or all, with commas. "
        "By default all, but only the advised where a result takes over 1 GB.",
    )

    def asked_of(self, spec: JobSpec) -> list[str]:
        words = list(dict.fromkeys(words_in(self.results)))
        if ADVISED in words and not spec.verdict:
            raise Refusal("results: without a verdict no method is advised. Name the methods, or say all.")
        for name in words:
            if name not in (ALL, ADVISED, *spec.methods):
                choices = ", ".join([ADVISED, ALL, *spec.methods])
                raise Refusal(f"results: {quoted(name)} is not among this job's methods. Choose from: {choices}.")
        return words

    def methods_of(self, spec: JobSpec) -> list[str]:
        """The methods that are meant. Of those that failed, only these are tried again."""
        asked = self.asked_of(spec)
        advised = (spec.advised or ()) if ADVISED in asked else ()
        return [name for name in spec.methods if ALL in asked or name in asked or name in advised]

    def added_to(self, spec: JobSpec) -> JobSpec:
        """Asking for none lets a job that stopped after its verdict go on."""
        if asked := self.asked_of(spec):
            return spec.asking_for(asked)
        if not spec.verdict_only:
            raise Refusal("Name the methods whose results you want, as in results=magic.")
        return spec.model_copy(update={"verdict_only": False})


class JobOptions(ResultChoice, ContrastChoice, MethodChoice, ReadOptions):
    clusters: int | None = Field(
        None,
        ge=1,
        le=1000,
        title="Number of groups",
        description="How many groups to look for. By default as in the labels, or else estimated.",
    )
    seed: int = Field(DEFAULT_SEED, ge=0, le=2**31 - 1, description="The same seed gives the same result.")
    no_verdict: bool = Field(
        False,
        validation_alias=AliasChoices("no_verdict", "no-verdict"),
        description="Skip the verdict, which runs each method a second time.",
    )
    verdict_only: bool = Field(
        False, description="Stop after the verdict. Results, scores and pictures can be asked for later."
    )
    per_sample: bool = Field(
        False, description="Run each method on each sample apart, so that none borrows from another."
    )
    embedding_clusters: bool = Field(False, description="Also cluster the t-SNE and UMAP, as the scIMC paper did.")
    analyses: list[Text] = Field(
        [], description=f"Further analyses of every matrix, with commas, or repeated: {_ANALYSES_OFFERED}."
    )

    @property
    def reading(self) -> ReadOptions:
        return ReadOptions(**{name: getattr(self, name) for name in ReadOptions.model_fields})

    def to_spec(
        self,
        files: dict[str, str],
        imputed: list[str],
        simulation: Simulation | None = None,
        *,
        matrices: Sequence[str] = (),
    ) -> JobSpec:
        """`matrices` names the count matrix's files, unless `files` names its only one.

        The spec has the matrices in `imputed` in the same order, under names that no other result can have.
        """
        names, pairs = _distinct_names(imputed), self.pairs()
        spec = JobSpec(
            files={MATRIX.name: _title_of(matrices), **files} if matrices else files,
            matrices=list(matrices) if len(matrices) > 1 else [],
            imputed=names,
            simulation=simulation,
            reading=self.reading.model_copy(update={"imputed_scale": self._scales_of(imputed, names)}),
            methods=self.chosen(),
            auto=self.is_auto,
            compare=pairs.get("compare"),
            compare_conditions=pairs.get("compare_conditions"),
            clusters=self.clusters,
            seed=self.seed,
            verdict=not self.no_verdict,
            verdict_only=self.verdict_only,
            embedding_clusters=self.embedding_clusters,
            analyses=requested_analyses(self.analyses),
            per_sample=self.per_sample,
            schedule=self.schedule or "default",
        )
        if self.verdict_only and self.no_verdict:
            raise Refusal("A job cannot both skip the verdict and stop after it. Choose one of the two.")
        if self.verdict_only and not (spec.auto or spec.methods.keys() - {RAW}):
            raise Refusal("A verdict needs a method to test. Choose one, or do not stop after the verdict.")
        return spec.model_copy(update={"results": self.asked_of(spec)})

    def _scales_of(self, given: list[str], names: list[str]) -> list[str]:
        """`imputed_scale` under the job's own names. The user may have called a matrix by either."""
        plain = [name.replace(ELSEWHERE, "") for name in given]
        asked = ReadOptions(imputed_scale=[text.replace(ELSEWHERE, "") for text in self.imputed_scale])
        scales = asked.imputed_transforms(plain)
        return [f"{name}={scales[known_as]}" for known_as, name in zip(plain, names, strict=True) if known_as in scales]


def requested_analyses(names: Sequence[str]) -> tuple[str, ...]:
    """In one order, however they were written."""
    wanted, offered = words_in(names), analyses_on_request()
    for name in wanted:
        if name not in offered:
            raise Refusal(f"There is no further analysis called {quoted(name)}. Choose from: {_ANALYSES_OFFERED}.")
    return tuple(id for id in offered if id in wanted)


def files_concerned(option: str) -> list[str]:
    """The roles of the files that one of the `ReadOptions` is about. It does not hold for their successors."""
    for column in COLUMN_ROLES:
        if option == column.option:
            return [role.name for role in FILE_ROLES if role.name in (MATRIX.name, LABELS.name, column.name)]
    return [role.name for role in FILE_ROLES if option == role.scale_option] or [MATRIX.name]


def name_from_file(file_name: str) -> str:
    """For a matrix imputed elsewhere that the user did not name."""
    return FILE_ENDINGS.sub("", file_name)[:MAX_NAME_LENGTH].strip() or "imputed"


def _title_of(matrices: Sequence[str]) -> str:
    if len(matrices) == 1:
        return matrices[0]
    first, *others = dict.fromkeys(name.partition("/")[0] for name in matrices)
    return f"{first} and {len(others):,} more" if others else first


def _distinct_names(given: list[str]) -> list[str]:
    """Every method's name is kept free, since any may be added to the job later."""
    if len(given) > MAX_IMPUTED:
        raise Refusal(f"A job takes at most {MAX_IMPUTED} matrices imputed elsewhere.")
    if not given:
        return []
    ours = {TRUTH, *(name.casefold() for method in all_methods() for name in (method.id, method.label))}
    names: dict[str, str] = {}
    for name in given:
        if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
            raise Refusal(f"The name of a matrix imputed elsewhere has 1 to {MAX_NAME_LENGTH} printable characters.")
        stem = name + ELSEWHERE * (name.casefold() in ours or is_method(name.casefold()))
        endings = itertools.chain([""], (f" {number}" for number in itertools.count(2)))
        candidates = (stem[: MAX_NAME_LENGTH - len(ending)] + ending for ending in endings)
        free = next(candidate for candidate in candidates if candidate.casefold() not in names)
        names[free.casefold()] = free
    return list(names.values())


def in_a_sentence(problems: Sequence[Any] | ValidationError) -> str:
    """Pydantic's findings as one message, without the values, which may be whole files."""
    found = problems.errors() if isinstance(problems, ValidationError) else problems
    sentences = []
    for problem in found[:3]:
        names = [part for part in problem["loc"] if isinstance(part, str) and part not in ("body", "query", "path")]
        reason = "there is no such option" if problem["type"] == "extra_forbidden" else problem["msg"].rstrip(".")
        sentences.append(f"{names[0]}: {reason}." if names else f"{reason}.")
    return " ".join(sentences)
