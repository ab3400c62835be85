"""Decoded samples on disk, mapped one at a time, so that memory does not grow with the dataset."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from segcore.data import Dataset, Sample, load_labels
from segcore.images import decode_image, resize_image
from segcore.inference.arrays import Bytes, Size
from segcore.inference.files import replacing
from segcore.preprocessing import Preprocessing

_POINTS_A_CLASS = 256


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

    def fill(self, sample: Sample) -> None:
        self.pixels(sample)
        self.points(sample)

    def labels(self, sample: Sample) -> Bytes:
        with sample.named_in_errors():
            return self.array(
                sample, "labels", lambda: resize_labels(load_labels(self.dataset, sample), self.size(sample))
            )

    def points(self, sample: Sample) -> NDArray[np.int32]:
        """Rows of (class id, x, y): places where each class lies."""
        labels = self.labels(sample)
        return self.array(sample, "points", lambda: self._find_points(sample, labels))

    def pixels(self, sample: Sample, mirrored: bool = False) -> Bytes:
        with sample.named_in_errors():
            pixels = self.array(sample, "pixels", lambda: self._read_pixels(sample, self.size(sample)))
        return pixels[:, ::-1] if mirrored else pixels

    def size(self, sample: Sample) -> Size:
        width, height = self.preprocessing.working_size(sample.size)
        factor = max(1, min(self._headroom, sample.size[0] / width, sample.size[1] / height))
        return round(width * factor), round(height * factor)

    def by_size(self, samples: Iterable[Sample]) -> dict[Size, list[Sample]]:
        """Samples whose pixels can be stacked into one batch."""
        groups: dict[Size, list[Sample]] = {}
        for sample in samples:
            groups.setdefault(self.size(sample), []).append(sample)
        return groups

    def has(self, sample: Sample, kind: str) -> bool:
        return self._path(sample, kind).exists()

    def array(self, sample: Sample, kind: str, compute: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        """Any array that derives from a sample, computed once."""
        path = self._path(sample, kind)
        with suppress(FileNotFoundError):
            return np.asarray(np.load(path, mmap_mode="r"))
        array = compute()
        self._folder.mkdir(parents=True, exist_ok=True)
        with replacing(path) as temporary, temporary.open("wb") as file:
            np.save(file, array)
        return array

    def _path(self, sample: Sample, kind: str) -> Path:
        return self._folder / f"{_digest(sample.name)}.{kind}.npy"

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
