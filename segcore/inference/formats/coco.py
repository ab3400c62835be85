"""A COCO file with one run-length encoded annotation for each class that is present."""

from pathlib import Path

import cv2
import pycocotools.mask
from pydantic_core import to_json

from segcore.inference.arrays import Bytes
from segcore.inference.formats.extents import extents
from segcore.inference.prediction import Prediction


def encode(prediction: Prediction, source: bytes | Path) -> bytes:
    width, height = prediction.size
    name = source.name if isinstance(source, Path) else "image"
    annotations = [
        {
            "id": number,
            "image_id": 1,
            "category_id": extent.info.id,
            "segmentation": {"size": [height, width], "counts": _run_lengths(extent.plane)},
            "area": extent.area,
            "bbox": extent.box,
            "score": extent.confidence(prediction),
            "iscrowd": 0,
        }
        for number, extent in enumerate(extents(prediction), start=1)
    ]
    return to_json(
        {
            "images": [{"id": 1, "file_name": name, "width": width, "height": height}],
            "categories": [{"id": info.id, "name": info.name} for info in prediction.manifest.output_classes],
            "annotations": annotations,
        }
    )


def _run_lengths(plane: Bytes) -> str:
    # COCO counts down the columns, and OpenCV transposes far faster than NumPy.
    return str(pycocotools.mask.encode(cv2.transpose(plane).T)["counts"], "ascii")
