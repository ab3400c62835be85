"""Ordinary requests beside the two heaviest things that the embedded service does."""

import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import psutil

from benchmarks.serving_load import Answer, Connection, median_ms
from benchmarks.serving_setup import start_training, target
from segcore.inference.bundle import update_manifest
from segcore.inference.manifest import read_manifest
from segcore.preprocessing import Preprocessing
from tests.services import Service, wait_for

HUGE = 15_000, 10_000
# As the planner sets up a model for small objects in large images.
WINDOWS = Preprocessing(scale=0.5, window=1024)


def while_training(service: Service, images: list[bytes]) -> str:
    job = start_training(service, "busy", "auto", 180)
    wait_for(lambda: service.get(f"/v1/jobs/{job}")["progress"] > 0.04)  # Past the decoding.
    answers = target(service, "auto").one_at_a_time(images, 60)
    assert service.get(f"/v1/jobs/{job}")["status"] == "running"
    service.call("POST", f"/v1/jobs/{job}/cancel")
    return f"1080p while the service trains: {_spread(answers)}"


def beside_a_huge_image(service: Service, images: list[bytes]) -> str:
    """Needs a fresh service, so that no memory left from other requests hides this one's."""
    mosaic = np.tile(cv2.imdecode(np.frombuffer(images[0], np.uint8), cv2.IMREAD_COLOR), (10, 8, 1))
    huge = cv2.imencode(".jpg", mosaic[: HUGE[1], : HUGE[0]])[1].tobytes()
    small, large = target(service, "auto"), target(service, "windows")
    for server in (small, large):
        server.one_at_a_time(images, 0)
    process = psutil.Process(service.processes["serve"].pid)
    sizes, answers = [process.memory_info().rss], []
    with ThreadPoolExecutor(1) as pool, closing(Connection(service.url, service.key)) as connection:
        working = pool.submit(large.one_at_a_time, [huge], 1, warm_up=0)
        while not working.done():
            answers.append(connection.succeed(small.path, images[len(answers) % len(images)]))
            for _ in range(10):
                sizes.append(process.memory_info().rss)
                time.sleep(0.02)
    return (
        f"{HUGE[0]}x{HUGE[1]} in windows: {working.result()[0].milliseconds / 1000:.1f} s, and memory from "
        f"{sizes[0] / 1e6:.0f} MB to at most {max(sizes) / 1e6:.0f} MB. 1080p meanwhile: {_spread(answers)}"
    )


def in_windows(bundle: bytes) -> bytes:
    """The same network, set to predict in windows."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "bundle")
        path.write_bytes(bundle)
        changes = {"preprocessing": WINDOWS, "typical_size": HUGE}
        update_manifest(path, read_manifest(path).model_copy(update=changes))
        return path.read_bytes()


def _spread(answers: list[Answer]) -> str:
    slow = statistics.quantiles([answer.milliseconds for answer in answers], n=20, method="inclusive")[-1]
    return f"median {median_ms(answers):.0f} ms, 95th percentile {slow:.0f} ms"
