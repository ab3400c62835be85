"""Stop signals, handled on a thread."""

import signal
import threading
from collections.abc import Callable
from queue import SimpleQueue


def on_stop_signal(action: Callable[[], object]) -> None:
    """Run `action` at each SIGINT or SIGTERM. Call this from the main thread.

    A handler can interrupt itself, so one that takes a lock, as `Event.set` does, deadlocks when two signals
    come together. `SimpleQueue.put` is safe there.
    """
    received: SimpleQueue[int] = SimpleQueue()

    def act() -> None:
        while received.get():
            action()

    threading.Thread(target=act, name="signals", daemon=True).start()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda caught, _frame: received.put(caught))
