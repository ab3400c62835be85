import tracemalloc

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from segcore.inference.options import PredictOptions
from segcore.inference.upsampling import axis, paint_above, paint_winners, winners_of_small_image
from segcore.inference.windows import blend_windows, plan_windows
from segcore.preprocessing import Preprocessing
from tests.serving.models import colour_predictor

seeded = settings(max_examples=60, deadline=None, derandomize=True)
sides = st.integers(1, 12)
output_sides = st.integers(1, 150)


def upsampled(logits, height, width):
    values = torch.from_numpy(logits).double()[None]
    return torch.nn.functional.interpolate(values, (height, width), mode="bilinear")[0].numpy()


def smooth_noise(width, height, seed=0):
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 9 + 1, width // 9 + 1, 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


@seeded
@given(st.integers(1, 7), sides, sides, output_sides, output_sides)
def test_winners_are_those_of_upsampled_logits(classes, rows, columns, height, width):
    logits = np.random.default_rng(height).normal(size=(classes, rows, columns)).astype(np.float32)
    mask = np.full((height, width), 255, np.uint8)
    ids, full = np.arange(classes, dtype=np.uint8) * 3, upsampled(logits, height, width)
    paint_winners(mask, logits, ids, axis(rows, height), axis(columns, width))
    for found in (mask, winners_of_small_image(logits, ids, (width, height))):
        assert not (found % 3).any()
        assert np.allclose(np.take_along_axis(full, found[None] // 3, 0)[0], full.max(0), atol=1e-5)


def test_a_class_that_wins_at_no_logit_still_wins_between_them():
    logits = np.array([[[4, -4]], [[-4, 4]], [[1, 1]]], np.float32)
    mask = np.empty((1, 16), np.uint8)
    paint_winners(mask, logits, np.arange(3, dtype=np.uint8), axis(1, 1), axis(2, 16))
    assert mask[0].tolist() == [0] * 7 + [2, 2] + [1] * 7


def test_logits_that_are_not_numbers_still_give_known_ids():
    logits = np.random.default_rng(0).normal(size=(3, 5, 5)).astype(np.float32)
    logits[:, 2] = np.nan
    mask = np.empty((20, 20), np.uint8)
    paint_winners(mask, logits, np.array([1, 2, 3], np.uint8), axis(5, 20), axis(5, 20))
    assert set(np.unique(mask)) <= {1, 2, 3}


@seeded
@given(sides, sides, output_sides, output_sides)
def test_a_plane_is_the_upsampled_logit_above_its_threshold(rows, columns, height, width):
    logits = np.random.default_rng(width).normal(size=(1, rows, columns)).astype(np.float32)
    plane = np.full((height, width), 255, np.uint8)
    paint_above(plane, logits[0], 0.3, axis(rows, height), axis(columns, width))
    full = upsampled(logits, height, width)[0]
    assert ((plane == (full > 0.3)) | (np.abs(full - 0.3) < 1e-5)).all()


@seeded
@given(
    st.integers(1, 300),
    st.integers(1, 300),
    st.sampled_from([1, 2, 4]),
    st.sampled_from([0.2, 1, 1.6]),
    st.booleans(),
)
def test_windows_give_the_whole_image_s_answer(width, height, stride, scale, overlapping):
    image, rule = smooth_noise(width, height), {"scale": scale, "multiple": 8}
    whole = colour_predictor(rule, stride=stride, overlapping=overlapping).predict(image)
    windowed = colour_predictor(rule | {"window": 48}, stride=stride, overlapping=overlapping).predict(image)
    # Blending changes the last bit of a logit, which can tip an exact tie.
    assert (whole.labels != windowed.labels).sum() <= 1 + 0.002 * whole.labels.size
    assert np.abs(whole.probabilities.astype(int) - windowed.probabilities).max() <= 1


def test_a_window_counts_most_at_its_centre():
    def wrong_at_the_border(tile):
        logits = np.full((1, *tile.shape[:2]), 100, np.float32)
        logits[:, 1:-1, 1:-1] = 0
        return logits

    windows = plan_windows(Preprocessing(scale=1, multiple=8, window=64), (112, 64))
    (band,) = blend_windows(np.zeros((64, 112, 3), np.uint8), windows, wrong_at_the_border)
    assert windows.count == 2
    assert band.logits[0, 32, 1:-1].max() < 1


@pytest.mark.parametrize("overlapping", [False, True])
def test_memory_holds_the_result_and_one_row_of_windows(overlapping):
    image = np.zeros((8192, 1024, 3), np.uint8)
    image[1000:3000, 300:700, 1] = 255
    predictor = colour_predictor({"scale": 1, "window": 128}, overlapping=overlapping)
    tracemalloc.start()
    labels = predictor.predict(image, PredictOptions(probabilities=False)).labels
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.count_nonzero(labels) == 2000 * 400
    assert peak < labels.nbytes + 10e6  # The whole image's float logits would take 67 to 100 MB.
