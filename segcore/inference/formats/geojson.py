"""Polygons with holes, in pixel coordinates. They follow the pixels' edges, so their areas are exact."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pydantic_core import to_json

from segcore.inference.arrays import Bytes
from segcore.inference.formats.extents import Extent, extents
from segcore.inference.prediction import Prediction

Ring = list[list[int]]


def encode(prediction: Prediction, source: bytes | Path) -> bytes:
    features = [feature for extent in extents(prediction) for feature in _features(extent)]
    return to_json({"type": "FeatureCollection", "bbox": [0, 0, *prediction.size], "features": features})


def _features(extent: Extent) -> Iterator[dict[str, Any]]:
    # Parts that touch only at a corner must be separate polygons, or a ring would touch itself.
    _, labels, stats, _ = cv2.connectedComponentsWithStats(extent.crop(extent.plane), connectivity=4)
    info = extent.info
    for label, (left, top, width, height, area) in enumerate(stats[1:].tolist(), start=1):
        region = np.equal(labels[top : top + height, left : left + width], label).view(np.uint8)
        rings = _rings(region, extent.box[0] + left, extent.box[1] + top)
        yield {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": rings},
            "properties": {"class_id": info.id, "name": info.name, "color": info.color, "area": area},
        }


def _rings(region: Bytes, left: int, top: int) -> list[Ring]:
    """The outer ring, then the holes."""
    # Contours pass through pixel centres. At twice the size, each such centre is next to one pixel corner.
    doubled = cv2.resize(region, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    contours, hierarchy = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings = []
    for index in np.argsort(hierarchy[0, :, 3], kind="stable"):
        corners = (contours[index][::-1, 0] + 1) // 2 + np.array([left, top])
        ring = corners[(corners != np.roll(corners, 1, axis=0)).any(axis=1)].tolist()
        rings.append([*ring, ring[0]])
    return rings
