"""The tables. A change here needs a migration in `migrations/versions`."""

from collections.abc import Callable
from datetime import datetime
from enum import StrEnum

from sqlalchemy import BigInteger, ForeignKey, Index, UniqueConstraint
from sqlalchemy.engine.default import DefaultExecutionContext
from sqlalchemy.orm import Mapped, mapped_column, relationship

from . import summaries
from .base import Base, Json, new_id, now


class Status(StrEnum):
    """The state of a job or a step. Only a tuning trial is ever pruned."""

    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    PRUNED = "pruned"


ACTIVE = (Status.QUEUED, Status.RUNNING)


class Record(Base):
    __abstract__ = True

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id, sort_order=-1)
    created_at: Mapped[datetime] = mapped_column(default=now)


def _belongs_to(table: str) -> ForeignKey:
    return ForeignKey(f"{table}.id", ondelete="CASCADE")


def _outlives(table: str) -> ForeignKey:
    return ForeignKey(f"{table}.id", ondelete="SET NULL")


def _summary_of(column: str, shorten: Callable[[Json], Json]) -> Mapped[Json]:
    def derive(context: DefaultExecutionContext) -> Json:
        return shorten(context.get_current_parameters()[column])  # type: ignore[no-untyped-call]

    # SQLite can add a column only if it is nullable. No row leaves it so.
    return mapped_column(default=derive, nullable=True)


class Dataset(Record):
    __tablename__ = "datasets"

    name: Mapped[str] = mapped_column(unique=True)
    origin: Mapped[str]
    """mounted, upload, labelled or merged."""
    data_root: Mapped[str | None]
    path: Mapped[str | None]
    sources: Mapped[list[str]] = mapped_column(default=list)
    class_map: Mapped[Json] = mapped_column(default=dict)
    options: Mapped[Json] = mapped_column(default=dict)
    status: Mapped[str] = mapped_column(default="scanning")
    progress: Mapped[float] = mapped_column(default=0.0)
    error: Mapped[str | None]
    scan_file: Mapped[str | None]
    report: Mapped[Json | None]
    """The scan without its samples, which stay in `scan_file`."""
    scanned_at: Mapped[datetime | None]


class Job(Record):
    __tablename__ = "jobs"
    __table_args__ = tuple(Index(None, column, "id") for column in ("status", "dataset_id", "kind"))

    kind: Mapped[str]
    request: Mapped[Json]
    idempotency_key: Mapped[str | None] = mapped_column(unique=True)
    description: Mapped[str | None]
    dataset_id: Mapped[str | None] = mapped_column(_outlives("datasets"))
    test_dataset_id: Mapped[str | None] = mapped_column(_outlives("datasets"))
    input_version_id: Mapped[str | None]
    """The version that `model` or `init_from` meant when the job was submitted."""
    status: Mapped[str] = mapped_column(default=Status.QUEUED)
    error: Mapped[str | None]
    stop_requested_at: Mapped[datetime | None]
    dataset_fingerprint: Mapped[str | None]
    inputs_dir: Mapped[str | None]
    """Holds the scans and splits that the job was planned on."""
    replanned: Mapped[bool] = mapped_column(default=False)
    """Only once, or a folder that never stops changing would keep its job from ever starting."""
    notes: Mapped[list[str]] = mapped_column(default=list)
    result: Mapped[Json | None]
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]

    dataset: Mapped[Dataset | None] = relationship(foreign_keys=dataset_id)
    test_dataset: Mapped[Dataset | None] = relationship(foreign_keys=test_dataset_id)
    steps: Mapped[list["Step"]] = relationship(
        back_populates="job", order_by="Step.id", cascade="all, delete-orphan", passive_deletes=True
    )
    runs: Mapped[list["Run"]] = relationship(order_by="Run.id", viewonly=True)
    scores: Mapped[list["FoldMetrics"]] = relationship(viewonly=True)
    artifacts: Mapped[list["Artifact"]] = relationship(order_by="Artifact.name", viewonly=True)
    version: Mapped["ModelVersion | None"] = relationship(viewonly=True)


class Step(Record):
    """Work that one worker leases: a dataset's scan, or a part of a job."""

    __tablename__ = "steps"

    kind: Mapped[str]
    queue: Mapped[str]
    job_id: Mapped[str | None] = mapped_column(_belongs_to("jobs"), index=True)
    dataset_id: Mapped[str | None] = mapped_column(_belongs_to("datasets"), index=True)
    status: Mapped[str] = mapped_column(default=Status.QUEUED, index=True)
    attempt: Mapped[int] = mapped_column(default=0)
    crashes: Mapped[int] = mapped_column(default=0)
    """Attempts that died since the last checkpoint."""
    holder: Mapped[str | None]
    lease_expires_at: Mapped[datetime | None]
    announced_at: Mapped[datetime] = mapped_column(default=now)
    progress: Mapped[float] = mapped_column(default=0.0)
    error: Mapped[str | None]
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]

    job: Mapped[Job | None] = relationship(back_populates="steps")
    dataset: Mapped[Dataset | None] = relationship()


