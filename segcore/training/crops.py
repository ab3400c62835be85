"""Batches of crops, cut from the cache on the host."""

from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from segcore.inference.arrays import Bytes
from segcore.training.cache import each_plane
from segcore.training.color import jitter_colors
from segcore.training.placement import Crop, Example, Placer
from segcore.training.recipe import Recipe
from segcore.training.targets import Targets

SOFT_EDGE = cv2.getGaussianKernel(3, 0.6)
"""Blurs the outline of what is pasted, or the network would learn to look for the cut."""


class CropBatches:
    """What the whole network trains on. A batch depends on its random generator alone."""

    def __init__(self, placer: Placer, targets: Targets, recipe: Recipe) -> None:
        self.placer, self.targets, self._recipe = placer, targets, recipe

    def cut(self, random: np.random.Generator, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
        examples = (self.placer.example(random) for _ in range(count))
        images, labels = zip(*map(self._compose, examples), strict=True)
        return np.stack(images), np.stack([self.targets(one) for one in labels])

    def finish(self, images: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        inputs = jitter_colors(images, self._recipe.color).permute(0, 3, 1, 2)
        # One joined image would leave the BatchNorm after a global pooling with a single value.
        if self._recipe.mosaic and len(inputs) % 4 == 0 and len(inputs) > 4:
            inputs, targets = _join_fours(inputs), _join_fours(targets)
        return inputs.contiguous(memory_format=torch.channels_last), targets

    def recolored(self, images: Bytes) -> Bytes:
        """Crops as the network would see them, for showing."""
        return jitter_colors(torch.from_numpy(images), self._recipe.color).byte().numpy()

    def _compose(self, example: Example) -> tuple[Bytes, Bytes]:
        image, labels = self._warp(example.crop)
        if example.donor:
            donor, donor_labels = self._warp(example.donor)
            pasted = donor_labels == example.pasted_class
            opacity = cv2.sepFilter2D(pasted.view(np.uint8), cv2.CV_32F, SOFT_EDGE, SOFT_EDGE)
            image = np.asarray(cv2.blendLinear(donor, image, opacity, 1 - opacity))
            labels[pasted] = example.pasted_class
        return image, labels

    def _warp(self, crop: Crop) -> tuple[Bytes, Bytes]:
        cache, size = self.placer.cache, np.array(self.placer.size)
        source = np.array(cache.size(crop.sample))
        reach, centre = np.abs(crop.matrix[:, :2]) @ size / 2, crop.matrix @ [*(size - 1) / 2, 1] + 0.5
        # Only this part is read from disk. Past the image's own border, the crop shows its reflection.
        left, top = np.minimum(centre - reach - 2, source - 2 * reach).clip(0, source - 1).astype(int)
        right, bottom = np.maximum(centre + reach + 2, 2 * reach).astype(int) + 1
        matrix = crop.matrix - [[0, 0, left], [0, 0, top]]

        def warp(array: Bytes, interpolation: int) -> Bytes:
            flags = interpolation | cv2.WARP_INVERSE_MAP
            part = array[top:bottom, left:right]
            return np.asarray(
                cv2.warpAffine(part, matrix, self.placer.size, flags=flags, borderMode=cv2.BORDER_REFLECT)
            )

        def warp_labels(plane: Bytes) -> Bytes:
            # Where classes overlap, most of a crop's planes are blank.
            is_blank = not cv2.hasNonZero(plane[top:bottom, left:right])
            return np.zeros(self.placer.size[::-1], np.uint8) if is_blank else warp(plane, cv2.INTER_NEAREST)

        labels = each_plane(warp_labels, cache.labels(crop.sample))
        return warp(cache.pixels(crop.sample), cv2.INTER_LINEAR), labels


def _join_fours(batch: Tensor) -> Tensor:
    first, second, third, fourth = batch.chunk(4)
    return torch.cat([torch.cat([first, second], -1), torch.cat([third, fourth], -1)], -2)
