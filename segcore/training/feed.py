"""Keeps the training device supplied with batches."""

from collections.abc import Generator
from itertools import count

import numpy as np
import torch
from torch import Tensor

from segcore.read_ahead import read_ahead
from segcore.training.course import Parts


def batches_from(parts: Parts, step: int, size: int, seed: int) -> Generator[tuple[Tensor, Tensor]]:
    """The batches from `step` on. Each has its own seed, so a resumed run sees what it would have seen."""
    hardware = parts.hardware

    def cut(number: int) -> list[Tensor]:
        tensors = map(torch.from_numpy, parts.batches.cut(np.random.default_rng([seed, number]), size))
        return [tensor.pin_memory() if hardware.on_gpu else tensor for tensor in tensors]

    # On a CPU every core is busy with the network, so a loader thread would only stall it.
    numbers = count(step)
    for tensors in (
        read_ahead(cut, numbers, hardware.loader_threads) if hardware.on_gpu else map(cut, numbers)
    ):
        yield parts.batches.finish(*(tensor.to(hardware.device, non_blocking=True) for tensor in tensors))
