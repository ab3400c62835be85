"""Commands that run the service or one of its parts."""

import socket
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option, Typer

from segcore.errors import InputError

from .options import API_FLAGS, STORE_FLAGS, WORKER_FLAGS, Host, Port, load_settings, with_settings

if TYPE_CHECKING:
    from segserve.settings import Settings

app = Typer()


@app.command()
@with_settings(WORKER_FLAGS)
def serve(settings: "Settings", host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Run the whole service: API, web console and workers."""
    from segserve import launcher

    launcher.serve(settings, host, port)


@app.command()
@with_settings(API_FLAGS)
def api(settings: "Settings", host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Run the API alone, for workers that join over Redis."""
    from segserve import launcher

    launcher.run_api(settings, host, port)


@app.command()
@with_settings(WORKER_FLAGS)
def worker(
    settings: "Settings",
    queue: Annotated[Literal["train", "infer", "data"], Option(help="The queue to work on.")],
) -> None:
    """Run a worker for one queue."""
    from segserve import launcher

    launcher.run_worker(settings, queue)


@app.command()
@with_settings(STORE_FLAGS)
def migrate(settings: "Settings") -> None:
    """Create or upgrade the database tables."""
    from segserve import launcher

    launcher.migrate(settings)


@app.command(hidden=True)
def worker_alive() -> None:
    """Succeed if a worker on this host has a recent heartbeat: a container's health check."""
    from contextlib import closing

    from segserve.backend import Backend
    from segserve.store import workers

    with closing(Backend(load_settings())) as backend, backend.read() as session:
        if not any(worker.host == socket.gethostname() for worker in workers.live(session)):
            raise InputError("no worker on this host has a recent heartbeat")


@app.command()
def demo(
    output: Annotated[Path, Option(help="Where the generated images and the overlay go.")] = Path(
        "segserve-demo"
    ),
) -> None:
    """Train on generated shapes and segment a new image."""
    from segserve.demo import run_demo

    run_demo(output)
