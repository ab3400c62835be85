import ast
import gc
import inspect
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import numpy as np
import pytest

from segcore.preprocessing import Preprocessing
from segcore.training.cache import SampleCache


@pytest.fixture
def threads_switching_in_the_parser():
    def give_way(*_):
        if inspect.currentframe().f_back.f_code is ast.parse.__code__:
            time.sleep(1e-3)

    thresholds = gc.get_threshold()
    gc.set_threshold(1, 10**6)
    gc.callbacks.append(give_way)
    yield
    gc.callbacks.remove(give_way)
    gc.set_threshold(*thresholds)


@pytest.mark.usefixtures("threads_switching_in_the_parser")
def test_threads_read_what_an_earlier_run_cached(shapes, tmp_path):
    def new_cache():
        return SampleCache(tmp_path, shapes, Preprocessing(scale=1))

    expected = list(map(new_cache().pixels, shapes.samples))

    def read(sample, depth):
        return read(sample, depth - 1) if depth else new_cache().pixels(sample)

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(read, 10 * shapes.samples, cycle(range(5))))
    assert np.array_equal(found, 10 * expected)
