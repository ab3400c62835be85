import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from segserve.api.segmenting.admission import Admission
from segserve.worker.infer.cache import ModelCache

from segcore.inference.batcher import Batcher
from segcore.inference.engines.base import Engine, HostOutput
from segserve.errors import Busy


class Gated(Engine):
    """Echoes its tiles, once it is let go, and notes the batches that it was given."""

    def __init__(self, max_batch):
        self.max_batch, self.batches = max_batch, []
        self.busy, self.go = threading.Event(), threading.Event()

    def run(self, tiles):
        self.busy.set()
        self.go.wait()
        self.batches.append([int(tile.flat[0]) for tile in tiles])
        if 13 in self.batches[-1]:
            raise MemoryError
        return [HostOutput(tile) for tile in tiles]


@pytest.fixture
def line_up():
    """Puts calls in line, in order, behind a first one that holds the engine."""
    batcher = Batcher()
    with ThreadPoolExecutor(10) as pool:

        def line_up(engine, first, *others):
            calls = [pool.submit(first, batcher)]
            engine.busy.wait()
            for call in others:
                calls.append(pool.submit(call, batcher))
                while len(batcher._line) < len(calls) - 1:
                    threading.Event().wait(0.001)
            engine.go.set()
            return calls

        yield line_up


def request(engine, *values, side=2, check=lambda: None):
    def call(batcher):
        tiles = [np.full((side, side, 3), value, np.uint8) for value in values]
        return [int(batcher.run(engine, tile, check)[0].logits().flat[0]) for tile in tiles]

    return call


def test_waiting_tiles_of_one_size_share_a_batch(line_up):
    engine = Gated(max_batch=3)
    calls = line_up(engine, *(request(engine, value, side=4 if value == 2 else 2) for value in range(6)))
    assert [call.result() for call in calls] == [[value] for value in range(6)]
    assert engine.batches == [[0], [1, 3, 4], [2], [5]]


def test_a_small_image_goes_between_a_large_one_s_windows(line_up):
    engine = Gated(max_batch=1)
    large, _ = line_up(engine, request(engine, 1, 2, 3), request(engine, 9))
    assert large.result() == [1, 2, 3]
    assert engine.batches == [[1], [9], [2], [3]]


def test_a_given_up_turn_is_not_computed_and_a_failure_stops_no_other(line_up):
    def leave():
        raise ConnectionError

    engine = Gated(max_batch=1)
    failed, left, served = line_up(
        engine, request(engine, 13), request(engine, 1, check=leave), request(engine, 2)
    )
    assert served.result() == [2]
    assert (type(failed.exception()), type(left.exception())) == (MemoryError, ConnectionError)
    assert engine.batches == [[13], [2]]


def test_the_cache_drops_the_model_used_longest_ago():
    loads = []
    cache = ModelCache(lambda name: loads.append(name) or name, capacity=2)
    assert [cache.get(name) for name in "abacab"] == list("abacab")
    assert loads == list("abcb")


def test_a_slow_load_happens_once_and_holds_up_no_other_model():
    go, loads = threading.Event(), []

    def load(name):
        loads.append(name)
        return go.wait() if name == "slow" else name

    cache = ModelCache(load, capacity=2)
    with ThreadPoolExecutor(3) as pool:
        waiting = [pool.submit(cache.get, "slow") for _ in range(3)]
        assert cache.get("quick") == "quick"
        go.set()
    assert all(call.result() for call in waiting)
    assert sorted(loads) == ["quick", "slow"]


def test_a_failed_load_is_tried_again():
    divisors = iter([0, 1])
    cache = ModelCache(lambda name: 1 / next(divisors), capacity=1)
    with pytest.raises(ZeroDivisionError):
        cache.get("a")
    assert cache.get("a") == 1


def test_admission_counts_bytes_as_they_come_and_gives_them_back():
    admission = Admission(max_requests=5, max_bytes=100)
    with admission.admit(60), pytest.raises(Busy), admission.admit(0) as undeclared:
        undeclared.grow_to(40)
        assert admission.bytes == 100
        undeclared.grow_to(41)
    with admission.admit(500):
        assert (admission.requests, admission.bytes) == (1, 500)
