"""Where crops lie in their images: random places, sizes and angles."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from segcore.data import Sample
from segcore.inference.arrays import Size
from segcore.training.recipe import Recipe
from segcore.training.sampling import Sampler

_OFF_CENTRE = 0.35
"""How far from the crop's centre its chosen point may lie, as a share of the crop."""


class Crop(NamedTuple):
    sample: Sample
    matrix: NDArray[np.float64]
    """[2, 3], from a pixel of the crop to a place in the cached image."""


class Example(NamedTuple):
    crop: Crop
    donor: Crop | None = None
    pasted_class: int = 0
    """What the donor shows of this class is pasted over the crop."""


class Placer:
    def __init__(self, sampler: Sampler, recipe: Recipe, size: Size) -> None:
        self.cache, self.size = sampler.cache, size
        self.pastes = bool(recipe.paste and sampler.rare_classes and not self.cache.dataset.overlapping)
        self._sampler, self._recipe = sampler, recipe

    def example(self, random: np.random.Generator) -> Example:
        sampler = self._sampler
        crop = self._crop(random, sampler.draw_class(random, self._recipe.foreground), stay_inside=True)
        if not self.pastes or random.random() >= self._recipe.paste:
            return Example(crop)
        class_id = sampler.rare_classes[random.integers(len(sampler.rare_classes))]
        return Example(crop, self._crop(random, class_id, stay_inside=False), class_id)

    def _crop(self, random: np.random.Generator, class_id: int | None, *, stay_inside: bool) -> Crop:
        recipe, size = self._recipe, np.array(self.size)
        sample, point = self._sampler.draw(random, class_id)
        source = np.array(self.cache.size(sample))
        zoom = math.exp(random.uniform(math.log(recipe.zoom[0]), math.log(recipe.zoom[1])))
        angle = math.radians(random.uniform(-recipe.rotation, recipe.rotation))
        if recipe.flips == "all":
            angle += random.integers(4) * math.pi / 2
        mirror = 2 * int(random.integers(2)) - 1 if recipe.flips != "none" else 1
        turn = np.array(
            [[mirror * math.cos(angle), -math.sin(angle)], [mirror * math.sin(angle), math.cos(angle)]]
        )
        to_source = (source / self.cache.preprocessing.working_size(sample.size) / zoom)[:, None] * turn
        centre = point * source + to_source @ (random.uniform(-_OFF_CENTRE, _OFF_CENTRE, 2) * size)
        if stay_inside:
            margin = np.minimum(np.abs(to_source) @ size / 2, source / 2)
            centre = centre.clip(margin, source - margin)
        return Crop(sample, np.column_stack([to_source, centre - 0.5 - to_source @ (size - 1) / 2]))
