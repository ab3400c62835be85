"""A COCO file with one run-length encoded annotation for each object that prm finds."""

from pathlib import Path

import cv2
import numpy as np
import pycocotools.mask

from segcore.inference.formats.coco import coco_file
from segcore.inference.prediction import Prediction


def encode(prediction: Prediction, source: bytes | Path) -> bytes:
    assert prediction.evidence is not None
    annotations = []
    for instance in prediction.evidence.instances:
        mask = cv2.resize(instance.mask.view(np.uint8), prediction.size)
        lengths = pycocotools.mask.encode(cv2.transpose(mask).T)
        annotations.append(
            {
                "category_id": prediction.classes[1 + instance.tag].id,
                "segmentation": {"size": lengths["size"], "counts": lengths["counts"].decode()},
                "area": cv2.countNonZero(mask),
                "bbox": cv2.boundingRect(mask),
                "score": round(instance.score, 4),
            }
        )
    return coco_file(prediction, source, annotations)
