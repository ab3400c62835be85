"""A frozen encoder's features, computed once for each image and its mirror image."""

import hashlib
import time
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from segcore.inference.arrays import Bytes, Size
from segcore.networks.base import HeadedNetwork
from segcore.read_ahead import read_ahead
from segcore.training.cache import SampleCache, View
from segcore.training.hardware import Hardware

_PIXELS_AT_ONCE = {False: 1 << 18, True: 1 << 22}
"""On a CPU, and on a GPU."""


class FeatureCache:
    """Needs a sample cache with no headroom.

    On a CPU they take minutes, so steps gather them as they go, and a short run computes few.
    """

    def __init__(self, cache: SampleCache, network: HeadedNetwork, hardware: Hardware) -> None:
        self._cache, self._network, self._hardware = cache, network, hardware
        self.stride = network.multiple
        weights = hashlib.sha256()
        for tensor in [network.mean, network.std, *network.encoder.state_dict().values()]:
            weights.update(tensor.cpu().numpy().tobytes())
        self._digest = weights.hexdigest()[:16]
        self._seconds = 0.0

    def gather(self, views: Sequence[View]) -> list[NDArray[np.float16]]:
        """Each is [rows, columns, channels]."""
        self.fill(views)
        return [self._stored(view) for view in views]

    def fill(self, views: Sequence[View], go_on: Callable[[], bool] = lambda: True) -> None:
        """Computes what is missing, in batches of one size, while `go_on` allows."""
        missing: dict[Size, dict[tuple[str, bool], View]] = {}
        for sample, mirrored in views:
            if not self._cache.has(sample, self._kind(mirrored)):
                missing.setdefault(self._cache.size(sample), {})[sample.name, mirrored] = sample, mirrored
        if not missing:
            return
        started, batches = time.monotonic(), []
        for (width, height), named in missing.items():
            alike = [*named.values()]
            count = max(1, _PIXELS_AT_ONCE[self._hardware.on_gpu] // (width * height))
            batches += [alike[start : start + count] for start in range(0, len(alike), count)]
        threads = self._hardware.loader_threads if self._hardware.on_gpu else 1
        for batch, pixels in zip(batches, read_ahead(self._pixels, batches, threads), strict=True):
            if not go_on():
                break
            for (sample, mirrored), features in zip(batch, self._encode(pixels), strict=True):
                self._cache.array(sample, self._kind(mirrored), features.view)
        self._seconds += time.monotonic() - started

    def take_seconds(self) -> float:
        """The time spent computing since the last call."""
        seconds, self._seconds = self._seconds, 0.0
        return seconds

    def _stored(self, view: View) -> NDArray[np.float16]:
        sample, mirrored = view
        return self._cache.array(sample, self._kind(mirrored), lambda: self._encode(self._pixels([view]))[0])

    def _kind(self, mirrored: bool) -> str:
        return f"tokens-{self._digest}" + "-mirrored" * mirrored

    def _pixels(self, views: Sequence[View]) -> Bytes:
        return np.stack([self._cache.pixels(*view) for view in views])

    def _encode(self, pixels: Bytes) -> NDArray[np.float16]:
        images = torch.from_numpy(pixels).to(self._hardware.device).permute(0, 3, 1, 2).float()
        with torch.no_grad(), self._hardware.autocast_frozen():
            features = self._network.features(self._network.normalise(images))
        return features.permute(0, 2, 3, 1).half().contiguous().cpu().numpy()
