"""The database is the truth about jobs, and the queue of their steps. Times are seconds since 1970 by its clock."""

from enum import StrEnum
from typing import Any, ClassVar

from sqlalchemy import JSON, BigInteger, Double, Enum, ForeignKey, Index, MetaData, UniqueConstraint
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship
from sqlalchemy.sql.functions import FunctionElement

from scimc.comparison.spec import JobSpec, Kind, StepKey
from scimc.data.study import RAW
from scimc.quantities import size_in_words


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class State(StrEnum):
    WAITING = "waiting"  # for other steps
    QUEUED = "queued"  # for a worker
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    SKIPPED = "skipped"  # it does not apply, or a step that it needs gave no result
    CANCELLED = "cancelled"

    @property
    def is_open(self) -> bool:
        return self in (State.WAITING, State.QUEUED, State.RUNNING)


class Cause(StrEnum):
    """The kind of a step's failure, for places where its message may not be quoted."""

    REFUSED = "refused"  # the files or options cannot be used, or the method does not apply
    MEMORY = "memory"
    TIME = "time"
    DISK = "disk"
    QUOTA = "quota"
    WORKER = "worker"
    FAULT = "fault"  # a crash, or an error that nobody foresaw


class Queue(StrEnum):
    CPU = "cpu"
    GPU = "gpu"


class Now(FunctionElement[float]):
    """One clock for all machines."""

    type = Double()
    inherit_cache = True


