"""Celery workers: one to a process over Redis, or one for each queue on threads of the embedded service."""

import logging
import os
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from celery.concurrency.thread import TaskPool
from celery.worker import state
from sqlalchemy.exc import DBAPIError

from segcore.errors import InputError
from segserve.backend import Backend
from segserve.periodic import repeating
from segserve.queue import STEP_TASK, celery_app
from segserve.signals import on_stop_signal
from segserve.store import tables, workers
from segserve.store.base import new_id

from .devices import reserve_gpu, visible_gpus
from .runners import ProcessRunner, ThreadRunner
from .supervisor import Supervisor

logger = logging.getLogger(__name__)

_DATA_SLOTS = 2
# Requests come first, but the lowest priority would let any other program starve a run of its time budget.
_EMBEDDED_NICENESS = 8
_START_TIMEOUT_S = 30
_EXIT_MARGIN_S = 5


class _Pool(TaskPool):  # type: ignore[misc]
    """Celery's threads pool looks tasks up in the thread's current app, and each worker has its own app."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.executor = ThreadPoolExecutor(self.limit, initializer=self.app.set_current)


class _Worker(NamedTuple):
    controller: Any
    ready: threading.Event
    shutting_down: threading.Event


def run(backend: Backend, queue: str) -> None:
    """Work on one queue until SIGTERM or SIGINT. A running step is saved and queued again first."""
    with _worker(backend, queue, is_embedded=False) as worker:

        def shut_down() -> None:
            worker.shutting_down.set()
            state.should_stop = 0
            # A thread that waits on a silent database or a stalled mount would hold up the exit for ever.
            time.sleep(backend.settings.shutdown_grace_s + _EXIT_MARGIN_S)
            logger.warning("The %s worker did not stop by itself, and exits now", queue)
            os._exit(0)

        on_stop_signal(shut_down)
        logger.info("The %s worker is starting", queue)
        worker.controller.start()
    if worker.controller.exitcode:
        raise SystemExit(worker.controller.exitcode)


@contextmanager
def on_threads(backend: Backend, queues: Sequence[str]) -> Iterator[None]:
    with ExitStack() as stack:
        started = [stack.enter_context(_worker(backend, queue, is_embedded=True)) for queue in queues]
        try:
            for queue, worker in zip(queues, started, strict=True):
                threading.Thread(target=worker.controller.start, name=queue, daemon=True).start()
                if not worker.ready.wait(_START_TIMEOUT_S):
                    raise InputError("the broker cannot be reached; check SEGSERVE_BROKER_URL")
            yield
        finally:
            for worker in started:
                worker.shutting_down.set()
            for worker in started:
                worker.controller.stop()


@contextmanager
def _worker(backend: Backend, queue: str, *, is_embedded: bool) -> Iterator[_Worker]:
    app, device = celery_app(backend.settings), backend.settings.device
    ready, shutting_down = threading.Event(), threading.Event()
    with ExitStack() as stack:
        if queue == "infer":
            from . import infer

            slots = stack.enter_context(infer.register(app, backend))
        else:
            if queue == "train":
                gpus = visible_gpus() if device in ("auto", "cuda") else []
                gpu = stack.enter_context(reserve_gpu(gpus, backend.home.root))
                start = partial(ProcessRunner, nice=_EMBEDDED_NICENESS * is_embedded, gpu=gpu)
                slots, supervisor, device = 1, Supervisor(backend, start), gpu or device
            else:
                slots, supervisor, device = _DATA_SLOTS, Supervisor(backend, ThreadRunner), "cpu"
            shutting_down = supervisor.shutting_down

            def step(step_id: str) -> None:
                supervisor.handle(step_id)

            app.task(step, name=STEP_TASK, shared=False)
            # Otherwise a busy worker would hold back a step that an idle one could start.
            app.conf.worker_disable_prefetch = not is_embedded
        row = tables.Worker(
            id=new_id(), queue=queue, host=socket.gethostname(), pid=os.getpid(), device=device, slots=slots
        )
        beat = partial(_beat, backend, row, ready)

        def on_ready(_consumer: object) -> None:
            beat(announcing=True)
            ready.set()

        controller = app.WorkController(
            hostname=f"{queue}@{row.id}",
            queues=[queue],
            pool_cls=_Pool,
            concurrency=slots,
            ready_callback=on_ready,
            without_heartbeat=True,
            without_mingle=True,
            without_gossip=True,
            # Threads cannot share Celery's one event loop, and without it a prefetch limit stalls the queue.
            **({"use_eventloop": False, "prefetch_multiplier": 0} if is_embedded else {}),
        )
        stack.callback(_leave, backend, row.id)
        stack.enter_context(repeating(beat, workers.HEARTBEAT_S, "heartbeat"))
        yield _Worker(controller, ready, shutting_down)


def _beat(backend: Backend, row: tables.Worker, ready: threading.Event, *, announcing: bool = False) -> None:
    if announcing or ready.is_set():
        with suppress(DBAPIError), backend.write() as session:
            workers.beat(session, row)


def _leave(backend: Backend, worker_id: str) -> None:
    with suppress(DBAPIError), backend.write() as session:
        workers.leave(session, worker_id)
