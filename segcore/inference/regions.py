"""Removing regions that are too small to be real."""

import cv2
import numpy as np
from numpy.typing import NDArray

from segcore.inference.arrays import Bytes


def small_regions(plane: Bytes, min_area: int) -> NDArray[np.bool_]:
    """The pixels of the 8-connected regions of `plane` that have fewer than `min_area` pixels."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(plane, connectivity=8)
    is_small = stats[:, cv2.CC_STAT_AREA] < min_area
    is_small[0] = False
    return np.asarray(is_small[np.asarray(labels, np.int32)])


def absorb_small_regions(mask: Bytes, ids: list[int], min_area: int) -> None:
    """Gives the pixels of small regions to the nearest region that stays. If none would stay, all do."""
    small = np.zeros(mask.shape, np.bool_)
    for class_id in ids:
        plane = (mask == class_id).view(np.uint8)
        left, top, width, height = cv2.boundingRect(plane)
        if width:
            box = np.s_[top : top + height, left : left + width]
            small[box] |= small_regions(plane[box], min_area)
    if small.all() or not small.any():
        return
    _, nearest = cv2.distanceTransformWithLabels(
        small.view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    # The pixels that stay are numbered from 1 in reading order.
    mask[small] = mask[~small][np.asarray(nearest, np.int32)[small] - 1]
