"""Takes turns on the network between requests, one tile at a time."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from segcore.inference.arrays import Bytes
from segcore.inference.engines.base import Engine, Output


@dataclass(eq=False)
class _Turn:
    engine: Engine
    tile: Bytes
    check: Callable[[], None]
    result: Future[tuple[Output, float]] = field(default_factory=Future)


class Batcher:
    """First come, first served. A request has one tile in line at a time, so a large image cannot hog it.

    Tiles that are already waiting for the same engine run together; none ever waits for a batch to fill.
    The thread at the head of the line does the work, so a lone request changes threads nowhere.
    """

    def __init__(self) -> None:
        self._line: deque[_Turn] = deque()
        self._changed = threading.Condition()
        self._is_busy = False

    def run(
        self, engine: Engine, tile: Bytes, check: Callable[[], None] = lambda: None
    ) -> tuple[Output, float]:
        """The output, and the seconds that the engine took. `check` may raise to give up the turn."""
        turn = _Turn(engine, tile, check)
        if batch := self._await_turn(turn):
            try:
                _run_batch(batch)
            finally:
                with self._changed:
                    self._is_busy = False
                    self._changed.notify_all()
        return turn.result.result()

    def _await_turn(self, turn: _Turn) -> list[_Turn]:
        """The batch that this thread must run; empty if another thread has taken its tile along."""
        with self._changed:
            self._line.append(turn)
            self._changed.wait_for(
                lambda: turn not in self._line or (self._line[0] is turn and not self._is_busy)
            )
            if turn not in self._line:
                return []
            alike = [
                one for one in self._line if one.engine is turn.engine and one.tile.shape == turn.tile.shape
            ]
            batch = alike[: turn.engine.max_batch]
            for taken in batch:
                self._line.remove(taken)
            self._is_busy = True
            return batch


def _run_batch(batch: list[_Turn]) -> None:
    wanted = []
    for turn in batch:
        try:
            turn.check()
            wanted.append(turn)
        except Exception as error:
            turn.result.set_exception(error)
    if not wanted:
        return
    started = time.perf_counter()
    try:
        outputs = wanted[0].engine.run([turn.tile for turn in wanted])
    except Exception as error:
        for turn in wanted:
            turn.result.set_exception(error)
    else:
        for turn, output in zip(wanted, outputs, strict=True):
            turn.result.set_result((output, time.perf_counter() - started))
