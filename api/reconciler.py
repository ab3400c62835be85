"""Brings the queues back in line with the database after a worker dies or a message is lost."""

import logging
from collections import Counter
from datetime import timedelta

from sqlalchemy.orm import Session

from segserve.backend import Backend
from segserve.store import flow, steps, workers
from segserve.store.base import now
from segserve.store.tables import Status, Step

logger = logging.getLogger(__name__)

EVERY_S = 0.5
_STOP_DEADLINE = timedelta(seconds=4)
_DELIVERY_TIME = timedelta(seconds=2)


def reconcile(backend: Backend) -> None:
    with backend.read() as session:
        running = steps.with_status(session, Status.RUNNING)
        overdue = [step.id for step in running if _is_overdue(step)]
        unheard = _unheard_steps(session, Counter(step.queue for step in running))
    for step_id in overdue:
        with backend.write() as session:
            if (step := session.get(Step, step_id)) and _is_overdue(step):
                logger.warning("Step %s of job %s lost its worker", step.id, step.job_id)
                flow.crash_step(session, step, "its worker stopped answering")
    for queue, step_ids in unheard.items():
        if step_ids and backend.queue.depth(queue) == 0:
            with backend.write() as session:
                for step in steps.with_status(session, Status.QUEUED):
                    if step.id in step_ids:
                        steps.enqueue(session, step)


def recover(backend: Backend) -> None:
    """For an embedded service that has just locked its home: no earlier worker or message is left."""
    with backend.write() as session:
        for worker in workers.live(session):
            workers.leave(session, worker.id)
        for step in steps.with_status(session, Status.RUNNING):
            flow.crash_step(session, step, "the service was killed")
        for step in steps.with_status(session, Status.QUEUED):
            steps.enqueue(session, step)


def _is_overdue(step: Step) -> bool:
    stop_requested_at = step.job and step.job.stop_requested_at
    return step.lease_expires_at is not None and (
        step.lease_expires_at < now()
        or bool(stop_requested_at and stop_requested_at + _STOP_DEADLINE < now())
    )


def _unheard_steps(session: Session, busy: Counter[str]) -> dict[str, set[str]]:
    """By queue, the steps that have waited while a worker stood idle."""
    slots: Counter[str] = Counter()
    for worker in workers.live(session):
        slots[worker.queue] += worker.slots
    unheard: dict[str, set[str]] = {queue: set() for queue in slots - busy}
    for step in steps.with_status(session, Status.QUEUED):
        if step.queue in unheard and step.announced_at + _DELIVERY_TIME < now():
            unheard[step.queue].add(step.id)
    return unheard
