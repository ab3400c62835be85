"""Submitting, cancelling, resuming and deleting jobs."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session, selectinload
from sqlalchemy.orm.interfaces import ORMOption

from ..errors import Busy, Conflict, NotFound
from . import datasets, flow, models, steps
from .base import Json
from .paging import Paging, length_of, page
from .tables import ACTIVE, Artifact, FoldMetrics, Job, ModelVersion, Run, Status, Step

Pulse = list[tuple[Any, ...]]


def get(session: Session, job_id: str) -> Job:
    job = session.get(Job, job_id)
    if job is None:
        raise NotFound(f"there is no job {job_id!r}; GET /v1/jobs lists them")
    return job


def get_all(session: Session, job_ids: Collection[str], *, brief: bool = False) -> Sequence[Job]:
    """Those that exist, in no order, with all that describes them."""
    return (
        session.scalars(select(Job).where(Job.id.in_(job_ids)).options(*_whole(brief))).all()
        if job_ids
        else []
    )


def pulses(session: Session, job_ids: Collection[str]) -> dict[str, Pulse]:
    """For each job, a few values of which one changes whenever the job does."""
    own = (Job.id, Job.status, Job.finished_at, Job.stop_requested_at, Job.description)
    query = select(*own, Step.id, Step.status, Step.attempt, Step.progress, Run.seconds, Run.plan.is_(None))
    joined = query.outerjoin(Job.steps).outerjoin(Run, Run.id == Step.id)
    found: dict[str, Pulse] = {}
    for row in session.execute(joined.where(Job.id.in_(job_ids)).order_by(Step.id)):
        found.setdefault(row[0], []).append(tuple(row))
    return found


def _whole(brief: bool) -> list[ORMOption]:
    """One query for each table, in place of one for each job."""
    scores = FoldMetrics.summary if brief else FoldMetrics.document
    # Given IS NULL, SQLite would take the index on runs, and go through the files of every job.
    of_no_run = func.coalesce(Artifact.run_id, "") == ""
    return [
        selectinload(Job.steps).load_only(
            Step.kind, Step.status, Step.progress, Step.error, Step.attempt, Step.crashes
        ),
        selectinload(Job.runs).lazyload(Run.step),
        selectinload(Job.scores).load_only(FoldMetrics.run_id, FoldMetrics.split, scores),
        selectinload(Job.version).load_only(ModelVersion.number),
        *([] if brief else [selectinload(Job.artifacts.and_(of_no_run))]),
    ]


def find(
    session: Session,
    paging: Paging,
    *,
    status: str | None,
    kind: str | None,
    dataset: str | None,
    brief: bool = False,
) -> tuple[list[Job], str | None]:
    dataset_id = dataset and datasets.get(session, dataset).id
    filters = ((Job.status, status), (Job.kind, kind), (Job.dataset_id, dataset_id))
    conditions = (column == value for column, value in filters if value)
    scores = select(func.sum(length_of(FoldMetrics.document))).where(FoldMetrics.job_id == Job.id)
    size = None if brief else scores.scalar_subquery()
    return page(session, Job, paging, *conditions, loading=_whole(brief), size=size)


def count_by_status(session: Session) -> dict[str, int]:
    rows = session.execute(select(Job.status, func.count()).group_by(Job.status))
    return {str(status): count for status, count in rows}


def earlier_submission(session: Session, request: Json, idempotency_key: str | None) -> Job | None:
    if idempotency_key is None:
        return None
    job = session.scalar(select(Job).where(Job.idempotency_key == idempotency_key))
    if job and job.request != request:
        raise Conflict(f"this Idempotency-Key was used for a different request (job {job.id}); use a new key")
    return job


def submit(session: Session, request: Json, *, idempotency_key: str | None, max_queued: int) -> Job:
    """Queue a validated request, pinning the datasets and the model version that it names."""
    if count_by_status(session).get(Status.QUEUED, 0) >= max_queued:
        raise Busy(f"{max_queued} jobs are queued already; wait, or raise SEGSERVE_MAX_QUEUED_JOBS")
    job = Job(
        kind=request["kind"],
        request=request,
        description=request.get("description"),
        idempotency_key=idempotency_key,
    )
    if name := request.get("dataset"):
        job.dataset = datasets.get_usable(session, name)
    if name := request.get("test_dataset"):
        job.test_dataset = datasets.get_usable(session, name)
    if ref := request.get("model") or request.get("init_from"):
        job.input_version_id = models.resolve(session, ref).id
    if job.kind == "label":
        _pin_training_data(session, job)
    session.add(job)
    session.flush()
    flow.advance(session, job)
    return job


def _pin_training_data(session: Session, job: Job) -> None:
    """A label job takes from the model's own job the dataset, if it names none, and the test images."""
    name = job.request["name"]
    datasets.require_free(session, name)
    for other in session.scalars(select(Job).where(Job.status.in_(ACTIVE), Job.kind == "label")):
        if other.request["name"] == name:
            raise Conflict(f"job {other.id} is making dataset {name!r} already; choose another name")
    version = session.get_one(ModelVersion, job.input_version_id)
    trained = session.get(Job, version.job_id) if version.job_id else None
    if job.dataset is None:
        if trained is None or trained.dataset is None:
            raise Conflict(
                f"{version.name}:{version.number} was imported, or its job or dataset was deleted; "
                "name the dataset whose images it should label"
            )
        job.dataset = datasets.get_usable(session, trained.dataset.name)
    job.test_dataset = trained.test_dataset if trained else None
    if job.test_dataset is job.dataset:
        raise Conflict(f"{job.dataset.name!r} holds the model's test images, which are never labelled")


