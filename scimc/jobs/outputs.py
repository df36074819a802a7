"""A job's files: its uploads, and what its finished steps have left."""

import json
from collections.abc import Collection
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from scimc.analysis.sample import SAMPLE_CELLS
from scimc.comparison.imputation import Imputation
from scimc.comparison.outcomes import Outcomes
from scimc.comparison.plan import is_baseline
from scimc.comparison.spec import JobSpec, Kind, StepKey
from scimc.data.blocks import BlockMatrix
from scimc.data.roles import IMPUTED, MATRIX
from scimc.jobs.step_files import MemoIn, load_outcome, open_matrix
from scimc.reading.sources import Sources
from scimc.storage.study_folder import load_dataset

SIMULATED_FILES = {"matrix": "raw.csv.gz", "truth": "true.csv.gz", "labels": "labels.csv"}


def upload_path(job_dir: Path, role: str | int) -> Path:
    """Users' file names never become paths. A number stands for a matrix imputed elsewhere."""
    return job_dir / "uploads" / (role if isinstance(role, str) else f"imputed-{role}")


def matrix_upload_path(job_dir: Path, number: int) -> Path:
    """Of one of `JobSpec.matrices`."""
    return upload_path(job_dir, f"matrix-{number}")


class JobOutputs(Outcomes):
    done: dict[StepKey, Path]

    def __init__(
        self, spec: JobSpec, job_dir: Path, done: dict[StepKey, Path], errors: Collection[StepKey] = ()
    ) -> None:
        self.spec, self.job_dir, self.done, self.errors = spec, job_dir, done, errors
        self.memo = MemoIn(job_dir / "shared")

    def outcome(self, kind: Kind, subject: str = "") -> Any:
        if kind is Kind.READ:
            return load_dataset(self.study_dir)
        outcome = load_outcome(kind, self.done[StepKey(kind, subject)], lambda: self.study)
        return (
            Imputation(outcome, self._matrix(kind, subject)) if kind in (Kind.IMPUTE, Kind.IMPUTE_SAMPLE) else outcome
        )

    def folders(self, kind: Kind) -> dict[str, Path]:
        return {key.subject: folder for key, folder in self.done.items() if key.kind is kind}

    @cached_property
    def sources(self) -> Sources:
        """The only way by which steps reach the uploads. `scimc run` puts the user's own files in their place."""
        spec, job_dir = self.spec, self.job_dir
        if simulated := self.done.get(StepKey(Kind.SIMULATE)):
            return {role: simulated / name for role, name in SIMULATED_FILES.items()}
        matrices = [(name, matrix_upload_path(job_dir, number)) for number, name in enumerate(spec.matrices)]
        return {
            **{role: upload_path(job_dir, role) for role in spec.files},
            MATRIX.name: matrices or [(spec.title, upload_path(job_dir, MATRIX.name))],
            IMPUTED.name: {name: upload_path(job_dir, number) for number, name in enumerate(spec.imputed)},
        }

    @property
    def question_file(self) -> Path:
        """Outside the reading's own folder, which goes when the reading fails."""
        return self.job_dir / "shared" / "question.json"

    @property
    def choices(self) -> dict[str, list[str]]:
        """Each option's values, if the reader could not go on without being told one."""
        return json.loads(self.question_file.read_bytes()) if self.question_file.exists() else {}

    @property
    def study_dir(self) -> Path:
        return self.done[StepKey(Kind.READ)]

    def _matrix(self, kind: Kind, method_id: str) -> BlockMatrix:
        """The baseline has no file. Its counts are turned by gene only when they are read."""
        assert self.summary
        if not is_baseline(method_id):
            return open_matrix(self.done[StepKey(kind, method_id)], kind)
        is_whole = kind is Kind.IMPUTE
        opened = cache(lambda: self.dataset.counts_by_gene if is_whole else BlockMatrix.of(self.analysed.counts))
        shape = self.summary.cells if is_whole else SAMPLE_CELLS, self.summary.genes
        return BlockMatrix(shape, lambda genes: opened().read(genes))
