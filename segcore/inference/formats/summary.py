"""For each class: its area, its share of the image, the model's confidence and its regions."""

from collections import Counter
from pathlib import Path
from typing import Any

import cv2
from pydantic_core import to_json

from segcore.inference.formats.extents import Extent, extents
from segcore.inference.prediction import Prediction

_REGIONS_LISTED = 100


def encode(prediction: Prediction, source: bytes | Path) -> bytes:
    width, height = prediction.size
    absent: dict[str, Any] = {
        "area": 0,
        "share": 0.0,
        "confidence": None,
        "regions": 0,
        "largest_regions": [],
    }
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
    # Tracing outlines is several times faster than labelling every pixel.
    outlines, hierarchy = cv2.findContours(
        extent.crop(extent.plane), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE, offset=extent.box[:2]
    )
    areas: Counter[int] = Counter()
    for index, (outline, parent) in enumerate(zip(outlines, hierarchy[0, :, 3].tolist(), strict=True)):
        # Pick's theorem counts the pixels strictly inside an outline. Its own pixels belong to the region.
        steps = len(outline) if len(outline) > 1 else 0
        inside = round(cv2.contourArea(outline) - steps / 2 + 1)
        if parent < 0:
            areas[index] += inside + steps
        else:
            areas[parent] -= inside
    largest = areas.most_common(_REGIONS_LISTED)
    return {
        "regions": len(areas),
        "largest_regions": [
            {"box": cv2.boundingRect(outlines[index]), "area": area} for index, area in largest
        ],
    }
