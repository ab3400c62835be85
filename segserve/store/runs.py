"""Runs and what they measure."""

from collections.abc import Sequence

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from ..errors import NotFound
from . import steps
from .base import Json
from .tables import ClassMetrics, EpochMetrics, FoldMetrics, Job, Run

_EPOCH_COLUMNS = ("epoch", "step", "seconds", "loss", "learning_rate", "val_loss", "miou", "dice")
_MEAN_COLUMNS = ("miou", "dice", "pixel_accuracy", "dice_pooled", "aupr")
_CLASS_COLUMNS = ("name", "iou", "dice", "precision", "recall", "aupr")


def get(session: Session, run_id: str) -> Run:
    run = session.get(Run, run_id)
    if run is None:
        raise NotFound(f"there is no run {run_id!r}; GET /v1/jobs/{{id}} lists a job's runs")
    return run


def add(session: Session, job: Job, *, fold: int | None = None, trial: int | None = None) -> None:
    session.add(Run(step=steps.add(session, "train", job=job), job=job, fold=fold, trial=trial))


def record_epoch(session: Session, run_id: str, record: Json) -> None:
    """Epochs that a resumed run goes through again replace those of the attempt that died."""
    session.execute(
        delete(EpochMetrics).where(EpochMetrics.run_id == run_id, EpochMetrics.epoch >= record["epoch"])
    )
    session.add(EpochMetrics(run_id=run_id, **_pick(record, _EPOCH_COLUMNS)))


def epochs_after(session: Session, job_id: str, epoch_id: str) -> Sequence[EpochMetrics]:
    query = select(EpochMetrics).join(Run).where(Run.job_id == job_id, EpochMetrics.id > epoch_id)
    return session.scalars(query.order_by(EpochMetrics.id)).all()


def last_epoch(session: Session, job_id: str) -> str:
    return session.scalar(select(func.max(EpochMetrics.id)).join(Run).where(Run.job_id == job_id)) or ""


def record_scores(session: Session, job_id: str, run_id: str | None, split: str, metrics: Json) -> None:
    per_class = [
        ClassMetrics(class_id=scores["id"], **_pick(scores, _CLASS_COLUMNS))
        for scores in metrics["per_class"]
    ]
    means = _pick(metrics, _MEAN_COLUMNS)
    session.add(
        FoldMetrics(job_id=job_id, run_id=run_id, split=split, document=metrics, per_class=per_class, **means)
    )


def scores_of(job: Job, split: str, run_id: str | None = None) -> FoldMetrics | None:
    return next((row for row in job.scores if (row.run_id, row.split) == (run_id, split)), None)


def val_miou(run: Run) -> float | None:
    scores = scores_of(run.job, "val", run.id)
    return scores.miou if scores else None


def _pick(values: Json, keys: tuple[str, ...]) -> Json:
    return {key: values[key] for key in keys}
