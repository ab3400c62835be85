"""The infer queue's worker: it keeps models loaded and answers segment requests."""

from collections.abc import Iterator
from contextlib import contextmanager

from celery import Celery

from segserve.backend import Backend
from segserve.exchange import SEGMENT_TASK, SegmentRequest

from .segmenter import THREADS, Segmenter


@contextmanager
def register(app: Celery, backend: Backend) -> Iterator[int]:
    """Adds the segment task to `app`, and yields the number of threads that its pool should have."""
    segmenter = Segmenter(backend)

    def segment(request: str) -> None:
        segmenter.handle(SegmentRequest.model_validate_json(request))

    app.task(segment, name=SEGMENT_TASK, shared=False)
    yield THREADS
