"""Batches of crops, cut from the cache at random places, sizes and angles."""

import math

import cv2
import numpy as np
import torch
from torch import Tensor

from segcore.inference.arrays import Bytes, Size
from segcore.training.cache import CachedSample, each_plane
from segcore.training.color import jitter_colors
from segcore.training.recipe import Recipe
from segcore.training.sampling import Sampler
from segcore.training.targets import Targets

_OFF_CENTRE = 0.35
"""How far from the crop's centre its chosen point may lie, as a share of the crop."""


class CropBatches:
    """What the whole network trains on. A batch depends on its random generator alone."""

    def __init__(self, sampler: Sampler, targets: Targets, recipe: Recipe, size: Size) -> None:
        self._sampler, self._targets, self._recipe, self._size = sampler, targets, recipe, size

    def cut(self, random: np.random.Generator, count: int) -> tuple[Bytes, Bytes]:
        """Runs on the host, in any thread."""
        images, labels = zip(*(self._example(random) for _ in range(count)), strict=True)
        return np.stack(images), np.stack([self._targets(one) for one in labels])

    def finish(self, images: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Runs on the training device."""
        inputs = jitter_colors(images, self._recipe.color).permute(0, 3, 1, 2)
        # One joined image would leave the BatchNorm after a global pooling with a single value.
        if self._recipe.mosaic and len(inputs) % 4 == 0 and len(inputs) > 4:
            inputs, targets = _join_fours(inputs), _join_fours(targets)
        return inputs.contiguous(memory_format=torch.channels_last), targets

    def recolored(self, images: Bytes) -> Bytes:
        """Crops as the network would see them, for showing."""
        return jitter_colors(torch.from_numpy(images), self._recipe.color).byte().numpy()

    def _example(self, random: np.random.Generator) -> tuple[Bytes, Bytes]:
        sampler = self._sampler
        _, cached, point = sampler.draw(random, sampler.draw_class(random, self._recipe.foreground))
        image, labels = self._crop(random, cached, point, stay_inside=True)
        if sampler.rare_classes and labels.ndim == 2 and random.random() < self._recipe.paste:
            class_id = int(random.choice(sampler.rare_classes))
            _, cached, point = sampler.draw(random, class_id)
            donor, donor_labels = self._crop(random, cached, point, stay_inside=False)
            pasted = donor_labels == class_id
            # A soft edge, or the network would learn to look for the cut.
            opacity = cv2.GaussianBlur(pasted.astype(np.float32), (3, 3), 0.6)
            image = np.asarray(cv2.blendLinear(donor, image, opacity, 1 - opacity))
            labels[pasted] = class_id
        return image, labels

    def _crop(
        self, random: np.random.Generator, cached: CachedSample, point: np.ndarray, *, stay_inside: bool
    ) -> tuple[Bytes, Bytes]:
        recipe, size = self._recipe, np.array(self._size)
        source = np.array(cached.pixels.shape[1::-1])
        zoom = math.exp(random.uniform(*np.log(recipe.zoom)))
        angle = math.radians(random.uniform(-recipe.rotation, recipe.rotation))
        if recipe.flips == "all":
            angle += random.integers(4) * math.pi / 2
        mirror = random.choice([-1, 1]) if recipe.flips != "none" else 1
        turn = np.array(
            [[mirror * math.cos(angle), -math.sin(angle)], [mirror * math.sin(angle), math.cos(angle)]]
        )
        to_source = (source / cached.working_size / zoom)[:, None] * turn

        reach = np.abs(to_source) @ size / 2
        centre = point * source + to_source @ (random.uniform(-_OFF_CENTRE, _OFF_CENTRE, 2) * size)
        if stay_inside:
            margin = np.minimum(reach, source / 2)
            centre = centre.clip(margin, source - margin)
        # Only this part is read from disk. Past the image's own border, the crop shows its reflection.
        left, top = corner = (
            np.minimum(centre - reach - 2, source - 2 * reach).clip(0, source - 1).astype(int)
        )
        right, bottom = np.maximum(centre + reach + 2, 2 * reach).astype(int) + 1
        matrix = np.column_stack([to_source, centre - corner - 0.5 - to_source @ (size - 1) / 2])

        def warp(array: Bytes, interpolation: int) -> Bytes:
            flags = interpolation | cv2.WARP_INVERSE_MAP
            part = array[top:bottom, left:right]
            return np.asarray(
                cv2.warpAffine(part, matrix, self._size, flags=flags, borderMode=cv2.BORDER_REFLECT)
            )

        labels = each_plane(lambda plane: warp(plane, cv2.INTER_NEAREST), cached.labels)
        return warp(cached.pixels, cv2.INTER_LINEAR), labels


def _join_fours(batch: Tensor) -> Tensor:
    first, second, third, fourth = batch.chunk(4)
    return torch.cat([torch.cat([first, second], -1), torch.cat([third, fourth], -1)], -2)
