"""A service on the real datasets, for the benchmarks that send it jobs."""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.data import real_data
from segserve import Client
from tests.services import embedded_service

Case = Callable[[Client], None]


def run_cases(description: str | None, cases: dict[str, Case]) -> None:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(cases)}; all by default")
    parser.add_argument(
        "--keep", type=Path, help="a folder for the service's home, with its models and cache"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - cases.keys():
        parser.error(f"there is no case {', '.join(unknown)}")
    with _serving(arguments.keep) as client:
        for name in arguments.cases or cases:
            print(f"\n{name}", flush=True)
            cases[name](client)


def mounted(client: Client, name: str) -> str:
    if all(dataset.name != name for dataset in client.datasets()):
        client.add_dataset(name, name)
    return client.wait_for_dataset(name).name


def finished(client: Client, **request: Any) -> Any:
    """The job as the API gives it, once it has succeeded."""
    job = client.wait_for_job(client.submit(**request).id)
    return client.request("GET", f"/v1/jobs/{job.id}").json()


def row(*cells: Any) -> None:
    shown = (
        f"{cell:.3f}" if isinstance(cell, float) else "" if cell is None else str(cell) for cell in cells
    )
    print(f"| {' | '.join(shown)} |", flush=True)


@contextmanager
def _serving(folder: Path | None) -> Iterator[Client]:
    with (
        tempfile.TemporaryDirectory() as temporary,
        embedded_service(folder or temporary, data_root=real_data()) as service,
        Client(service.url, service.key) as client,
    ):
        yield client
