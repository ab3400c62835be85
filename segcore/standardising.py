"""Evens out the exposure, contrast and tint of images, each by its own statistics."""

from typing import Any

import cv2
import numpy as np

from segcore.images import Pixels, Size, resize_image
from segcore.preprocessing import Preprocessing

_SAMPLE_STRIDE = 8
_BLACK = 24
"""The most that the channels of a pixel in a black border add up to."""
_LEAST_LIT_SHARE = 0.25
"""In an image with less light, black is the scene's own background and no border."""
_LEAST_SPREAD = 12
"""Keeps the noise of a blank image from being magnified."""
_LINEAR_SPREADS = 4


def network_input(pixels: Pixels, size: Size, preprocessing: Preprocessing) -> Pixels:
    resized = resize_image(pixels, size)
    return standardise(resized) if preprocessing.standardise else resized


def standardise(pixels: Pixels) -> Pixels:
    levels = np.arange(256, dtype=np.float32)[None, None, :, None]
    table = standard_levels(levels, pixels[None])[0].astype(np.uint8)
    return np.asarray(cv2.LUT(pixels, table))


def standard_levels(levels: Any, images: Any) -> Any:
    """What float `levels` become in each of the `images` [N, H, W, 3].

    It takes arrays or tensors, so that an ONNX export traces the same code.
    """
    sample = images[:, ::_SAMPLE_STRIDE, ::_SAMPLE_STRIDE] * 1.0

    def average(values: Any) -> Any:
        return values.mean(1)[:, None].mean(2)[:, :, None]

    is_lit = sample.sum(3)[..., None] > _BLACK
    counted = (is_lit | (average(is_lit * 1.0) < _LEAST_LIT_SHARE)) * 1.0
    weights = counted / average(counted)
    mean = average(weights * sample)
    spread = (average(weights * (sample - mean) ** 2) ** 0.5).clip(_LEAST_SPREAD, 255)
    score = (levels - mean) / (_LINEAR_SPREADS * spread)
    # Small objects lie in the tails, so only the far ones are squeezed.
    return (128 + 127 * score / (1 + score**4) ** 0.25).round()
