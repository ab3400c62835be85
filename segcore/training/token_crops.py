"""Batches of crops of a frozen transformer's cached tokens."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from segcore.classes import IGNORE
from segcore.inference.arrays import Bytes
from segcore.training.cache import View
from segcore.training.features import FeatureCache
from segcore.training.recipe import Recipe
from segcore.training.sampling import Sampler
from segcore.training.targets import Targets


class TokenBatches:
    """What the head of a token network trains on."""

    def __init__(self, sampler: Sampler, targets: Targets, recipe: Recipe, tokens: FeatureCache) -> None:
        self._sampler, self._targets, self._recipe, self._tokens = sampler, targets, recipe, tokens

    def cut(self, random: np.random.Generator, count: int) -> tuple[NDArray[np.float16], Bytes]:
        # Two crops of each image learn as much as one, and the first step waits for half the features.
        drawn = [self._draw(random) for _ in range(-(-count // 2))]
        views, points = zip(*(2 * drawn)[:count], strict=True)
        crops = map(self._crop, views, self._tokens.gather(views), points, random.random((count, 2)))
        tokens, targets = zip(*crops, strict=True)
        return np.stack(tokens), np.stack(targets)

    def finish(self, tokens: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        return tokens.float().permute(0, 3, 1, 2), targets

    def _draw(self, random: np.random.Generator) -> tuple[View, np.ndarray]:
        sample, point = self._sampler.draw(random, self._sampler.draw_class(random, self._recipe.foreground))
        mirrored = self._recipe.flips != "none" and random.random() < 0.5
        return (sample, mirrored), point

    def _crop(
        self, view: View, tokens: NDArray[np.float16], point: np.ndarray, shift: np.ndarray
    ) -> tuple[NDArray[np.float16], Bytes]:
        """`shift` is where in the crop the image's `point` will lie."""
        sample, mirrored = view
        labels = self._sampler.cache.labels(sample)
        if mirrored:
            labels, point = labels[..., ::-1], np.array([1 - point[0], point[1]])
        unit = self._tokens.stride
        side, grid = self._recipe.patch // unit, np.array(tokens.shape[1::-1])
        x, y = (point * grid - side * shift).clip(0, np.maximum(grid - side, 0)).round().astype(int)

        part = tokens[y : y + side, x : x + side]
        padded_tokens = np.zeros((side, side, part.shape[2]), np.float16)
        padded_tokens[: part.shape[0], : part.shape[1]] = part
        target = self._targets(labels[..., y * unit : (y + side) * unit, x * unit : (x + side) * unit])
        padded_target = np.full((*target.shape[:-2], side * unit, side * unit), IGNORE, np.uint8)
        padded_target[..., : target.shape[-2], : target.shape[-1]] = target
        return padded_tokens, padded_target
