"""A network run by PyTorch as it is: for validation during training, and the base of the CUDA engine."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from segcore.inference.arrays import Bytes, Floats, Size
from segcore.inference.engines.base import Engine, Output

_MAX_UPSAMPLED_VALUES = 1 << 27
_GPU_THREAD = ThreadPoolExecutor(1, "gpu")
"""cuDNN plans each convolution anew in every thread that runs it."""


@dataclass(frozen=True)
class TensorOutput:
    values: Tensor
    upsample_on_device: bool

    def logits(self) -> Floats:
        return self.values.to(torch.float32, memory_format=torch.contiguous_format).contiguous().cpu().numpy()

    def mask(self, size: Size, ids: Bytes) -> Bytes | None:
        width, height = size
        if not self.upsample_on_device or len(ids) * width * height > _MAX_UPSAMPLED_VALUES:
            return None
        upsampled = nn.functional.interpolate(self.values[None].float(), (height, width), mode="bilinear")
        return torch.from_numpy(ids).to(self.values.device)[upsampled[0].argmax(dim=0)].cpu().numpy()


class EagerEngine(Engine):
    """Runs the network on the device that holds it, and leaves its weights and its mode as they were."""

    name = "pytorch"
    precision = "float"

    def __init__(self, network: nn.Module, *, upsample_on_device: bool | None = None) -> None:
        self.network = network
        self.device = next(network.parameters()).device
        on_gpu = self.device.type == "cuda"
        self.upsample_on_device = on_gpu if upsample_on_device is None else upsample_on_device
        self._lock = threading.Lock()

    def run(self, tiles: Sequence[Bytes]) -> list[Output]:
        batch = torch.from_numpy(np.stack(tiles)).to(self.device)
        logits = _GPU_THREAD.submit(self._in_turn, batch).result() if batch.is_cuda else self._in_turn(batch)
        return [TensorOutput(values, self.upsample_on_device) for values in logits]

    def _in_turn(self, batch: Tensor) -> Tensor:
        with self._lock, torch.no_grad():
            return self._infer(batch)

    def _infer(self, batch: Tensor) -> Tensor:
        training = [module for module in self.network.modules() if module.training]
        try:
            for module in training:
                module.training = False
            # Permuting [N, H, W, 3] gives channels-last memory with no copy.
            logits: Tensor = self.network(batch.permute(0, 3, 1, 2).float())
        finally:
            for module in training:
                module.training = True
        return logits
