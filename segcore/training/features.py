"""Batches of a frozen transformer's tokens, computed once for each image and its mirror image."""

import hashlib
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from segcore.classes import IGNORE
from segcore.data import Sample
from segcore.inference.arrays import Bytes
from segcore.networks.tokens import TokenNetwork
from segcore.training.cache import SampleCache
from segcore.training.hardware import Hardware
from segcore.training.recipe import Recipe
from segcore.training.sampling import Sampler
from segcore.training.targets import Targets


class TokenCache:
    """Needs a sample cache with no headroom."""

    def __init__(self, cache: SampleCache, network: TokenNetwork, hardware: Hardware) -> None:
        self._cache, self._network, self._hardware = cache, network, hardware
        self.token_side = network.multiple
        weights = hashlib.sha256()
        for tensor in [network.mean, network.std, *network.encoder.state_dict().values()]:
            weights.update(tensor.cpu().numpy().tobytes())
        self._kind = f"tokens-{weights.hexdigest()[:16]}"

    def tokens(self, sample: Sample, mirrored: bool = False) -> NDArray[np.float16]:
        """[rows, columns, channels]"""

        def compute() -> NDArray[Any]:
            pixels = self._cache[sample].pixels[:, :: -1 if mirrored else 1].copy()
            image = torch.from_numpy(pixels).to(self._hardware.device).permute(2, 0, 1)[None].float()
            with torch.no_grad(), self._hardware.autocast():
                tokens = self._network.tokens(self._network.normalise(image))
            return tokens[0].permute(1, 2, 0).half().contiguous().cpu().numpy()

        return self._cache.array(sample, self._kind + "-mirrored" * mirrored, compute)


class TokenBatches:
    """What the head of a token network trains on."""

    def __init__(self, sampler: Sampler, targets: Targets, recipe: Recipe, tokens: TokenCache) -> None:
        self._sampler, self._targets, self._recipe, self._tokens = sampler, targets, recipe, tokens

    def cut(self, random: np.random.Generator, count: int) -> tuple[NDArray[np.float16], Bytes]:
        tokens, targets = zip(*(self._example(random) for _ in range(count)), strict=True)
        return np.stack(tokens), np.stack(targets)

    def finish(self, tokens: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        return tokens.float().permute(0, 3, 1, 2), targets

    def _example(self, random: np.random.Generator) -> tuple[NDArray[np.float16], Bytes]:
        sample, cached, point = self._sampler.draw(
            random, self._sampler.draw_class(random, self._recipe.foreground)
        )
        mirrored = self._recipe.flips != "none" and random.random() < 0.5
        tokens, labels = self._tokens.tokens(sample, mirrored), cached.labels
        if mirrored:
            labels, point = labels[..., ::-1], np.array([1 - point[0], point[1]])
        unit = self._tokens.token_side
        side, grid = self._recipe.patch // unit, np.array(tokens.shape[1::-1])
        x, y = (
            (point * grid - side * random.random(2)).clip(0, np.maximum(grid - side, 0)).round().astype(int)
        )

        part = tokens[y : y + side, x : x + side]
        padded_tokens = np.zeros((side, side, part.shape[2]), np.float16)
        padded_tokens[: part.shape[0], : part.shape[1]] = part
        target = self._targets(labels[..., y * unit : (y + side) * unit, x * unit : (x + side) * unit])
        padded_target = np.full((*target.shape[:-2], side * unit, side * unit), IGNORE, np.uint8)
        padded_target[..., : target.shape[-2], : target.shape[-1]] = target
        return padded_tokens, padded_target