class Run(Base):
    """The training of one fold or trial. It shares its id with the step that leases it."""

    __tablename__ = "runs"

    id: Mapped[str] = mapped_column(_belongs_to("steps"), primary_key=True)
    job_id: Mapped[str] = mapped_column(_belongs_to("jobs"), index=True)
    fold: Mapped[int | None]
    trial: Mapped[int | None]
    params: Mapped[Json | None]
    """What the tuner chose for a trial."""
    recipe: Mapped[Json | None]
    plan: Mapped[Json | None]
    checkpoint: Mapped[str | None]
    result: Mapped[Json | None] = mapped_column(deferred=True)
    parameters: Mapped[int | None] = mapped_column(BigInteger)
    seconds: Mapped[float | None]
    steps: Mapped[int | None]

    step: Mapped[Step] = relationship(lazy="joined")
    job: Mapped[Job] = relationship()
    history: Mapped[list["EpochMetrics"]] = relationship(order_by="EpochMetrics.epoch", viewonly=True)


class EpochMetrics(Record):
    __tablename__ = "epoch_metrics"
    __table_args__ = (UniqueConstraint("run_id", "epoch"),)

    run_id: Mapped[str] = mapped_column(_belongs_to("runs"))
    epoch: Mapped[int]
    step: Mapped[int]
    seconds: Mapped[float]
    loss: Mapped[float | None]
    learning_rate: Mapped[float]
    val_loss: Mapped[float | None]
    miou: Mapped[float | None]
    dice: Mapped[float | None]


class FoldMetrics(Record):
    """The scores of one run, or with no `run_id`, of the job as a whole."""

    __tablename__ = "fold_metrics"

    job_id: Mapped[str] = mapped_column(_belongs_to("jobs"), index=True)
    run_id: Mapped[str | None] = mapped_column(_belongs_to("runs"), unique=True)
    split: Mapped[str]
    miou: Mapped[float | None]
    dice: Mapped[float | None]
    pixel_accuracy: Mapped[float | None]
    dice_pooled: Mapped[float | None]
    aupr: Mapped[float | None]
    document: Mapped[Json]
    """The whole `Metrics`, with the spread and the confusion matrix."""
    summary: Mapped[Json] = _summary_of("document", summaries.of_metrics)

    per_class: Mapped[list["ClassMetrics"]] = relationship(passive_deletes=True)


class ClassMetrics(Base):
    __tablename__ = "class_metrics"

    fold_metrics_id: Mapped[str] = mapped_column(_belongs_to("fold_metrics"), primary_key=True)
    class_id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    iou: Mapped[float | None]
    dice: Mapped[float | None]
    precision: Mapped[float | None]
    recall: Mapped[float | None]
    aupr: Mapped[float | None]


class Artifact(Record):
    __tablename__ = "artifacts"

    job_id: Mapped[str] = mapped_column(_belongs_to("jobs"), index=True)
    run_id: Mapped[str | None] = mapped_column(_belongs_to("runs"), index=True)
    name: Mapped[str]
    path: Mapped[str]
    size: Mapped[int] = mapped_column(BigInteger)
    sha256: Mapped[str]


class Model(Record):
    __tablename__ = "models"

    name: Mapped[str] = mapped_column(unique=True)
    description: Mapped[str | None]
    last_number: Mapped[int] = mapped_column(default=0)
    """Kept when versions are deleted, so that `name:3` never comes to mean other weights."""

    versions: Mapped[list["ModelVersion"]] = relationship(
        back_populates="model", order_by="ModelVersion.number"
    )


class ModelVersion(Record):
    __tablename__ = "model_versions"
    __table_args__ = (UniqueConstraint("model_id", "number"),)

    model_id: Mapped[str] = mapped_column(_belongs_to("models"))
    number: Mapped[int]
    job_id: Mapped[str | None] = mapped_column(_outlives("jobs"), unique=True)
    manifest: Mapped[Json] = mapped_column(deferred=True)
    summary: Mapped[Json] = _summary_of("manifest", summaries.of_manifest)
    size: Mapped[int] = mapped_column(BigInteger)
    sha256: Mapped[str]

    model: Mapped[Model] = relationship(back_populates="versions", lazy="joined")
    aliases: Mapped[list["Alias"]] = relationship(order_by="Alias.name", viewonly=True)

    @property
    def name(self) -> str:
        return self.model.name


class Alias(Base):
    __tablename__ = "aliases"

    model_id: Mapped[str] = mapped_column(_belongs_to("models"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    version_id: Mapped[str] = mapped_column(ForeignKey("model_versions.id"), index=True)


class ApiKey(Record):
    __tablename__ = "api_keys"

    name: Mapped[str] = mapped_column(unique=True)
    scope: Mapped[str]
    digest: Mapped[str] = mapped_column(unique=True)


class Login(Base):
    """A browser's cookie, or a one-time token that is exchanged for one."""

    __tablename__ = "logins"

    digest: Mapped[str] = mapped_column(primary_key=True)
    key_digest: Mapped[str]
    """The key that the login stands for. It ends when that key is revoked or changed."""
    one_time: Mapped[bool]
    expires_at: Mapped[datetime]


class Worker(Record):
    __tablename__ = "workers"

    queue: Mapped[str]
    host: Mapped[str]
    pid: Mapped[int]
    device: Mapped[str]
    slots: Mapped[int]
    seen_at: Mapped[datetime]
