"""Takes turns on the network between requests, one tile at a time."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from segcore.inference.arrays import Bytes
from segcore.inference.engines.base import Engine, Output
from segserve.errors import Unavailable


@dataclass(eq=False)
class _Turn:
    engine: Engine
    tile: Bytes
    check: Callable[[], None]
    result: Future[tuple[Output, float]] = field(default_factory=Future)


class Batcher:
    """First come, first served. A request has one tile in line at a time, so a large image cannot hog it.

    Tiles that are already waiting for the same engine run together; none ever waits for a batch to fill.
    """

    def __init__(self) -> None:
        self._line: deque[_Turn] = deque()
        self._changed = threading.Condition()
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name="batcher", daemon=True)
        self._thread.start()

    def run(self, engine: Engine, tile: Bytes, check: Callable[[], None]) -> tuple[Output, float]:
        """The output, and the seconds that the engine took. `check` may raise to give up the turn."""
        turn = _Turn(engine, tile, check)
        with self._changed:
            if self._closed:
                raise Unavailable("the infer worker is stopping; send the request again")
            self._line.append(turn)
            self._changed.notify()
        return turn.result.result()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join()

    def _serve(self) -> None:
        while self._run(self._next_batch()):
            pass

    def _next_batch(self) -> list[_Turn]:
        with self._changed:
            self._changed.wait_for(lambda: self._line or self._closed)
            if not self._line:
                return []
            engine, shape = self._line[0].engine, self._line[0].tile.shape
            alike = [turn for turn in self._line if turn.engine is engine and turn.tile.shape == shape]
            batch = alike[: engine.max_batch]
            for turn in batch:
                self._line.remove(turn)
            return batch

    def _run(self, batch: list[_Turn]) -> bool:
        wanted = []
        for turn in batch:
            try:
                turn.check()
                wanted.append(turn)
            except Exception as error:
                turn.result.set_exception(error)
        if wanted:
            started = time.perf_counter()
            try:
                outputs = wanted[0].engine.run([turn.tile for turn in wanted])
            except Exception as error:
                for turn in wanted:
                    turn.result.set_exception(error)
            else:
                for turn, output in zip(wanted, outputs, strict=True):
                    turn.result.set_result((output, time.perf_counter() - started))
        return bool(batch)
