"""Steps and their leases. `flow` decides what follows when one ends."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from .base import new_id, now
from .tables import Dataset, Job, Status, Step

QUEUE_OF = {
    "scan": "data",
    "prepare": "data",
    "train": "train",
    "publish": "train",
    "choose": "data",
    "evaluate": "train",
    "predict": "train",
    "label": "train",
}


class LeaseLost(Exception):
    """The step was cancelled, deleted or given to another worker. This attempt may write nothing more."""


class Claim(NamedTuple):
    step_id: str
    attempt: int
    holder: str
    kind: str
    job_id: str | None


def add(session: Session, kind: str, *, job: Job | None = None, dataset: Dataset | None = None) -> Step:
    step = Step(id=new_id(), kind=kind, queue=QUEUE_OF[kind], job=job, dataset=dataset)
    session.add(step)
    enqueue(session, step)
    return step


def enqueue(session: Session, step: Step) -> None:
    step.status, step.announced_at = Status.QUEUED, now()
    step.holder = step.lease_expires_at = step.error = step.finished_at = None
    session.info.setdefault("announce", {})[step.id] = step.queue


def take_announcements(session: Session) -> list[tuple[str, str]]:
    """The (step id, queue) pairs that this session queued."""
    return list(session.info.pop("announce", {}).items())


def claim(session: Session, step_id: str, holder: str, lease_s: float) -> Claim | None:
    """Take a queued step. Of all who get its message, exactly one succeeds."""
    session.flush()
    # No RETURNING, which the SQLite of some long-lived distributions lacks.
    taken = session.connection().execute(
        update(Step)
        .where(Step.id == step_id, Step.status == Status.QUEUED)
        .values(
            status=Status.RUNNING,
            attempt=Step.attempt + 1,
            holder=holder,
            lease_expires_at=now() + timedelta(seconds=lease_s),
        )
    )
    if not taken.rowcount:
        return None
    step = session.get_one(Step, step_id, populate_existing=True)
    session.info.get("announce", {}).pop(step.id, None)
    step.started_at = step.started_at or now()
    if step.job and step.kind != "prepare":
        step.job.status, step.job.started_at = Status.RUNNING, step.job.started_at or now()
    return Claim(step.id, step.attempt, holder, step.kind, step.job_id)


def claim_following(session: Session, done: Step, holder: str, lease_s: float) -> Claim | None:
    """Take the next step of the same job and queue, so that a started job does not wait behind newer ones."""
    for step in done.job.steps if done.job else ():
        if step.status == Status.QUEUED and step.queue == done.queue:
            return claim(session, step.id, holder, lease_s)
    return None


def fenced(session: Session, claim: Claim) -> Step:
    """The claimed step, provided that this attempt still owns it."""
    step = session.get(Step, claim.step_id)
    if step is None or step.status != Status.RUNNING or step.attempt != claim.attempt:
        raise LeaseLost
    return step


def held_by(session: Session, holder: str) -> Step | None:
    return session.scalar(select(Step).where(Step.status == Status.RUNNING, Step.holder == holder))


def renew(session: Session, holder: str, lease_s: float) -> None:
    if step := held_by(session, holder):
        step.lease_expires_at = now() + timedelta(seconds=lease_s)


def with_status(session: Session, status: Status) -> Sequence[Step]:
    return session.scalars(select(Step).where(Step.status == status).order_by(Step.id)).all()


def count_by_state(session: Session) -> dict[tuple[str, str], int]:
    """How many steps there are of each (kind, status)."""
    rows = session.execute(select(Step.kind, Step.status, func.count()).group_by(Step.kind, Step.status))
    return {(kind, status): count for kind, status, count in rows}
