"""Hands a request to the infer queue and awaits its reply, without a thread for each request."""

import asyncio
import time

from segcore.errors import InputError
from segcore.images import ImageTooLarge
from segserve.backend import Backend
from segserve.errors import Busy, NotFound, TooLarge, Unavailable
from segserve.exchange import Reply, SegmentRequest, open_exchange
from segserve.store import workers

from .admission import Admission

_LOOK_EVERY_S = 0.5
_REFUSALS = {kind.__name__: kind for kind in (InputError, Busy, NotFound, TooLarge, Unavailable)}
_REFUSALS[ImageTooLarge.__name__] = TooLarge


class Dispatcher:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._exchange = open_exchange(backend)
        self._workers: frozenset[str] = frozenset()
        self._workers_seen_at = 0.0
        self.admission = Admission(backend.settings.max_queued_requests, backend.settings.max_queued_bytes)

    async def live_workers(self) -> frozenset[str]:
        """Raises Unavailable if there is none."""
        if not self._workers or time.monotonic() - self._workers_seen_at > _LOOK_EVERY_S:
            self._workers_seen_at = time.monotonic()
            self._workers = await asyncio.to_thread(self._read_workers)
        if not self._workers:
            raise Unavailable("no infer worker is running; start one with `segserve worker --queue infer`")
        return self._workers

    async def segment(self, request: SegmentRequest, image: bytes) -> Reply:
        """Cancelling this withdraws the request, and the worker then drops it."""
        try:
            reply = await self._await_reply(request, image)
        except BaseException:
            await self._exchange.withdraw(request.id)
            raise
        if kind := reply.outcome.error:
            raise _REFUSALS.get(kind, RuntimeError)(reply.content.decode())
        return reply

    async def aclose(self) -> None:
        await self._exchange.close()

    async def _await_reply(self, request: SegmentRequest, image: bytes) -> Reply:
        timeout_s = self._backend.settings.segment_timeout_s
        deadline = time.monotonic() + timeout_s
        known = await self.live_workers()
        await self._exchange.submit(request, image)
        while (reply := await self._exchange.reply(request.id, _LOOK_EVERY_S)) is None:
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"no answer came within {timeout_s:g} s; retry when the service is less busy, or for a "
                    "large image submit a job of kind 'predict'"
                )
            live = await self.live_workers()
            if known - live:  # The worker that went may have taken the message with it.
                await self._exchange.submit(request, image)
            known = live
        return reply

    def _read_workers(self) -> frozenset[str]:
        with self._backend.read() as session:
            return frozenset(worker.id for worker in workers.live(session, "infer"))
