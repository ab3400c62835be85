"""The in-memory broker, woken by each request instead of polling for it."""

from typing import Any

from kombu.transport import memory

from segserve.exchange import MemoryExchange

_IDLE_WAIT_S = 0.1


class WokenTransport(memory.Transport):
    """Polling fast enough to go unnoticed in a request's time would cost several percent of a core."""

    def drain_events(self, connection: Any, timeout: float | None = None, **_: Any) -> None:
        MemoryExchange.announcements.acquire(timeout=_IDLE_WAIT_S)
        super().drain_events(connection, timeout=0)  # type: ignore[no-untyped-call]
