"""Prometheus metrics: requests are counted as they pass, and the rest is read when scraped."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from segserve.backend import Backend
from segserve.errors import Unavailable
from segserve.queue import QUEUES
from segserve.store import jobs, steps, workers
from segserve.store.tables import Status


class Monitor(Collector):
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._registry = CollectorRegistry()
        self._latency = Histogram(
            "segserve_request_seconds", "Time to answer", ("operation", "status"), registry=self._registry
        )
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def observe(self, operation: str, status: int, seconds: float) -> None:
        self._latency.labels(operation, status).observe(seconds)

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        with self._backend.read() as session:
            job_counts, step_counts = jobs.count_by_status(session), steps.count_by_state(session)
            worker_counts = Counter(worker.queue for worker in workers.live(session))
        run_counts = {status: step_counts.get(("train", status), 0) for status in Status}
        depths: dict[str, int] = dict.fromkeys(QUEUES, 0)
        for kind, queue in steps.QUEUE_OF.items():
            depths[queue] += step_counts.get((kind, Status.QUEUED), 0)
        with suppress(Unavailable):
            depths["infer"] = self._backend.queue.depth("infer")
        yield _gauge("segserve_jobs", "Jobs", "status", job_counts)
        yield _gauge("segserve_runs", "Training runs", "status", run_counts)
        yield _gauge("segserve_queue_depth", "Work that waits for a worker", "queue", depths)
        yield _gauge("segserve_workers", "Live workers", "queue", {q: worker_counts[q] for q in QUEUES})


def _gauge(name: str, meaning: str, label: str, counts: Mapping[Any, int]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(name, meaning, labels=[label])
    for value, count in counts.items():
        gauge.add_metric([str(value)], count)
    return gauge
