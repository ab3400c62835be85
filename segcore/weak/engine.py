"""A network that was trained on tags, run by PyTorch so that it can give its evidence."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from segcore.inference.arrays import Bytes, Floats
from segcore.inference.bundle import load_network
from segcore.inference.engines.base import Engine
from segcore.training.hardware import detect_hardware
from segcore.weak.base import TagNetwork
from segcore.weak.evidence import Evidence


class ExplainingEngine(Engine):
    name = "pytorch"
    precision = "float"

    def __init__(self, network: TagNetwork) -> None:
        self.plain = network
        self.network: TagNetwork = network.for_explaining().to(memory_format=torch.channels_last)
        self._lock = threading.Lock()

    @classmethod
    def load(cls, bundle: Path, member: int, device: str) -> Self:
        network = load_network(bundle, member)
        assert isinstance(network, TagNetwork)
        return cls(network.to(detect_hardware(device).device))

    @torch.no_grad()
    def run(self, tiles: Sequence[Bytes]) -> list[Evidence]:
        with self._lock:
            return [self.network.explain(self.as_input(tile)) for tile in tiles]

    @torch.no_grad()
    def tag_scores(self, tile: Bytes) -> Floats:
        features = self.plain.features(self.plain.normalise(self.as_input(tile)))
        return self.plain.decoder.tag_logits(features)[0].sigmoid().cpu().numpy()

    def as_input(self, tile: Bytes) -> Tensor:
        return torch.from_numpy(tile.copy())[None].to(self.network.mean.device).permute(0, 3, 1, 2).float()
