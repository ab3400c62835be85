"""A COCO file with one run-length encoded annotation for each class that is present."""

from pathlib import Path
from typing import Any

import numpy as np
import pycocotools.mask
from pydantic_core import to_json

from segcore.inference.formats.extents import Extent, confidence, extents
from segcore.inference.prediction import Prediction


def encode(prediction: Prediction, source: bytes | Path) -> bytes:
    present = zip(extents(prediction), extents(prediction, transposed=True), strict=True)
    annotations = [
        {
            "category_id": info.id,
            "segmentation": _run_lengths(columns),
            "area": extent.area,
            "bbox": extent.box,
            "score": confidence(prediction, output, extent),
        }
        for (output, info, extent), (_, _, columns) in present
    ]
    return coco_file(prediction, source, annotations)


def coco_file(prediction: Prediction, source: bytes | Path, annotations: list[dict[str, Any]]) -> bytes:
    width, height = prediction.size
    name = source.name if isinstance(source, Path) else "image"
    return to_json(
        {
            "images": [{"id": 1, "file_name": name, "width": width, "height": height}],
            "categories": [{"id": info.id, "name": info.name} for info in prediction.manifest.output_classes],
            "annotations": [
                {"id": number, "image_id": 1, **one, "iscrowd": 0}
                for number, one in enumerate(annotations, 1)
            ],
        }
    )


def _run_lengths(columns: Extent) -> dict[str, Any]:
    """COCO counts down the columns, and a run goes on from the foot of one to the head of the next."""
    height, width = columns.size
    edges = (columns.rows * height + np.stack([columns.lefts, columns.rights])).T.ravel()
    places, repeats = np.unique(edges, return_counts=True)
    changes = places[(repeats == 1) & (places < width * height)]
    plain = {"size": [height, width], "counts": np.diff(changes, prepend=0, append=width * height).tolist()}
    return plain | {"counts": pycocotools.mask.frPyObjects(plain, height, width)["counts"].decode()}
