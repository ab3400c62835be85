"""Decoded samples on disk, mapped one at a time, so that memory does not grow with the dataset."""

import hashlib
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from segcore.data import Dataset, Sample, load_labels
from segcore.images import decode_image
from segcore.inference.arrays import Bytes, Size
from segcore.inference.files import replacing
from segcore.preprocessing import Preprocessing
from segcore.standardising import network_input

View = tuple[Sample, bool]
"""A sample, and whether it is mirrored."""
_PARSING_A_HEADER = threading.Lock()
"""numpy uses `ast`, which in Python 3.11 can fail when two threads parse at once."""


class _Layout(NamedTuple):
    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int
    strides: tuple[int, ...]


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
        self._layouts: dict[tuple[str, str], _Layout] = {}
        reading = dataset.model_dump_json(include={"root", "fingerprint", "options", "classes"})
        self._folder = root / _digest(
            f"{reading} {preprocessing.model_dump_json(exclude={'window'})} {headroom}"
        )

    def labels(self, sample: Sample) -> Bytes:
        with sample.named_in_errors():
            return self.array(
                sample, "labels", lambda: resize_labels(load_labels(self.dataset, sample), self.size(sample))
            )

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
        with suppress(FileNotFoundError):
            return self._mapped(sample, kind)
        self._layouts.pop((sample.name, kind), None)
        array = compute()
        self._folder.mkdir(parents=True, exist_ok=True)
        with replacing(self._path(sample, kind)) as temporary, temporary.open("wb") as file:
            np.save(file, array)
        return array

    def _mapped(self, sample: Sample, kind: str) -> NDArray[Any]:
        """numpy takes longer over a file's header than a crop takes to cut, so each is read once."""
        if (key := (sample.name, kind)) not in self._layouts:
            with _PARSING_A_HEADER:
                first = np.load(self._path(sample, kind), mmap_mode="r")
            self._layouts[key] = _Layout(
                first.filename, first.shape, first.dtype, first.offset, first.strides
            )
        path, shape, dtype, offset, strides = self._layouts[key]
        with path.open("rb", buffering=0) as file:
            return np.ndarray(shape, dtype, mmap(file.fileno(), 0, access=ACCESS_READ), offset, strides)

    def _path(self, sample: Sample, kind: str) -> Path:
        return self._folder / f"{_digest(sample.name)}.{kind}.npy"

    def _read_pixels(self, sample: Sample, size: Size) -> Bytes:
        path = self.dataset.image_path(sample)
        decoded = decode_image(path, intensity=self.preprocessing.intensity, at_least=size)
        return network_input(decoded.pixels, size, self.preprocessing)


def resize_labels(labels: Bytes, size: Size) -> Bytes:
    return each_plane(lambda plane: cv2.resize(plane, size, interpolation=cv2.INTER_NEAREST_EXACT), labels)


def each_plane(change: Callable[[Bytes], Any], labels: Bytes) -> Bytes:
    return np.asarray(change(labels)) if labels.ndim == 2 else np.stack([change(plane) for plane in labels])


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:24]
