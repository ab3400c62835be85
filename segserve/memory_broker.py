"""kombu's in-memory broker, with workers that sleep until a message comes instead of polling for it."""

from typing import Any

from kombu.transport import memory

_WAIT_S = 0.1
"""How long a worker may take to notice that it should stop."""


class _Channel(memory.Channel):
    def _get(self, queue: str, timeout: float | None = None) -> Any:
        # Each worker reads one queue, so waiting on it holds up no other.
        return self._queue_for(queue).get(timeout=_WAIT_S)  # type: ignore[no-untyped-call]


class WaitingTransport(memory.Transport):
    """Each poll would take a core from the network, whose other threads then wait for it."""

    Channel = _Channel

    def drain_events(self, connection: Any, timeout: float | None = None, **_: Any) -> None:
        super().drain_events(connection, timeout=0)  # type: ignore[no-untyped-call]
