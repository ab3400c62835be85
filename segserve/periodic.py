"""Chores that repeat in the background."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

logger = logging.getLogger(__name__)


@contextmanager
def repeating(chore: Callable[[], None], every_s: float, name: str) -> Iterator[None]:
    """Run `chore` on a thread while the block lasts. A failure is logged, and the next turn tries again."""
    stopped = threading.Event()

    def loop() -> None:
        while not stopped.wait(every_s):
            try:
                chore()
            except Exception as error:
                logger.warning("The %s failed and will try again: %s", name, error)

    thread = threading.Thread(target=loop, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join(timeout=10)
