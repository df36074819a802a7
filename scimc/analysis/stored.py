"""Arrays that a worker leaves in a step's folder, from which the web process draws figures and writes tables."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from scimc.analysis import metrics
from scimc.analysis.declarations import always, import_files_of
from scimc.analysis.evaluation import Arrays, Evaluation, load_arrays, save_arrays
from scimc.errors import NotApplicable

logger = logging.getLogger(__name__)

Step: TypeAlias = Literal["score", "embed"]  # embedding comes later, so that slow pictures never hold up the scores


@dataclass(frozen=True)
class Stored:
    name: str
    compute: Callable[[Evaluation], Arrays]  # may raise NotApplicable, whose reason is stored instead
    applies: Callable[[Evaluation], bool] = always
    step: Step = "score"

    def save(self, view: Evaluation, folder: Path) -> None:
        try:
            if self.applies(view):
                save_arrays(folder / f"{self.name}.npz", self.compute(view))
        except Exception as failure:
            (folder / f"{self.name}.txt").write_text(reason_for(failure, self.name), "utf-8")

    def load(self, folder: Path) -> Arrays:
        if (reason := folder / f"{self.name}.txt").exists():
            raise NotApplicable(reason.read_text("utf-8"))
        if not (path := folder / f"{self.name}.npz").exists():
            raise NotApplicable("This was not computed for this matrix.")
        return load_arrays(path)


_DECLARED: dict[str, Stored] = {}


def stored(
    name: str, *, applies: Callable[[Evaluation], bool] = always, step: Step = "score"
) -> Callable[[Callable[[Evaluation], Arrays]], Stored]:
    """Declare, in a file of `metrics/`, arrays to keep for every matrix. Figures read them with `Results.load`."""

    def declare(compute: Callable[[Evaluation], Arrays]) -> Stored:
        _DECLARED[name] = Stored(name, compute, applies, step)
        return _DECLARED[name]

    return declare


def all_stored(step: Step) -> list[Stored]:
    import_files_of(metrics)
    return [declared for declared in _DECLARED.values() if declared.step == step]


def reason_for(failure: Exception, what: str) -> str:
    """The sentence that users see in place of a result. A fault of ours is logged, and costs only that result."""
    if isinstance(failure, NotApplicable):
        return str(failure)
    if isinstance(failure, MemoryError):
        return "There was not enough memory to compute this."
    logger.error("Computing %s failed", what, exc_info=failure)
    return f"An unexpected error ({type(failure).__name__}) stopped this; the log has the details."
