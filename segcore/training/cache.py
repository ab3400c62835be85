"""Decoded samples on disk, mapped one at a time, so that memory does not grow with the dataset."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from segcore.data import Dataset, Sample, load_labels
from segcore.errors import InputError
from segcore.images import decode_image, resize_image
from segcore.inference.arrays import Bytes, Size
from segcore.inference.files import replacing
from segcore.preprocessing import Preprocessing

_POINTS_A_CLASS = 256


@dataclass(frozen=True)
class CachedSample:
    pixels: Bytes
    labels: Bytes
    points: NDArray[np.int32]
    """Rows of (class id, x, y): places where each class lies."""
    working_size: Size


class SampleCache:
    """Filled on demand, and safe to share between threads, folds and jobs.

    `headroom` keeps images that much larger than the working size, so that magnified crops stay sharp.
    """

    def __init__(
        self, root: Path, dataset: Dataset, preprocessing: Preprocessing, headroom: float = 1
    ) -> None:
        self.dataset = dataset
        self.preprocessing = preprocessing
        self._headroom = headroom
        reading = dataset.model_dump_json(include={"root", "fingerprint", "options", "classes"})
        self._folder = root / _digest(
            f"{reading} {preprocessing.model_dump_json(exclude={'window'})} {headroom}"
        )

    def __getitem__(self, sample: Sample) -> CachedSample:
        working_size = self.preprocessing.working_size(sample.size)
        factor = max(
            1, min(self._headroom, sample.size[0] / working_size[0], sample.size[1] / working_size[1])
        )
        size = round(working_size[0] * factor), round(working_size[1] * factor)
        try:
            pixels = self.array(sample, "pixels", lambda: self._read_pixels(sample, size))
            labels = self.array(
                sample, "labels", lambda: resize_labels(load_labels(self.dataset, sample), size)
            )
        except InputError as error:
            raise InputError(f"{sample.name}: {error}") from error
        points = self.array(sample, "points", lambda: self._find_points(sample, labels))
        return CachedSample(pixels, labels, points, working_size)

    def array(self, sample: Sample, kind: str, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        """Any array that derives from a sample, computed once."""
        path = self._folder / f"{_digest(sample.name)}.{kind}.npy"
        try:
            return np.asarray(np.load(path, mmap_mode="r"))
        except FileNotFoundError:
            array = compute()
        self._folder.mkdir(parents=True, exist_ok=True)
        with replacing(path) as temporary, temporary.open("wb") as file:
            np.save(file, array)
        return array

    def _read_pixels(self, sample: Sample, size: Size) -> Bytes:
        path = self.dataset.image_path(sample)
        return resize_image(
            decode_image(path, intensity=self.preprocessing.intensity, at_least=size).pixels, size
        )

    def _find_points(self, sample: Sample, labels: Bytes) -> NDArray[np.int32]:
        random = np.random.default_rng(0)
        rows = [np.empty((0, 3), np.int32)]
        for index, info in enumerate(self.dataset.classes):
            if labels.ndim == 3 and index:
                places = np.flatnonzero(labels[index - 1] == 1)
            elif labels.ndim == 2 and sample.class_pixels.get(info.id):
                places = np.flatnonzero(labels == info.id)
            else:
                continue
            if len(places):
                y, x = np.divmod(random.choice(places, _POINTS_A_CLASS), labels.shape[-1])
                rows.append(np.stack([np.full_like(x, info.id), x, y], axis=1).astype(np.int32))
        return np.concatenate(rows)


def resize_labels(labels: Bytes, size: Size) -> Bytes:
    return each_plane(lambda plane: cv2.resize(plane, size, interpolation=cv2.INTER_NEAREST_EXACT), labels)


def each_plane(change: Callable[[Bytes], Any], labels: Bytes) -> Bytes:
    return np.asarray(change(labels)) if labels.ndim == 2 else np.stack([change(plane) for plane in labels])


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:24]
