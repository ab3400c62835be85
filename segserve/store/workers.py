"""Which workers are alive, going by their heartbeats."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from .base import now
from .tables import Worker

HEARTBEAT_S = 3.0
_SILENCE = timedelta(seconds=10)


def beat(session: Session, worker: Worker) -> None:
    session.execute(delete(Worker).where(Worker.seen_at < now() - _SILENCE))
    worker.seen_at = now()
    session.merge(worker)


def leave(session: Session, worker_id: str) -> None:
    session.execute(delete(Worker).where(Worker.id == worker_id))


def live(session: Session, queue: str | None = None) -> Sequence[Worker]:
    query = select(Worker).where(Worker.seen_at >= now() - _SILENCE).order_by(Worker.id)
    return session.scalars(query.where(Worker.queue == queue) if queue else query).all()
