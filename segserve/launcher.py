"""Starts the API, a worker, or all of them in one process. It loads them by name, being below them."""

import gc
import logging
import os
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from importlib import import_module
from typing import TYPE_CHECKING

from segcore.errors import InputError

from . import tenancy
from .home import Home
from .logs import configure_logging
from .owner import owner_key
from .settings import MEMORY_BROKER, Settings
from .signals import on_stop_signal

if TYPE_CHECKING:
    from .backend import Backend

__all__ = ["embedded", "migrate", "owner_key", "run_api", "run_worker", "running_address", "serve"]

logger = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"
ALL_QUEUES = ("train", "infer", "data")


def serve(settings: Settings, host: str, port: int) -> None:
    """The whole service, until interrupted."""
    configure_logging(settings.log_format)
    stopped = _stop_signal()
    with embedded(settings, port, host=host) as (url, key):
        _settle_memory()
        print(f"segserve is ready at {url}")
        print(f"  console:    {login_link(settings, url)}")
        print(f"  API key:    {'the value of SEGSERVE_API_KEY' if settings.api_key else key}")
        print(f"  data root:  {settings.data_root}")
        print(f"  home:       {settings.home}", flush=True)
        stopped.wait()


@contextmanager
def embedded(
    settings: Settings, port: int = 0, *, host: str = LOOPBACK, queues: Sequence[str] = ALL_QUEUES
) -> Iterator[tuple[str, str]]:
    """The API and a worker for each of `queues`, on threads of this process. Yields the URL and the key."""
    home = Home(settings.home)
    with ExitStack() as stack:
        stack.enter_context(tenancy.holding(home))
        listener = stack.enter_context(_listen(host, port))
        backend = stack.enter_context(_open(settings, upgrade=True))
        if settings.broker_url == MEMORY_BROKER:
            import_module("segserve.api.reconciler").recover(backend)
        if queues:
            stack.enter_context(import_module("segserve.worker.app").on_threads(backend, queues))
        url = stack.enter_context(_api(backend, listener))
        # A guest may need any worker.
        if set(queues) >= set(ALL_QUEUES):
            stack.enter_context(tenancy.inviting(home, url))
        yield url, owner_key(settings)


def run_api(settings: Settings, host: str, port: int) -> None:
    _require_shared_broker(settings)
    configure_logging(settings.log_format)
    stopped = _stop_signal()
    with _listen(host, port) as listener, _open(settings) as backend, _api(backend, listener) as url:
        _settle_memory()
        logger.info("The API is ready at %s", url)
        stopped.wait()


def run_worker(settings: Settings, queue: str) -> None:
    _require_shared_broker(settings)
    configure_logging(settings.log_format)
    with _open(settings) as backend:
        import_module("segserve.worker.app").run(backend, queue)


def migrate(settings: Settings) -> None:
    with _open(settings, upgrade=True):
        pass


def running_address(settings: Settings) -> str | None:
    """The URL of the embedded service that holds this home, if one does."""
    return tenancy.running_address(Home(settings.home))


def login_link(settings: Settings, url: str) -> str:
    """A link that opens the console as the owner, once."""
    from .backend import Backend
    from .store import keys

    with closing(Backend(settings)) as backend, backend.write() as session:
        token = keys.start_login(session, keys.digest_of(owner_key(settings)), one_time=True)
    return f"{url}/#token={token}"


@contextmanager
def _open(settings: Settings, *, upgrade: bool = False) -> Iterator["Backend"]:
    from sqlalchemy.exc import DBAPIError

    from .backend import Backend
    from .store import schema

    with closing(Backend(settings)) as backend:
        try:
            (schema.upgrade if upgrade else schema.require_current)(backend.database.engine)
        except DBAPIError as error:
            cause = str(error.orig).splitlines()[0]
            raise InputError(
                f"the database cannot be opened ({cause}); check SEGSERVE_DATABASE_URL"
            ) from error
        yield backend


@contextmanager
def _api(backend: "Backend", listener: socket.socket) -> Iterator[str]:
    import uvicorn

    app = import_module("segserve.api.app").create_app(backend)
    config = uvicorn.Config(
        app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=5, timeout_keep_alive=75
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="api", daemon=True)
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    thread.start()
    try:
        while not server.started:
            if not thread.is_alive():
                raise InputError("the API did not start; the log above says why")
            time.sleep(0.01)
        yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    finally:
        app.state.closing = server.should_exit = True
        thread.join()


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise InputError(
            f"cannot listen on {host}:{port} ({cause}); choose another --host or --port"
        ) from error


def _settle_memory() -> None:
    """Otherwise the collector takes half the time of a long list, going through what start-up loaded."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(10_000)


def _require_shared_broker(settings: Settings) -> None:
    if settings.broker_url == MEMORY_BROKER:
        raise InputError(
            "memory:// is private to one process; set SEGSERVE_BROKER_URL to a Redis URL, "
            "or run everything together with `segserve serve`"
        )


def _stop_signal() -> threading.Event:
    stopped = threading.Event()
    on_stop_signal(stopped.set)
    return stopped
