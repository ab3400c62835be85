"""How jobs and scans move from state to state. Every step ends through here."""

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from . import steps
from .base import now
from .tables import ACTIVE, Dataset, Job, Status, Step

MAX_CRASHES = 3

LAST_STEP = {
    "train": "publish",
    "tune": "choose",
    "evaluate": "evaluate",
    "predict": "predict",
    "label": "label",
}
"""A job is a `prepare` step, then its runs if it has any, then this step."""


def end_step(session: Session, step: Step, status: Status, error: str | None = None) -> None:
    step.status, step.error, step.finished_at = status, error, now()
    step.holder = step.lease_expires_at = None
    if status in (Status.SUCCEEDED, Status.PRUNED):
        step.progress = 1.0
    if job := step.job:
        # A tuner must be free to try settings that diverge.
        is_trial = job.kind == "tune" and step.kind == "train"
        if status == Status.FAILED and not is_trial:
            request_stop(job, error)
        advance(session, job)
    elif dataset := step.dataset:
        if status == Status.FAILED:
            dataset.status, dataset.error = "failed", error
        for waiting in active_jobs_on(session, dataset):
            advance(session, waiting)


def release_step(session: Session, step: Step) -> None:
    """The attempt stopped because it was asked to, which counts against nothing."""
    if step.job and step.job.stop_requested_at:
        end_step(session, step, Status.CANCELLED)
    else:
        steps.enqueue(session, step)


def crash_step(session: Session, step: Step, cause: str) -> None:
    step.crashes += 1
    if step.crashes < MAX_CRASHES or (step.job and step.job.stop_requested_at):
        release_step(session, step)
    else:
        end_step(session, step, Status.FAILED, f"gave up after {MAX_CRASHES} crashes in a row: {cause}")


def request_stop(job: Job, error: str | None = None) -> None:
    """Queued steps end now and running ones when their supervisors notice. The first cause stands."""
    if job.stop_requested_at is None:
        job.stop_requested_at, job.error = now(), error
    for step in job.steps:
        if step.status == Status.QUEUED:
            step.status, step.finished_at = Status.CANCELLED, now()


def advance(session: Session, job: Job) -> None:
    """Queue the job's next step, or end the job. Calling it again changes nothing."""
    if job.status not in ACTIVE:
        return
    if job.stop_requested_at:
        request_stop(job)
    if any(step.status in ACTIVE for step in job.steps):
        return
    done = {step.kind for step in job.steps if step.status == Status.SUCCEEDED}
    if LAST_STEP[job.kind] in done:
        _end_job(job, Status.SUCCEEDED)
    elif job.stop_requested_at:
        _end_job(job, Status.FAILED if job.error else Status.CANCELLED, job.error)
    elif "prepare" not in done:
        _prepare_once_scanned(session, job)
    elif job.kind == "tune" and "train" not in done:
        cause = next((step.error for step in job.steps if step.error), None)
        _end_job(job, Status.FAILED, f"no trial succeeded; the first failed because {cause}")
    else:
        steps.add(session, LAST_STEP[job.kind], job=job)


def active_jobs_on(session: Session, dataset: Dataset) -> list[Job]:
    uses_it = or_(Job.dataset_id == dataset.id, Job.test_dataset_id == dataset.id)
    return list(session.scalars(select(Job).where(uses_it, Job.status.in_(ACTIVE)).order_by(Job.id)))


def _prepare_once_scanned(session: Session, job: Job) -> None:
    datasets = [dataset for dataset in (job.dataset, job.test_dataset) if dataset]
    if failed := next((dataset for dataset in datasets if dataset.status == "failed"), None):
        _end_job(job, Status.FAILED, f"the scan of dataset {failed.name!r} failed: {failed.error}")
    elif all(dataset.status == "ready" for dataset in datasets):
        steps.add(session, "prepare", job=job)


def _end_job(job: Job, status: Status, error: str | None = None) -> None:
    job.status, job.error, job.finished_at = status, error, now()
