"""Which image to look at next, and where."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from segcore.data import Sample
from segcore.training.cache import SampleCache

_RARE_SHARE = 0.1
_REMEMBERED = 4096


class Sampler:
    """Draws images so that a long run of near duplicates does not drown the rest."""

    def __init__(self, cache: SampleCache, samples: Sequence[Sample]) -> None:
        self.cache, self._samples = cache, samples
        self._points = lru_cache(_REMEMBERED)(self._read_points)
        group_sizes = Counter(sample.group for sample in samples)
        weights = np.array([group_sizes[sample.group] ** -0.5 for sample in samples])
        pixels: Counter[int] = Counter()
        holders: dict[int, list[int]] = {}
        for index, sample in enumerate(samples):
            for class_id, count in sample.class_pixels.items():
                if count:
                    pixels[class_id] += count
                    holders.setdefault(class_id, []).append(index)
        if cache.dataset.overlapping:
            holders.pop(cache.dataset.classes[0].id, None)
        self.classes = sorted(holders)
        area = sum(sample.size[0] * sample.size[1] for sample in samples)
        self.rare_classes = [class_id for class_id in self.classes if pixels[class_id] < _RARE_SHARE * area]
        pools: dict[int | None, list[int]] = {None: list(range(len(samples)))}
        pools.update(holders.items())
        self._pools = {key: (indices, weights[indices].cumsum()) for key, indices in pools.items()}

    def draw_class(self, random: np.random.Generator, chance: float) -> int | None:
        on_a_class = self.classes and random.random() < chance
        return self.classes[random.integers(len(self.classes))] if on_a_class else None

    def draw(self, random: np.random.Generator, class_id: int | None) -> tuple[Sample, np.ndarray]:
        """An image and a point (x, y) in it, as shares of its sides: on the class if one is given."""
        indices, cumulative = self._pools[class_id]
        index = indices[cumulative.searchsorted(random.random() * cumulative[-1])]
        points = () if class_id is None else self._points(index, class_id)
        return self._samples[index], points[random.integers(len(points))] if len(points) else random.random(2)

    def _read_points(self, index: int, class_id: int) -> np.ndarray:
        points = self.cache.points(sample := self._samples[index])
        return np.asarray((points[points[:, 0] == class_id, 1:] + 0.5) / self.cache.size(sample))
