"""Claims a step, keeps its lease while it runs, stops it when asked, and settles what it leaves undone."""

import logging
import math
import threading
import time
from collections.abc import Callable

from sqlalchemy.exc import DBAPIError

from segserve.backend import Backend
from segserve.logs import log_ids
from segserve.store import flow, steps
from segserve.store.base import new_id
from segserve.store.steps import Claim

from .batch_limit import halve_batch
from .causes import Death, explain
from .runners import Runner

logger = logging.getLogger(__name__)

_WATCH_EVERY_S = 0.25
_CANCEL_GRACE_S = 2.5
_RENEWALS_PER_LEASE = 6


class Supervisor:
    def __init__(self, backend: Backend, start: Callable[[Backend, Claim], Runner]) -> None:
        self._backend, self._start = backend, start
        self.shutting_down = threading.Event()

    def handle(self, step_id: str) -> None:
        """The Celery task. A message for a step that is taken, finished or gone does nothing."""
        if self.shutting_down.is_set():
            return
        with self._backend.write() as session:
            claim = steps.claim(session, step_id, new_id(), self._backend.settings.lease_s)
        if claim is None:
            return
        log_ids.set({"job_id": claim.job_id or "none"})
        logger.info("Starting %s step %s, attempt %d", claim.kind, claim.step_id, claim.attempt)
        try:
            if claim.job_id:
                self._backend.home.job_dir(claim.job_id).mkdir(exist_ok=True)
            runner = self._start(self._backend, claim)
        except OSError as error:
            self._settle(claim.holder, Death(f"it could not start: {explain(error, self._backend.home)}"))
            return
        try:
            was_asked_to_stop = self._watch(runner, claim.holder)
        finally:
            death = runner.close()
        self._settle(claim.holder, None if was_asked_to_stop else death)

    def _watch(self, runner: Runner, holder: str) -> bool:
        settings = self._backend.settings
        deadline, renewed_at = math.inf, time.monotonic()
        while not runner.has_ended(_WATCH_EVERY_S) and time.monotonic() < deadline:
            grace_s = settings.shutdown_grace_s if self.shutting_down.is_set() else math.inf
            try:
                if time.monotonic() - renewed_at > settings.lease_s / _RENEWALS_PER_LEASE:
                    with self._backend.write() as session:
                        steps.renew(session, holder, settings.lease_s)
                    renewed_at = time.monotonic()
                if not self._is_wanted(holder):
                    grace_s = _CANCEL_GRACE_S
            except DBAPIError as error:
                logger.warning("Cannot renew the lease: %s", str(error.orig).partition("\n")[0])
                time.sleep(1)
            if grace_s < deadline == math.inf:
                runner.ask_to_stop()
            deadline = min(deadline, time.monotonic() + grace_s)
        return deadline < math.inf

    def _is_wanted(self, holder: str) -> bool:
        with self._backend.read() as session:
            step = steps.held_by(session, holder)
            return step is not None and not (step.job and step.job.stop_requested_at)

    def _settle(self, holder: str, death: Death | None) -> None:
        """If this fails too, the lease runs out and the reconciler does the same."""
        with self._backend.write() as session:
            step = steps.held_by(session, holder)
            if step and death and death.for_want_of_memory and halve_batch(session, step):
                logger.warning("Step %s ran out of memory, and goes on with half its batch", step.id)
                flow.release_step(session, step)
            elif step and death:
                logger.warning("Step %s crashed: %s", step.id, death.cause)
                flow.crash_step(session, step, death.cause)
            elif step:
                flow.release_step(session, step)
