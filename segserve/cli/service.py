"""Commands that run the service or one of its parts."""

import socket
from pathlib import Path
from typing import Annotated, Literal

from typer import Option, Typer

from segcore.errors import InputError

from .options import BrokerUrl, DatabaseUrl, DataRoot, Device, Home, Host, Port, WeightsDir, load_settings

app = Typer()


@app.command()
def serve(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    home: Home = None,
    data_root: DataRoot = None,
    database_url: DatabaseUrl = None,
    broker_url: BrokerUrl = None,
    device: Device = None,
    weights_dir: WeightsDir = None,
) -> None:
    """Run the whole service: API, web console and workers."""
    from segserve import launcher

    settings = load_settings(
        home=home,
        data_root=data_root,
        database_url=database_url,
        broker_url=broker_url,
        device=device,
        weights_dir=weights_dir,
    )
    launcher.serve(settings, host, port)


@app.command()
def api(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    home: Home = None,
    data_root: DataRoot = None,
    database_url: DatabaseUrl = None,
    broker_url: BrokerUrl = None,
) -> None:
    """Run the API alone, for workers that join over Redis."""
    from segserve import launcher

    settings = load_settings(home=home, data_root=data_root, database_url=database_url, broker_url=broker_url)
    launcher.run_api(settings, host, port)


@app.command()
def worker(
    queue: Annotated[Literal["train", "infer", "data"], Option(help="The queue to work on.")],
    home: Home = None,
    data_root: DataRoot = None,
    database_url: DatabaseUrl = None,
    broker_url: BrokerUrl = None,
    device: Device = None,
    weights_dir: WeightsDir = None,
) -> None:
    """Run a worker for one queue."""
    from segserve import launcher

    settings = load_settings(
        home=home,
        data_root=data_root,
        database_url=database_url,
        broker_url=broker_url,
        device=device,
        weights_dir=weights_dir,
    )
    launcher.run_worker(settings, queue)


@app.command()
def migrate(home: Home = None, database_url: DatabaseUrl = None) -> None:
    """Create or upgrade the database tables."""
    from segserve import launcher

    launcher.migrate(load_settings(home=home, database_url=database_url))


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
