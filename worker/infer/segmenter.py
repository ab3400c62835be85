"""One segment request, from its message to its reply."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from segcore.errors import InputError
from segcore.images import image_size
from segcore.inference.arrays import Bytes, Size
from segcore.inference.batcher import Batcher
from segcore.inference.engines.base import Engine, Output
from segcore.inference.predictor import Predictor
from segcore.inference.rendering import render
from segcore.inference.windows import plan_windows
from segserve.backend import Backend
from segserve.errors import Busy, NotFound, TooLarge
from segserve.exchange import Outcome, Reply, SegmentRequest, open_exchange

from .cache import ModelCache

logger = logging.getLogger(__name__)

THREADS = 16
_LARGE_IMAGE_PIXELS = 16_000_000
_LARGE_IMAGES_AT_ONCE = 2
_CHECK_EVERY_S = 0.05
_TILES_TO_ESTIMATE_FROM = 3


class Abandoned(Exception):
    """The client no longer waits for the reply."""


class Segmenter:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._batcher = Batcher()
        self._exchange = open_exchange(backend)
        self._models = ModelCache(self._load, backend.settings.max_loaded_models)
        self._large_in_work = threading.Semaphore(_LARGE_IMAGES_AT_ONCE)
        self._large_admitted = threading.Semaphore(THREADS // 2)

    def handle(self, request: SegmentRequest) -> None:
        try:
            self._exchange.answer(request.id, self._segment(request))
        except Abandoned:
            logger.info("Request %s was abandoned by its client, and dropped.", request.id)
        except Exception as error:
            if not isinstance(error, InputError):
                logger.exception("Request %s failed.", request.id)
            kind = type(error).__name__
            self._exchange.answer(request.id, Reply(Outcome(error=kind), str(error).encode(errors="replace")))

    def _segment(self, request: SegmentRequest) -> Reply:
        image = self._exchange.image(request.id)
        if image is None:
            raise Abandoned
        size = image_size(image)
        started = time.perf_counter()
        predictor = self._models.get(request.version_id)
        load_ms = (time.perf_counter() - started) * 1000

        manifest, options = predictor.manifest, request.options
        views = len(options.flipped_axes(manifest)) * (manifest.members if options.ensemble else 1)
        turns = _Turns(
            self._batcher,
            tiles=plan_windows(manifest.preprocessing, size).count * views,
            timeout_s=self._backend.settings.segment_timeout_s,
            is_wanted=lambda: self._exchange.is_wanted(request.id),
        )
        with self._room_for(size):
            rendered = render(predictor, image, request.format, options, turns.run)
        # The predictor's own figure includes the wait for a turn.
        milliseconds = rendered.milliseconds | {"network": sum(turns.seconds) * 1000}
        if load_ms >= 1:
            milliseconds["load"] = load_ms
        return Reply(Outcome(precision=predictor.precision, milliseconds=milliseconds), rendered.content)

    def _load(self, version_id: str) -> Predictor:
        home = self._backend.home
        try:
            return Predictor.load(
                home.bundle_file(version_id), device=self._backend.settings.device, engine_dir=home.engines
            )
        except FileNotFoundError as error:
            raise NotFound(
                "this version's bundle is gone: it was just deleted, or the worker has another SEGSERVE_HOME"
            ) from error

    @contextmanager
    def _room_for(self, size: Size) -> Iterator[None]:
        """Few large images are in memory at once, and those that wait leave threads free for small ones."""
        if size[0] * size[1] <= _LARGE_IMAGE_PIXELS:
            yield
            return
        if not self._large_admitted.acquire(blocking=False):
            raise Busy("too many large images are waiting; retry shortly, or use a job of kind 'predict'")
        try:
            with self._large_in_work:
                yield
        finally:
            self._large_admitted.release()


class _Turns:
    """One request's tiles. Between them it stops if the client has left, or the timeout cannot be met."""

    def __init__(self, batcher: Batcher, tiles: int, timeout_s: float, is_wanted: Callable[[], bool]) -> None:
        self._batcher = batcher
        self._tiles = tiles
        self._timeout_s = timeout_s
        self._is_wanted = is_wanted
        self._checked_at = time.monotonic()
        self.seconds: list[float] = []

    def run(self, engine: Engine, tile: Bytes) -> Output:
        if len(self.seconds) == _TILES_TO_ESTIMATE_FROM:
            needed_s = min(self.seconds) * self._tiles
            if needed_s > self._timeout_s:
                raise TooLarge(
                    f"this image needs about {needed_s:.0f} s, and a request may take {self._timeout_s:g} s; "
                    "put it under the data root and submit a job of kind 'predict'"
                )
        output, seconds = self._batcher.run(engine, tile, self._check)
        self.seconds.append(seconds)
        return output

    def _check(self) -> None:
        if time.monotonic() - self._checked_at > _CHECK_EVERY_S:
            self._checked_at = time.monotonic()
            if not self._is_wanted():
                raise Abandoned
