"""The same batches of crops, cut on the GPU from images that stay in its memory."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from segcore.data import Sample
from segcore.inference.arrays import Bytes
from segcore.read_ahead import read_ahead
from segcore.training.crops import SOFT_EDGE, CropBatches
from segcore.training.hardware import Hardware
from segcore.training.placement import Crop

_COLORS = 3


class ResidentCrops:
    """The host only places the crops. All images lie end to end in one table, with a row for each pixel."""

    def __init__(self, crops: CropBatches, samples: Sequence[Sample], hardware: Hardware) -> None:
        self._crops, self._placer = crops, crops.placer
        rows, columns = table_shape(crops, samples)
        self._table = torch.empty((rows, columns), dtype=torch.uint8, device=hardware.device)
        starts = accumulate((math.prod(self._placer.cache.size(one)) for one in samples), initial=0)
        self._starts = dict(zip((sample.name for sample in samples), starts, strict=False))
        layers = read_ahead(self._layers, samples, hardware.loader_threads)
        for start, arrays in zip(self._starts.values(), layers, strict=True):
            block = torch.cat([torch.from_numpy(one).to(hardware.device) for one in arrays], -1).flatten(0, 1)
            self._table[start : start + len(block)] = block

    def cut(self, random: np.random.Generator, count: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """A row for each crop and then each donor; and for each donor, its crop's index and its class."""
        examples = [self._placer.example(random) for _ in range(count)]
        crops = [one.crop for one in examples] + [one.donor for one in examples if one.donor]
        pastes = [(index, one.pasted_class) for index, one in enumerate(examples) if one.donor]
        return np.array([self._row(crop) for crop in crops]), np.array(pastes, np.int64).reshape(-1, 2)

    def finish(self, crops: Tensor, pastes: Tensor) -> tuple[Tensor, Tensor]:
        images, labels = self._warp(crops)
        count, (into, class_ids) = len(crops) - len(pastes), pastes.T
        if len(pastes):
            pasted = labels[count:, -1:] == class_ids[:, None, None, None]
            images[into] = images[into].lerp(images[count:], _blurred(pasted[:, 0].float())[..., None])
            labels[into] = torch.where(pasted, labels[count:], labels[into])
        outputs = self._crops.targets
        targets = labels[:count, : len(outputs.weights)] if outputs.sigmoids else labels[:count, 0]
        return self._crops.finish(images[:count], targets.contiguous())

    def _layers(self, sample: Sample) -> list[Bytes]:
        """Each [H, W, some columns]: colours, targets, and the class ids that pasting goes by."""
        cache = self._placer.cache
        labels = cache.labels(sample)
        planes = [self._crops.targets(labels), *[np.array(labels)] * self._placer.pastes]
        layers = (np.moveaxis(one.reshape(-1, *labels.shape[-2:]), 0, -1) for one in planes)
        return [np.array(cache.pixels(sample)), *layers]

    def _row(self, crop: Crop) -> list[float]:
        return [*crop.matrix.flat, *self._placer.cache.size(crop.sample), self._starts[crop.sample.name]]

    def _warp(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """Float colours [N, H, W, 3] and the other columns [N, columns, H, W]."""
        a, b, c, d, e, f, width, height = crops[:, :-1].float().T[..., None, None]
        columns, rows = (torch.arange(side, device=crops.device) for side in self._placer.size)
        x = _reflected(a * columns + c + b * rows[:, None], width)
        y = _reflected(d * columns + f + e * rows[:, None], height)
        start, stride = crops[:, -1, None, None].long(), width.long()

        left, right = x.long(), x.ceil().long()
        upper, lower = (torch.addcmul(start, row.long(), stride) for row in (y, y.ceil()))
        colors, across = self._table[:, :_COLORS], x.frac()[..., None]
        above, below = (
            colors[row + left].float().lerp_(colors[row + right].float(), across) for row in (upper, lower)
        )
        nearest = torch.addcmul(start + x.round().long(), y.round().long(), stride)
        labels = self._table[:, _COLORS:][nearest].permute(0, 3, 1, 2)
        return above.lerp_(below, y.frac()[..., None]), labels


def table_shape(crops: CropBatches, samples: Sequence[Sample]) -> tuple[int, int]:
    """Its product is the bytes that the samples take on the device."""
    targets = len(crops.targets.weights) if crops.targets.sigmoids else 1
    pixels = sum(math.prod(crops.placer.cache.size(sample)) for sample in samples)
    return pixels, _COLORS + targets + crops.placer.pastes


def _reflected(places: Tensor, length: Tensor) -> Tensor:
    folded = length - ((places + 0.5) % (2 * length) - length).abs()
    return torch.minimum((folded - 0.5).clamp_min(0), length - 1)


def _blurred(planes: Tensor) -> Tensor:
    side, middle, _ = SOFT_EDGE.ravel().tolist()
    for _ in range(2):
        padded = F.pad(planes, (1, 1), mode="reflect")
        planes = (middle * planes + side * (padded[..., :-2] + padded[..., 2:])).mT
    return planes
