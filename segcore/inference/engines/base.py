"""What the predictor needs from whatever runs a network."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from segcore.inference.arrays import Bytes, Floats, Size


class Output(Protocol):
    """A network's logits for one tile, wherever they are held."""

    def logits(self) -> Floats:
        """[outputs, h, w] in main memory."""

    def mask(self, size: Size, ids: Bytes) -> Bytes | None:
        """The upsampled arg-max as class ids, if the device can do that faster than the CPU."""


@dataclass(frozen=True)
class HostOutput:
    values: Floats

    def logits(self) -> Floats:
        return self.values

    def mask(self, size: Size, ids: Bytes) -> None:
        return None


class Engine(ABC):
    name: str
    precision: str
    max_batch: int = 1
    """How many tiles are worth running together."""

    @abstractmethod
    def run(self, tiles: Sequence[Bytes]) -> Sequence[Output]:
        """Runs RGB tiles [H, W, 3] of one size. Any thread may call it."""