@compiles(Now, "sqlite")
def _now_on_sqlite(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(Now, "postgresql")
def _now_on_postgres(*_: Any, **__: Any) -> str:
    return "date_part('epoch', clock_timestamp())"


def _as_text(choices: type[StrEnum]) -> Enum:
    return Enum(choices, native_enum=False, length=16, values_callable=lambda members: list(map(str, members)))


class Base(DeclarativeBase):
    metadata = MetaData(naming_convention={"ix": "ix_%(column_0_label)s", "uq": "uq_%(table_name)s_%(column_0_name)s"})
    type_annotation_map: ClassVar[dict[type, Any]] = {
        float: Double,
        **{choices: _as_text(choices) for choices in (Status, State, Cause, Queue, Kind)},
    }


class Job(Base):
    __tablename__ = "job"

    id: Mapped[str] = mapped_column(primary_key=True)  # the key to the job: never logged, never in a path
    folder: Mapped[str] = mapped_column(unique=True)
    owner: Mapped[str] = mapped_column(index=True)  # pseudonym of the browser or API key, for the job list
    client: Mapped[str] = mapped_column(index=True)  # pseudonym of the issued key or address, for quotas
    is_preview: Mapped[bool]
    request: Mapped[dict[str, Any]] = mapped_column(JSON)
    url: Mapped[str]
    email: Mapped[str | None]
    ends_quietly: Mapped[bool | None]  # it was reopened for a moment's work, which is not worth a mail
    created_at: Mapped[float] = mapped_column(default=Now())
    ended_at: Mapped[float | None]
    ended_as: Mapped[Status | None]
    error: Mapped[str | None]
    stored_bytes: Mapped[int] = mapped_column(BigInteger, default=0)
    reserved_bytes: Mapped[int | None] = mapped_column(BigInteger)  # set aside for its open steps, until it ends
    spent_seconds: Mapped[float] = mapped_column(default=0)

    steps: Mapped[list["Step"]] = relationship(cascade="all, delete-orphan", lazy="selectin", order_by="Step.id")

    @property
    def spec(self) -> JobSpec:
        return JobSpec.model_validate(self.request)

    @property
    def status(self) -> Status:
        return self.ended_as or (Status.RUNNING if any(step.attempt for step in self.steps) else Status.QUEUED)

    @property
    def steps_by_key(self) -> dict[StepKey, "Step"]:
        return {step.key: step for step in self.steps}

    @property
    def imputations(self) -> list["Step"]:
        """The steps that give a method's result, and its trial too where the job stops after the verdict."""
        kinds = (Kind.IMPUTE, Kind.IMPUTE_SAMPLE, *[Kind.TRIAL] * self.spec.verdict_only)
        return [step for step in self.steps if step.kind in kinds]

    @property
    def cancelled_methods(self) -> list[str]:
        """Those with a step that was cancelled. They stay so until they are asked for again."""
        cancelled = {
            step.subject for step in self.steps if step.state is State.CANCELLED and step.kind is not Kind.SCREEN
        } - {RAW}
        return [method_id for method_id in self.spec.methods if method_id in cancelled]

    @property
    def is_resumable(self) -> bool:
        """It was cancelled, wholly or in part, or stopped for lack of room."""
        is_stopped = self.ended_as is Status.FAILED and any(step.is_without_room for step in self.steps)
        return self.ended_as is Status.CANCELLED or is_stopped or bool(self.cancelled_methods)

    @property
    def has_earlier_verdict(self) -> bool:
        """Methods were added since the verdict was reached, and no new one has replaced it."""
        step = self.steps_by_key.get(StepKey(Kind.VERDICT))
        return bool(step and step.result_attempt is not None and step.state is not State.SUCCEEDED)


class Step(Base):
    __tablename__ = "step"
    __table_args__ = (
        UniqueConstraint("job_id", "kind", "subject"),
        Index("ix_step_state", "state", "queue"),
        {"sqlite_autoincrement": True},  # a worker may still hold the id of a deleted step
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    job_id: Mapped[str] = mapped_column(ForeignKey("job.id", ondelete="CASCADE"))
    kind: Mapped[Kind]
    subject: Mapped[str]
    state: Mapped[State]
    queue: Mapped[Queue] = mapped_column(default=Queue.CPU)
    priority: Mapped[int]
    expected_seconds: Mapped[float] = mapped_column(default=0)
    expected_bytes: Mapped[int] = mapped_column(BigInteger, default=0)
    not_before: Mapped[float] = mapped_column(default=0)
    attempt: Mapped[int] = mapped_column(default=0)
    result_attempt: Mapped[int | None]  # the last that succeeded; its result stands while the step is done again
    setbacks: Mapped[int] = mapped_column(default=0)  # attempts that were lost or must be repeated
    lease_until: Mapped[float] = mapped_column(default=0)
    progress: Mapped[float] = mapped_column(default=0)
    short_of_memory_since: Mapped[float | None]  # when a worker with a free slot first had to pass it over
    error: Mapped[str | None]
    cause: Mapped[Cause | None]
    seconds: Mapped[float | None]

    @property
    def key(self) -> StepKey:
        return StepKey(self.kind, self.subject)

    @property
    def is_without_room(self) -> bool:
        """It was not started, since the job would not fit the disk or the quota."""
        return self.cause in (Cause.DISK, Cause.QUOTA) and not self.attempt

    @property
    def wait_reason(self) -> str | None:
        if self.state is State.QUEUED and self.short_of_memory_since is not None:
            return f"It needs about {size_in_words(self.expected_bytes)} of memory, and waits for that much to be free."
        return None

    def become(self, state: State, error: str | None = None, cause: Cause | None = None) -> None:
        self.state, self.error, self.cause, self.short_of_memory_since = state, error, cause, None

    def folder_of(self, attempt: int) -> str:
        """Each attempt writes to a folder of its own, so that a stale worker cannot spoil a result."""
        return f"{self.id}-{attempt}"


class WorkerPresence(Base):
    __tablename__ = "worker"

    id: Mapped[str] = mapped_column(primary_key=True)
    queue: Mapped[Queue] = mapped_column(primary_key=True)
    memory_bytes: Mapped[int] = mapped_column(BigInteger)
    alive_until: Mapped[float]


class MailRequest(Base):
    """Outlives its job by up to a day, so that deleting jobs does not lift the limits on mail. Holds pseudonyms."""

    __tablename__ = "mail_request"

    id: Mapped[int] = mapped_column(primary_key=True)
    recipient: Mapped[str]
    client: Mapped[str]
    created_at: Mapped[float] = mapped_column(default=Now())
