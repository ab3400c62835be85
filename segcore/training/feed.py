"""Keeps the training device supplied with batches."""

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import torch
from torch import Tensor

from segcore.data import Sample
from segcore.training.recipe import Recipe
from segcore.training.setup import RunParts
from segcore.training.validation import quick_samples

_MOST_THREADS = 8


def fill_cache(parts: RunParts, recipe: Recipe, go_on: Callable[[], bool]) -> None:
    """Decodes in parallel for as long as `go_on` allows. The rest is decoded when first drawn."""

    def prepare(sample: Sample) -> None:
        if go_on():
            parts.cache[sample]

    with ThreadPoolExecutor(min(parts.hardware.cores, _MOST_THREADS)) as pool:
        list(pool.map(prepare, [*parts.train, *quick_samples(parts)]))
    if parts.tokens:
        for mirrored in (False, True) if recipe.flips != "none" else (False,):
            for sample in parts.train:
                if go_on():
                    parts.tokens.tokens(sample, mirrored)


def batches_from(parts: RunParts, step: int, size: int, seed: int) -> Generator[tuple[Tensor, Tensor]]:
    """The batches from `step` on. Each has its own seed, so a resumed run sees what it would have seen."""
    hardware = parts.hardware

    def cut(number: int) -> list[Tensor]:
        tensors = map(torch.from_numpy, parts.batches.cut(np.random.default_rng([seed, number]), size))
        return [tensor.pin_memory() if hardware.on_gpu else tensor for tensor in tensors]

    def finish(tensors: list[Tensor]) -> tuple[Tensor, Tensor]:
        return parts.batches.finish(*(tensor.to(hardware.device, non_blocking=True) for tensor in tensors))

    if not hardware.on_gpu:
        # Every core is busy with the network, so a loader thread would only stall it.
        yield from (finish(cut(number)) for number in count(step))
    threads = min(hardware.cores, _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        pending = deque(pool.submit(cut, number) for number in range(step, step + threads))
        for number in count(step + threads):
            pending.append(pool.submit(cut, number))
            yield finish(pending.popleft().result())
