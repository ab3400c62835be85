"""The services, models and images that the serving benchmarks run on."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import cv2
import httpx
import numpy as np
import psutil

from benchmarks.data import real_data
from benchmarks.serving_load import Target
from tests.services import (
    Postgres,
    Redis,
    Service,
    distributed_service,
    embedded_service,
    free_port,
    wait_for,
)

SETUPS = ("embedded", "Redis")
SIZES = [(256, 256), (1920, 1080), (4288, 2848)]


@contextmanager
def running(setup: str, *, real: bool = True) -> Iterator[Service]:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        if setup == "embedded":
            settings = {"data_root": real_data()} if real else {}
            yield stack.enter_context(embedded_service(folder, **settings))
        else:
            database, broker = stack.enter_context(Postgres()), stack.enter_context(Redis())
            yield stack.enter_context(distributed_service(folder, database.url, broker.url, ("api", "infer")))


def start_training(service: Service, name: str, recipe: Any, seconds: float) -> str:
    if not service.get("/v1/datasets")["items"]:
        service.register("football")
    return service.submit(
        kind="train", dataset="football", model_name=name, recipe=recipe, time_budget_s=seconds
    )


def train(service: Service, name: str, recipe: Any, seconds: float) -> bytes:
    """Trains on football through the API, and gives the bundle."""
    print(f"Training {name} for {seconds:g} s ...", flush=True)
    job = start_training(service, name, recipe, seconds)
    wait_for(lambda: service.get(f"/v1/jobs/{job}")["finished_at"], timeout=seconds + 600)
    service.finished(job)
    return service.http.get(f"/v1/models/{name}/bundle").content


def upload(service: Service, name: str, bundle: bytes) -> None:
    service.call("POST", f"/v1/models/{name}/versions", content=bundle)


def target(service: Service, name: str, format: str = "png") -> Target:
    return Target(service.url, f"/v1/models/{name}/segment?format={format}", service.key)


def frames(size: tuple[int, int] = (1920, 1080), count: int = 20) -> list[bytes]:
    """Football JPEGs from all over the set: as they are at 1080p, else resized."""
    files = sorted((real_data() / "football").rglob("*.jpg"))
    originals = [file.read_bytes() for file in files[:: len(files) // count]][:count]
    if size == (1920, 1080):
        return originals
    decoded = (cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR) for content in originals)
    resized = (cv2.resize(pixels, size, interpolation=cv2.INTER_AREA) for pixels in decoded)
    return [cv2.imencode(".jpg", pixels)[1].tobytes() for pixels in resized]


@contextmanager
def peer(kind: str, bundle: bytes) -> Iterator[Target]:
    port = free_port()
    url = f"http://127.0.0.1:{port}"

    def is_ready() -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health", trust_env=False).is_success
        if server.poll() is not None:
            raise RuntimeError(f"the {kind} peer did not start; is the bench extra installed?")
        return False

    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(bundle)
        command = [sys.executable, "-m", "benchmarks.serving_peers", kind, file.name, str(port)]
        server = psutil.Popen(command, stdout=subprocess.DEVNULL)
        try:
            wait_for(is_ready)
            yield Target(url, "/predict")
        finally:
            with suppress(psutil.NoSuchProcess):
                for process in [server, *server.children(recursive=True)]:
                    process.kill()
            server.wait()
