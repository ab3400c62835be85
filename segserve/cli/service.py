"""Commands that run the service or one of its parts."""

from typing import Annotated, Literal

from typer import Option, Typer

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
