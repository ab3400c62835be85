"""The subprocess that does a job's heavy steps. It reads its orders from stdin and ends when that closes."""

import gc
import json
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path


def main() -> None:
    orders = json.loads(sys.stdin.readline())
    os.nice(orders["nice"])  # Before any thread starts, since each inherits it.
    with suppress(OSError):  # When memory runs out, Linux should kill this process and spare the service.
        Path("/proc/self/oom_score_adj").write_text("1000")
    gc.set_threshold(50_000)  # Loading torch makes millions of objects, and almost no garbage.
    threading.Thread(target=_die_with_parent, daemon=True).start()

    from segserve.backend import Backend
    from segserve.logs import configure_logging
    from segserve.settings import Settings
    from segserve.signals import on_stop_signal
    from segserve.store.steps import Claim

    from .attempt import Attempt
    from .steps import execute

    configure_logging()
    backend, stop = Backend(Settings(**orders["settings"])), threading.Event()
    attempt = Attempt(backend, Claim(*orders["claim"]), stop)

    def on_terminate() -> None:
        if not attempt.saves_before_stopping:
            os._exit(128 + signal.SIGTERM)
        stop.set()

    on_stop_signal(on_terminate)
    execute(attempt)
    # Going on to the job's next step here saves loading torch again.
    while attempt.following:
        attempt = Attempt(backend, attempt.following, stop)
        execute(attempt)
    backend.close()
    os._exit(0)  # Unloading torch takes a second, during which the next job would wait.


def _die_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
