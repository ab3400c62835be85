"""For each class: its area, its share of the image, the model's confidence and its regions."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pydantic_core import to_json

from segcore.inference.formats.extents import Extent, extents
from segcore.inference.prediction import Prediction

_REGIONS_LISTED = 100


def encode(prediction: Prediction, source: bytes | Path) -> bytes:
    width, height = prediction.size
    absent = {"area": 0, "share": 0.0, "confidence": None, "regions": 0, "largest_regions": []}
    found = {
        extent.info.id: {
            "area": extent.area,
            "share": extent.area / (width * height),
            "confidence": extent.confidence(prediction),
            **_regions(extent),
        }
        for extent in extents(prediction)
    }
    classes = [
        {"id": info.id, "name": info.name, "color": info.color, **found.get(info.id, absent)}
        for info in prediction.manifest.output_classes
    ]
    return to_json({"width": width, "height": height, "classes": classes})


def _regions(extent: Extent) -> dict[str, Any]:
    stats = cv2.connectedComponentsWithStats(extent.crop(extent.plane), connectivity=8)[2][1:]
    stats[:, :2] += extent.box[:2]
    largest = stats[np.argsort(-stats[:, cv2.CC_STAT_AREA], kind="stable")[:_REGIONS_LISTED]]
    return {
        "regions": len(stats),
        "largest_regions": [{"box": box, "area": area} for *box, area in largest.tolist()],
    }
