"""The state of the jobs that event streams follow. One poll serves all streams, however many are open."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from starlette.concurrency import run_in_threadpool

from segserve.backend import Backend
from segserve.store import jobs, runs

from .schemas.jobs import JobOut

POLL_S = 0.5


class Sighting(NamedTuple):
    pulse: jobs.Pulse
    job: str
    """As JSON."""
    is_finished: bool
    last_epoch: str


class JobWatch:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._streams: Counter[str] = Counter()
        self._sightings: dict[str, Sighting] = {}
        self._polled_at = 0.0
        self._turn = asyncio.Lock()

    @contextmanager
    def following(self, job_id: str) -> Iterator[None]:
        self._streams[job_id] += 1
        try:
            yield
        finally:
            self._streams -= Counter([job_id])
            if job_id not in self._streams:
                self._sightings.pop(job_id, None)

    async def look(self, job_id: str, *, since: float) -> Sighting | None:
        """A followed job as it was no earlier than `since`, or None once it is deleted."""
        async with self._turn:
            if self._polled_at < since:
                started = time.monotonic()
                self._sightings = await run_in_threadpool(
                    self._poll, list(self._streams), dict(self._sightings)
                )
                self._polled_at = started
            return self._sightings.get(job_id)

    def _poll(self, job_ids: list[str], earlier: dict[str, Sighting]) -> dict[str, Sighting]:
        with self._backend.read() as session:
            pulses = jobs.pulses(session, job_ids)
            seen = {key: one for key, one in earlier.items() if one.pulse == pulses.get(key)}
            # A job is read before its epochs, so that none can follow a finished one unseen.
            for job in jobs.get_all(session, pulses.keys() - seen.keys()):
                described, last_epoch = JobOut.of(job), runs.last_epoch(session, job.id)
                seen[job.id] = Sighting(
                    pulses[job.id], described.model_dump_json(), bool(job.finished_at), last_epoch
                )
            return seen
