"""Where the time of one request goes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    """Sums milliseconds by stage. The time of a nested stage does not count for the one around it."""

    def __init__(self) -> None:
        self.milliseconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started, counted = time.perf_counter(), sum(self.milliseconds.values())
        yield
        nested = sum(self.milliseconds.values()) - counted
        self.add(name, (time.perf_counter() - started) * 1000 - nested)

    def add(self, name: str, milliseconds: float) -> None:
        self.milliseconds[name] = self.milliseconds.get(name, 0.0) + milliseconds
