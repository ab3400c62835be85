"""For each class: its area, its share of the image, the model's confidence and its regions."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_json

from segcore.inference.formats.extents import Extent, confidence, extents
from segcore.inference.prediction import Prediction

_REGIONS_LISTED = 100
_ABSENT: dict[str, Any] = {"area": 0, "share": 0.0, "confidence": None, "regions": 0, "largest_regions": []}


def encode(prediction: Prediction, source: bytes | Path) -> bytes:
    width, height = prediction.size
    found = {
        info.id: {
            "area": extent.area,
            "share": extent.area / (width * height),
            "confidence": confidence(prediction, output, extent),
            **_regions(extent),
        }
        for output, info, extent in extents(prediction)
    }
    classes = [
        {"id": info.id, "name": info.name, "color": info.color, **found.get(info.id, _ABSENT)}
        for info in prediction.manifest.output_classes
    ]
    return to_json({"width": width, "height": height, "classes": classes})


def _regions(extent: Extent) -> dict[str, Any]:
    regions = extent.regions(join_corners=True)
    areas = np.bincount(regions, extent.rights - extent.lefts)
    largest = (
        extent.part(np.flatnonzero(regions == region))
        for region in np.argsort(-areas, kind="stable")[:_REGIONS_LISTED]
    )
    return {"regions": len(areas), "largest_regions": [{"box": one.box, "area": one.area} for one in largest]}
