import ast
import gc
import inspect
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import numpy as np
import pytest
import torch

from segcore.preprocessing import Preprocessing
from segcore.training.cache import SampleCache
from segcore.training.hardware import Hardware
from segcore.training.planner import plan_run
from segcore.training.setup import build_parts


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


def test_features_in_bfloat16_are_close_to_those_in_float(make_task, tmp_path):
    def features(bfloat16):
        hardware = Hardware("cpu", 1, has_bfloat16=bfloat16)
        task = make_task(
            encoder="test_vit", decoder="tokens", pixels=160 * 160, cache_dir=tmp_path / str(bfloat16)
        )
        torch.manual_seed(0)
        parts = build_parts(task, plan_run(task, hardware).recipe, hardware, None)
        return np.float32(parts.tokens.gather([(parts.train[0], False)])[0])

    exact = features(False)
    assert 0 < np.linalg.norm(features(True) - exact) < 0.03 * np.linalg.norm(exact)
