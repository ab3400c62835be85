"""A model's answer for one image, and how bands of logits become one."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from segcore.classes import ClassInfo
from segcore.errors import InputError
from segcore.inference.arrays import Bytes, Floats, Size
from segcore.inference.manifest import Manifest
from segcore.inference.options import PredictOptions
from segcore.inference.regions import absorb_small_regions, small_regions
from segcore.inference.upsampling import axis, paint_above, paint_winners, winners_of_small_image
from segcore.inference.windows import Band
from segcore.weak.evidence import Evidence

MAX_RESULT_BYTES = 2 * 1024**3
"""The most that one array with a plane for each class may take."""
_FEW_VALUES = 1 << 20
_LOGIT_LEVELS = (np.arange(256) - 127.5) / 20
_PROBABILITY_LEVELS = 255 / (1 + np.exp(-_LOGIT_LEVELS))
_FROM_LOGIT_LEVEL = _PROBABILITY_LEVELS.round().astype(np.uint8)
_TO_LOGIT_LEVEL = np.abs(_PROBABILITY_LEVELS - np.arange(256)[:, None]).argmin(axis=1).astype(np.uint8)


@dataclass
class Prediction:
    manifest: Manifest
    labels: Bytes
    """[H, W] class ids; for overlapping classes [outputs, H, W] of 0 and 1."""
    coarse_probabilities: Bytes | None = None
    """[outputs, h, w] at the network's resolution; 255 is certainty."""
    milliseconds: dict[str, float] = field(default_factory=dict)
    """The time that each stage took."""
    evidence: Evidence | None = None
    """From `Predictor.explain`."""

    @property
    def classes(self) -> list[ClassInfo]:
        return self.manifest.classes

    @property
    def size(self) -> Size:
        return self.labels.shape[-1], self.labels.shape[-2]

    @cached_property
    def mask(self) -> Bytes:
        """[H, W] class ids. Where classes overlap, the one that covers least of this image is on top."""
        if not self.manifest.overlapping:
            return self.labels
        mask = np.full(self.labels.shape[1:], self.classes[0].id, np.uint8)
        layers = zip(self.labels, self.manifest.output_classes, strict=True)
        for plane, info in sorted(layers, key=lambda layer: -cv2.countNonZero(layer[0])):
            np.putmask(mask, plane.view(np.bool_), info.id)
        return mask

    @cached_property
    def planes(self) -> Bytes:
        """[outputs, H, W] of 0 and 1, in the order of `manifest.output_classes`."""
        if self.manifest.overlapping:
            return self.labels
        planes = new_planes(len(self.classes), self.size)
        for output in range(len(planes)):
            planes[output] = self.plane(output)
        return planes

    @cached_property
    def probabilities(self) -> Bytes:
        """[outputs, H, W]; 255 is certainty."""
        planes = new_planes(len(self.manifest.output_classes), self.size)
        for output, plane in enumerate(planes):
            coarse = self.coarse_probability(output)
            if self.manifest.overlapping:
                # As the mask's edges are found. Interpolated probabilities would blur a speck into a blob.
                cv2.LUT(cv2.resize(cv2.LUT(coarse, _TO_LOGIT_LEVEL), self.size), _FROM_LOGIT_LEVEL, dst=plane)
            else:
                cv2.resize(coarse, self.size, dst=plane)
        return planes

    def plane(self, output: int) -> Bytes:
        if self.manifest.overlapping:
            return np.asarray(self.labels[output])
        return np.equal(self.labels, self.classes[output].id).view(np.uint8)

    def coarse_probability(self, output: int) -> Bytes:
        if self.coarse_probabilities is None:
            raise ValueError("predict with PredictOptions(probabilities=True) to keep probabilities")
        return np.asarray(self.coarse_probabilities[output])

    def remove_small_regions(self, min_area: int) -> None:
        if self.manifest.overlapping:
            for plane in self.labels:
                plane[small_regions(plane, min_area)] = 0
        else:
            absorb_small_regions(self.labels, [info.id for info in self.classes], min_area)


def assemble(bands: Iterable[Band], size: Size, manifest: Manifest, options: PredictOptions) -> Prediction:
    """Turns each band into full-size labels as it comes, so that float logits never pile up."""
    width, height = size
    outputs = len(manifest.output_classes)
    labels = new_planes(outputs, size) if manifest.overlapping else np.empty((height, width), np.uint8)
    probabilities = None
    for band in bands:
        _, band_rows, band_columns = band.logits.shape
        rows = axis(band.total_rows, height).within(band.top, band_rows, band.total_rows)
        columns = axis(band_columns, width)
        if manifest.overlapping:
            for output, threshold in enumerate(options.logit_thresholds(manifest)):
                paint_above(labels[output], band.logits[output], threshold, rows, columns)
        elif band_rows == band.total_rows and outputs * width * height <= _FEW_VALUES:
            labels = winners_of_small_image(band.logits, class_ids(manifest), size)
        else:
            paint_winners(labels, band.logits, class_ids(manifest), rows, columns)
        if options.probabilities:
            if probabilities is None:
                probabilities = new_planes(outputs, (band_columns, band.total_rows))
            probabilities[:, band.top : band.top + band_rows] = _to_255ths(
                band.logits / manifest.temperature, manifest.overlapping
            )
    return Prediction(manifest, labels, probabilities)


def class_ids(manifest: Manifest) -> Bytes:
    return np.array([info.id for info in manifest.classes], np.uint8)


def new_planes(count: int, size: Size) -> Bytes:
    width, height = size
    if count * width * height > MAX_RESULT_BYTES:
        raise InputError(
            f"{count} planes of {width}x{height} pixels pass the limit of {MAX_RESULT_BYTES >> 30} GiB for "
            "one result. Cut the image into parts."
        )
    return np.empty((count, height, width), np.uint8)


def _to_255ths(logits: Floats, sigmoids: bool) -> Bytes:
    if sigmoids:
        values = np.tanh(logits * 0.5)
        values *= 127.5
        values += 128
    else:
        values = logits - logits.max(axis=0)
        # The floor keeps clear of denormal numbers, which are very slow.
        np.exp(np.maximum(values, -30, out=values), out=values)
        values *= 255 / values.sum(axis=0)
        values += 0.5
    return np.asarray(values, np.uint8)
