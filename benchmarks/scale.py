"""The service at ten times the usual size: how long each list, detail, gallery and comparison call takes."""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import httpx
import numpy as np
import psutil
from PIL import Image

from benchmarks.scale_home import MANY_CLASSES, Filled, add_queued, fill
from segcore.data import scan_dataset
from segcore.data.synthetic import write_shapes
from segserve.backend import Backend
from segserve.scans import report_of, write_scan
from segserve.settings import Settings
from segserve.store import datasets, schema, tables
from segserve.store.base import new_id
from tests.services import Service

TARGET_MS = 50
_REPEATS = 7
_DRAWN_PAIRS = 500


def _calls(filled: Filled, images: int) -> list[str]:
    usual, many = filled.usual[-1], filled.many_classes[-1]
    return [
        "/v1/jobs",
        "/v1/jobs?limit=100",
        "/v1/jobs?brief=true",
        f"/v1/jobs?brief=true&cursor={filled.usual[len(filled.usual) // 2]}",
        f"/v1/jobs?brief=true&cursor={many}",
        f"/v1/jobs?cursor={many}",
        "/v1/jobs?brief=true&status=succeeded",
        "/v1/jobs?status=failed",
        "/v1/jobs?kind=tune",
        "/v1/jobs?dataset=large",
        f"/v1/jobs/{usual}",
        f"/v1/jobs/{many}",
        f"/v1/jobs/{usual}/events",
        f"/v1/comparison?jobs={','.join(filled.many_classes[:10])}",
        f"/v1/comparison?jobs={','.join(filled.usual[-100:])}",
        "/v1/models",
        "/v1/models/many",
        "/v1/models/usual/versions",
        "/v1/models/many/versions",
        "/v1/datasets",
        "/v1/datasets/large",
        "/v1/datasets/wide",
        "/v1/datasets/large/samples",
        f"/v1/datasets/large/samples?cursor={images - 100}",
        "/v1/datasets/large/samples?split=test&class_id=2",
        "/v1/datasets/large/samples?search=absent",
        f"/v1/datasets/large/samples/{images - 1}/overlay?size=448",
        "/v1/datasets/wide/samples",
        "/v1/datasets/wide/samples/0/overlay?size=448",
        "/v1/workers",
        "/readyz",
        "/metrics",
    ]


def _add_large(backend: Backend, images: int) -> None:
    """A real scan whose samples are repeated: `benchmarks.scan` times the scanning itself."""
    folder = backend.settings.data_root / "large"
    write_shapes(folder, count=_DRAWN_PAIRS, size=(64, 64), test=_DRAWN_PAIRS // 10)
    scan = scan_dataset(folder)
    scan.samples = [scan.samples[number % _DRAWN_PAIRS] for number in range(images)]
    row = tables.Dataset(
        id=new_id(), name="large", origin="mounted", data_root=str(folder.parent), path="large"
    )
    datasets.store_scan(row, write_scan(backend.home, row.id, scan), report_of(scan))
    with backend.database.write() as session:
        session.add(row)


def _write_wide(folder: Path) -> None:
    rng = np.random.default_rng(0)
    colors = rng.integers(0, 256, (MANY_CLASSES, 3), np.uint8)
    for number in range(150):
        mask = rng.integers(0, MANY_CLASSES, (6, 8), np.uint8).repeat(64, 0).repeat(64, 1)
        for name, array in ((f"images/{number}.jpg", colors[mask]), (f"masks/{number}.png", mask)):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(folder / name)
    (folder / "classes.txt").write_text("".join(f"{n}, thing-{n}\n" for n in range(MANY_CLASSES)))


def _cpu_s(service: Service) -> float:
    """Of all the service's threads. The scheduler's count is exact, where /proc/PID/stat goes by ticks."""
    tasks = Path(f"/proc/{service.processes['serve'].pid}/task")
    return sum(int(file.read_text().split()[0]) for file in tasks.glob("*/schedstat")) / 1e9


def _time_calls(service: Service, paths: Sequence[str]) -> None:
    print(f"{'first':>7} {'median':>7} {'CPU':>7} {'kB':>7}  call (ms; * is over {TARGET_MS})")
    for path in paths:
        times, cpu = [], []
        while len(times) < _REPEATS and (len(times) < 3 or sum(times) < 1000):
            cpu_start, start = _cpu_s(service), time.perf_counter()
            reply = service.http.get(path).raise_for_status()
            times.append(1000 * (time.perf_counter() - start))
            cpu.append(1000 * (_cpu_s(service) - cpu_start))
        median, size = statistics.median(times[1:]), len(reply.content) / 1000
        name = f"/v1/comparison of {path.count(',') + 1} jobs" if "," in path else path
        figures = f"{times[0]:7.1f} {median:7.1f} {statistics.median(cpu[1:]):7.1f} {size:7.0f}"
        print(f"{figures} {'*' if median > TARGET_MS else ' '}{name}", flush=True)


@contextmanager
def _streams(service: Service, job_ids: Sequence[str]) -> Iterator[None]:
    unlimited = httpx.Limits(max_connections=None)
    with ExitStack() as stack:
        client = stack.enter_context(
            httpx.Client(headers=service.http.headers, limits=unlimited, trust_env=False, timeout=60)
        )
        readers = []
        for job_id in job_ids:
            reply = stack.enter_context(client.stream("GET", f"{service.url}/v1/jobs/{job_id}/events"))
            readers.append(reply.raise_for_status().iter_lines())
            next(readers[-1])
        yield


def _report_load(service: Service, label: str, seconds: float = 4) -> None:
    start = _cpu_s(service)
    time.sleep(seconds)
    memory = psutil.Process(service.processes["serve"].pid).memory_info().rss
    print(f"{label}: {(_cpu_s(service) - start) / seconds:.1%} of a core, {memory / 1e6:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument("--epochs", type=int, default=100, help="metric rows of each job")
    parser.add_argument("--versions", type=int, default=100, help="of each of two models")
    parser.add_argument("--images", type=int, default=50_000)
    parser.add_argument("--streams", type=int, default=100)
    parser.add_argument("--database-url", help="an empty PostgreSQL database, in place of SQLite")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        service = Service(folder, **({"database_url": given.database_url} if given.database_url else {}))
        start = time.perf_counter()
        with closing(Backend(Settings(**service.settings))) as backend:
            schema.upgrade(backend.database.engine)
            filled = fill(backend, jobs=given.jobs, epochs=given.epochs, versions=given.versions)
            _add_large(backend, given.images)
            _write_wide(service.data_root / "wide")
            print(
                f"filled in {time.perf_counter() - start:.0f} s; {len(os.sched_getaffinity(0))} cores",
                flush=True,
            )
            with closing(service):
                _measure(service, backend, filled, given)


def _measure(service: Service, backend: Backend, filled: Filled, given: argparse.Namespace) -> None:
    start = time.perf_counter()
    service.start("serve")
    service.wait_until_ready()
    print(f"start to ready: {time.perf_counter() - start:.1f} s ({_cpu_s(service):.1f} s of CPU)")
    assert len(service.register("wide")["classes"]) == MANY_CLASSES
    _report_load(service, "idle")
    run_id = service.get(f"/v1/jobs/{filled.usual[0]}")["runs"][0]["id"]
    _time_calls(service, [*_calls(filled, given.images), f"/v1/runs/{run_id}"])
    with _streams(service, add_queued(backend, given.streams)):
        _report_load(service, f"with {given.streams} event streams open")
        _time_calls(service, [f"/v1/jobs/{filled.usual[-1]}", "/v1/datasets/large/samples"])


if __name__ == "__main__":
    main()
