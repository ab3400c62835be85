"""Which image to look at next, and where."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from segcore.data import Sample
from segcore.data.measuring import class_totals
from segcore.inference.arrays import Bytes
from segcore.training.cache import SampleCache

_RARE_SHARE = 0.1
_REMEMBERED = 4096
_POINTS_A_CLASS = 256


class Sampler:
    """Draws images so that a long run of near duplicates does not drown the rest."""

    def __init__(self, cache: SampleCache, samples: Sequence[Sample], by_object: bool) -> None:
        self.cache, self._samples = cache, samples
        self._by_object = by_object
        self._points = lru_cache(_REMEMBERED)(self._points_of_class)
        group_sizes = Counter(sample.group for sample in samples)
        weights = np.array([group_sizes[sample.group] ** -0.5 for sample in samples])
        pixels, objects, _ = class_totals(samples)
        holders: dict[int, list[int]] = {}
        for index, sample in enumerate(samples):
            for class_id, count in sample.class_pixels.items():
                if count:
                    holders.setdefault(class_id, []).append(index)
        if cache.dataset.overlapping:
            holders.pop(cache.dataset.classes[0].id, None)
        self.classes = sorted(holders)
        # The root tempers it: a class of a thousand times as many objects is drawn ten times as often.
        self._class_odds = np.cbrt([objects.get(one, 1) if by_object else 1 for one in self.classes]).cumsum()
        area = sum(sample.size[0] * sample.size[1] for sample in samples)
        self.rare_classes = [class_id for class_id in self.classes if pixels[class_id] < _RARE_SHARE * area]
        pools: dict[int | None, list[int]] = {None: list(range(len(samples)))}
        pools.update(holders.items())
        self._pools = {key: (indices, weights[indices].cumsum()) for key, indices in pools.items()}

    def draw_class(self, random: np.random.Generator, chance: float) -> int | None:
        on_a_class = self.classes and random.random() < chance
        return self.classes[_pick(random, self._class_odds)] if on_a_class else None

    def draw(self, random: np.random.Generator, class_id: int | None) -> tuple[Sample, np.ndarray]:
        """An image and a point (x, y) in it, as shares of its sides: on the class if one is given."""
        indices, cumulative = self._pools[class_id]
        index = indices[_pick(random, cumulative)]
        points = () if class_id is None else self._points(index, class_id)
        return self._samples[index], points[random.integers(len(points))] if len(points) else random.random(2)

    def points(self, sample: Sample) -> NDArray[np.int32]:
        """Rows of (class id, x, y): places where each class lies."""
        labels, kind = self.cache.labels(sample), "object-points" if self._by_object else "points"
        return self.cache.array(sample, kind, lambda: self._find_points(sample, labels))

    def _points_of_class(self, index: int, class_id: int) -> np.ndarray:
        points = self.points(sample := self._samples[index])
        return np.asarray((points[points[:, 0] == class_id, 1:] + 0.5) / self.cache.size(sample))

    def _find_points(self, sample: Sample, labels: Bytes) -> NDArray[np.int32]:
        random = np.random.default_rng(0)
        rows = [np.empty((0, 3), np.int32)]
        for index, info in enumerate(self.cache.dataset.classes):
            if not sample.class_pixels.get(info.id) or (labels.ndim == 3 and not index):
                continue
            plane = labels[index - 1] == 1 if labels.ndim == 3 else labels == info.id
            if len(places := np.flatnonzero(plane)):
                chances = _by_side(plane, places) if self._by_object else None
                y, x = np.divmod(random.choice(places, _POINTS_A_CLASS, p=chances), labels.shape[-1])
                rows.append(np.stack([np.full_like(x, info.id), x, y], axis=1).astype(np.int32))
        return np.concatenate(rows)


def _by_side(plane: NDArray[np.bool_], places: NDArray[np.intp]) -> NDArray[np.float64]:
    """The chance of each place, such that an object's goes by its side and not by its area."""
    objects = np.asarray(cv2.connectedComponents(plane.view(np.uint8))[1], np.int32).ravel()[places]
    weights = np.bincount(objects)[objects] ** -0.5
    return np.asarray(weights / weights.sum())


def _pick(random: np.random.Generator, cumulative_odds: NDArray[np.float64]) -> int:
    return int(cumulative_odds.searchsorted(random.random() * cumulative_odds[-1]))
