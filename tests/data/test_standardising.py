import cv2
import numpy as np
import pytest

from segcore.standardising import standardise


def texture(seed=0):
    coarse = np.random.default_rng(seed).integers(60, 200, (12, 16, 3), np.uint8)
    return cv2.resize(coarse, (160, 120))


def largest_gap(one, other):
    return np.abs(one.astype(int) - other).max()


@pytest.mark.parametrize("seed", range(10))
def test_exposure_and_tint_make_no_difference(seed):
    gain, offset = np.random.default_rng(seed).uniform([[0.6], [0]], [[1.1], [30]], (2, 3))
    changed = (texture(seed) * gain + offset).round().astype(np.uint8)
    assert largest_gap(standardise(changed), standardise(texture(seed))) <= 2


def test_a_black_border_makes_no_difference():
    framed = np.pad(texture(), ((16, 16), (48, 48), (0, 0)), constant_values=3)
    assert largest_gap(standardise(framed)[16:-16, 48:-48], standardise(texture())) == 0


def test_the_dark_field_looks_the_same_with_and_without_specks():
    empty = np.full((256, 256, 3), 4, np.uint8)
    specked = empty.copy()
    specked[:8, :8], specked[64:72, :8] = 120, 250
    result = standardise(specked)
    assert largest_gap(result[100:], standardise(empty)[100:]) <= 1
    assert result[100, 0, 0] < result[0, 0, 0] < result[64, 0, 0]


@pytest.mark.parametrize("level", [0, 9, 128, 255])
@pytest.mark.parametrize("side", [1, 64])
def test_a_blank_image_becomes_grey(level, side):
    assert (standardise(np.full((side, side, 3), level, np.uint8)) == 128).all()
