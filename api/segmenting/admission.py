"""The bound on segment requests that one API process holds, by count and by bytes."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import contextmanager

from segserve.errors import Busy


class Admission:
    """Used from the event loop only, so it needs no lock."""

    def __init__(self, max_requests: int, max_bytes: int) -> None:
        self.max_requests, self.max_bytes = max_requests, max_bytes
        self.requests = 0
        self.bytes = 0

    @contextmanager
    def admit(self, declared_bytes: int) -> Iterator["Place"]:
        """Refuses before the body is read, if its length is declared."""
        if self.requests >= self.max_requests:
            raise Busy(f"{self.requests} segment requests are already waiting; retry shortly")
        place = Place(self)
        place.grow_to(declared_bytes)
        self.requests += 1
        try:
            yield place
        finally:
            self.requests -= 1
            self.bytes -= place.bytes


class Place:
    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self.bytes = 0

    def grow_to(self, size: int) -> None:
        if size <= self.bytes:
            return
        others = self._admission.bytes - self.bytes
        # Alone, any image within the size limit is served: retrying could never help it otherwise.
        if others and others + size > self._admission.max_bytes:
            raise Busy("the images that are waiting fill the queue; retry shortly")
        self._admission.bytes, self.bytes = others + size, size

    async def counted(self, chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
        received = 0
        async for chunk in chunks:
            received += len(chunk)
            self.grow_to(received)
            yield chunk
