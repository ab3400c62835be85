"""Each predicted class, cut to the box that holds it: what the descriptive formats start from."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from segcore.classes import ClassInfo
from segcore.inference.arrays import Bytes
from segcore.inference.prediction import Prediction


@dataclass(frozen=True)
class Extent:
    info: ClassInfo
    output: int
    plane: Bytes
    """[H, W] of 0 and 1."""
    box: tuple[int, int, int, int]
    """left, top, width, height"""
    area: int

    def crop(self, image: Bytes) -> Bytes:
        left, top, width, height = self.box
        return image[top : top + height, left : left + width]

    def confidence(self, prediction: Prediction) -> float:
        """The class's mean probability over its own pixels."""
        probability = np.asarray(
            cv2.resize(prediction.coarse_probability(self.output), prediction.size), np.uint8
        )
        return round(cv2.mean(self.crop(probability), self.crop(self.plane))[0] / 255, 4)


def extents(prediction: Prediction) -> Iterator[Extent]:
    """The classes that are present."""
    for output, info in enumerate(prediction.manifest.output_classes):
        plane = prediction.plane(output)
        if area := cv2.countNonZero(plane):
            left, top, width, height = cv2.boundingRect(plane)
            yield Extent(info, output, plane, (left, top, width, height), area)
