"""A frozen encoder's features, computed once for each image and its mirror image."""

import hashlib
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from segcore.data import Sample
from segcore.inference.arrays import Bytes
from segcore.networks.base import HeadedNetwork
from segcore.read_ahead import read_ahead
from segcore.training.cache import SampleCache
from segcore.training.hardware import Hardware

_PIXELS_AT_ONCE = {False: 1 << 18, True: 1 << 22}
"""On a CPU, and on a GPU."""


class FeatureCache:
    """Needs a sample cache with no headroom."""

    def __init__(self, cache: SampleCache, network: HeadedNetwork, hardware: Hardware) -> None:
        self._cache, self._network, self._hardware = cache, network, hardware
        self.stride = network.multiple
        weights = hashlib.sha256()
        for tensor in [network.mean, network.std, *network.encoder.state_dict().values()]:
            weights.update(tensor.cpu().numpy().tobytes())
        self._digest = weights.hexdigest()[:16]

    def features(self, sample: Sample, mirrored: bool = False) -> NDArray[np.float16]:
        """[rows, columns, channels]"""
        return self._cache.array(
            sample, self._kind(mirrored), lambda: self._encode(self._pixels([sample], mirrored))[0]
        )

    def fill(self, samples: Sequence[Sample], mirrorings: Sequence[bool], go_on: Callable[[], bool]) -> None:
        """Computes what is missing, in batches of one size, while `go_on` allows."""
        for mirrored in mirrorings:
            self._fill(samples, mirrored, go_on)

    def _fill(self, samples: Sequence[Sample], mirrored: bool, go_on: Callable[[], bool]) -> None:
        kind, batches = self._kind(mirrored), []
        missing = [sample for sample in samples if not self._cache.has(sample, kind)]
        for (width, height), alike in self._cache.by_size(missing).items():
            count = max(1, _PIXELS_AT_ONCE[self._hardware.on_gpu] // (width * height))
            batches += [alike[start : start + count] for start in range(0, len(alike), count)]
        threads = self._hardware.loader_threads if self._hardware.on_gpu else 1
        images = read_ahead(lambda batch: self._pixels(batch, mirrored), batches, threads)
        for batch, pixels in zip(batches, images, strict=True):
            if not go_on():
                return
            for sample, features in zip(batch, self._encode(pixels), strict=True):
                self._cache.array(sample, kind, features.view)

    def _kind(self, mirrored: bool) -> str:
        return f"tokens-{self._digest}" + "-mirrored" * mirrored

    def _pixels(self, samples: Sequence[Sample], mirrored: bool) -> Bytes:
        return np.stack([self._cache.pixels(sample, mirrored) for sample in samples])

    def _encode(self, pixels: Bytes) -> NDArray[np.float16]:
        images = torch.from_numpy(pixels).to(self._hardware.device).permute(0, 3, 1, 2).float()
        with torch.no_grad(), self._hardware.autocast():
            features = self._network.features(self._network.normalise(images))
        return features.permute(0, 2, 3, 1).half().contiguous().cpu().numpy()
