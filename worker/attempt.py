"""One attempt at a step: what its code may write, and how it is told to stop."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from sqlalchemy.exc import DBAPIError, OperationalError
from sqlalchemy.orm import Session

from segcore.errors import Interrupted
from segserve.backend import Backend
from segserve.store import flow, steps
from segserve.store.steps import Claim
from segserve.store.tables import Status, Step

logger = logging.getLogger(__name__)

_Value = TypeVar("_Value")
_PROGRESS_EVERY_S = 0.5


class Attempt:
    def __init__(self, backend: Backend, claim: Claim, stop: threading.Event) -> None:
        self.backend, self.claim, self.stop = backend, claim, stop
        self.settings, self.home = backend.settings, backend.home
        self.following: Claim | None = None
        """The step that this worker goes on to, claimed as this one ended."""
        self.saves_before_stopping = False
        """While true, SIGTERM sets `stop` instead of ending the process."""
        self._progress_at = 0.0

    @property
    def job_id(self) -> str:
        assert self.claim.job_id is not None
        return self.claim.job_id

    @property
    def folder(self) -> Path:
        """No other attempt writes here, so a stale one can spoil nothing."""
        folder = self.home.attempt_dir(self.job_id, self.claim.step_id, self.claim.attempt)
        folder.mkdir(exist_ok=True)
        return folder

    def write(self, change: Callable[[Session, Step], _Value]) -> _Value:
        """One transaction, if this attempt still holds the lease. It waits out a database restart."""
        deadline = time.monotonic() + self.settings.lease_s
        while True:
            try:
                with self.backend.write() as session:
                    return change(session, steps.fenced(session, self.claim))
            except DBAPIError as error:
                may_pass = isinstance(error, OperationalError) or error.connection_invalidated
                if not may_pass or time.monotonic() > deadline:
                    raise
                logger.warning("Waiting for the database: %s", str(error.orig).partition("\n")[0])
                time.sleep(1)

    def progress(self, fraction: float) -> None:
        if time.monotonic() - self._progress_at < _PROGRESS_EVERY_S:
            return
        self._progress_at = time.monotonic()

        def store(_session: Session, step: Step) -> None:
            step.progress = fraction
            if step.dataset:
                step.dataset.progress = fraction

        self.write(store)

    def progress_or_stop(self, fraction: float) -> None:
        if self.stop.is_set():
            raise Interrupted
        self.progress(fraction)

    def finish(
        self,
        store: Callable[[Session, Step], None] | None = None,
        status: Status = Status.SUCCEEDED,
        error: str | None = None,
    ) -> None:
        """Store the results and end the step, in one transaction."""

        def end(session: Session, step: Step) -> Claim | None:
            if store:
                store(session, step)
            flow.end_step(session, step, status, error)
            if self.stop.is_set() or status == Status.FAILED:
                return None
            return steps.claim_following(session, step, self.claim.holder, self.settings.lease_s)

        self.following = self.write(end)