def cancel(session: Session, job: Job) -> None:
    if job.status in (Status.SUCCEEDED, Status.FAILED):
        raise Conflict(f"job {job.id} has already {job.status}, so there is nothing to cancel")
    flow.request_stop(job)
    flow.advance(session, job)


def resume(session: Session, job: Job) -> None:
    """Queue what is unfinished. Runs go on from their checkpoints."""
    if job.status not in (Status.FAILED, Status.CANCELLED):
        state = "still stopping" if job.stop_requested_at and job.status in ACTIVE else job.status
        raise Conflict(f"job {job.id} is {state}; only a failed or cancelled job can be resumed")
    input_is_gone = (
        (job.kind != "predict" and job.dataset is None)
        or (job.request.get("test_dataset") and job.test_dataset is None)
        or (job.input_version_id and session.get(ModelVersion, job.input_version_id) is None)
    )
    if input_is_gone:
        raise Conflict(f"a dataset or model that job {job.id} needs was deleted; submit a new job")
    job.status = Status.QUEUED
    job.error = job.stop_requested_at = job.finished_at = None
    for step in list(job.steps):
        if step.status not in (Status.FAILED, Status.CANCELLED):
            continue
        if step.kind == "prepare":
            # `advance` adds it again, after any rescan that is under way.
            job.steps.remove(step)
        else:
            step.crashes = 0
            steps.enqueue(session, step)
    flow.advance(session, job)


def plan_again(session: Session, step: Step) -> bool:
    """Drop a job's plan, provided that `step` is the first attempt at any of its runs."""
    job = step.job
    assert job is not None
    if sum(other.attempt for other in job.steps if other.kind != "prepare") > 1 or job.replanned:
        return False
    job.steps.clear()
    job.status, job.replanned = Status.QUEUED, True
    session.execute(delete(Artifact).where(Artifact.job_id == job.id))
    flow.advance(session, job)
    return True


def remove(session: Session, job: Job) -> None:
    if job.status in ACTIVE:
        raise Conflict(f"job {job.id} is {job.status}; cancel it before deleting it")
    session.delete(job)


def get_artifact(session: Session, artifact_id: str) -> Artifact:
    artifact = session.get(Artifact, artifact_id)
    if artifact is None:
        raise NotFound(f"there is no artifact {artifact_id!r}; jobs and runs list theirs")
    return artifact
