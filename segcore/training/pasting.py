"""Moving a donor crop's objects into another crop. Each function gives the image and changes `labels`."""

from typing import Any

import cv2
import numpy as np

from segcore.inference.arrays import Bytes

_MARGIN = np.ones((5, 5), np.uint8)
_LARGEST_GRAFT = 0.25
_SURROUNDINGS = 8
_MOST_DIMMING = 3
_NOISE_FLOOR = np.float32(6)


def paste(image: Bytes, labels: Bytes, donor: Bytes, donor_labels: Bytes, class_id: int) -> Bytes:
    """For exclusive classes: the donor's objects of one class hide what lay there."""
    pasted = donor_labels == class_id
    labels[pasted] = class_id
    return _blend(donor, image, pasted, 3, 0.6)


def graft(image: Bytes, labels: Bytes, donor: Bytes, donor_labels: Bytes) -> Bytes:
    """For overlapping classes, such as lesions: the donor's marks tint what lies there, as they did at home.

    They are faint against their surroundings, so a plain copy would be known by its surroundings' colour.
    """
    marks = donor_labels == 1
    region = cv2.dilate(marks.any(axis=0).view(np.uint8), _MARGIN).view(np.bool_)
    if region.mean() > _LARGEST_GRAFT:
        return image
    clear = np.broadcast_to(~region[..., None], donor.shape).astype(np.float32)
    ground = _smooth(donor * clear) / np.maximum(_smooth(clear), 1e-6) + _NOISE_FLOOR
    # A mark could not be seen on a dark border.
    region &= _MOST_DIMMING * cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32) > ground[..., 1]
    labels[marks & region] = 1
    return _blend(cv2.convertScaleAbs((donor + _NOISE_FLOOR) / ground * image), image, region, 5, 1)


def _smooth(values: Any) -> Any:
    size = values.shape[1::-1]
    small = cv2.resize(values, None, fx=1 / _SURROUNDINGS, fy=1 / _SURROUNDINGS, interpolation=cv2.INTER_AREA)
    return cv2.resize(cv2.GaussianBlur(small, (9, 9), 1), size)


def _blend(top: Any, bottom: Bytes, region: Any, width: int, softness: float) -> Bytes:
    # A soft edge, or the network would learn to look for the cut.
    opacity = cv2.GaussianBlur(region.astype(np.float32), (width, width), softness)
    return np.asarray(cv2.blendLinear(top, bottom, opacity, 1 - opacity))
