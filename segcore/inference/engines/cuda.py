"""The GPU engine: half precision, channels-last, batches and CUDA graphs."""

import torch
from torch import Tensor, nn

from segcore.cuda_graphs import Replayer
from segcore.half_precision import half_precision
from segcore.inference.engines.eager import EagerEngine


class CudaEngine(EagerEngine):
    name = "cuda"
    precision = "float16"
    max_batch = 8

    def __init__(self, network: nn.Module, device: str) -> None:
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
                layer.half()  # Autocast would otherwise convert these weights in every run.
        super().__init__(network, upsample_on_device=True)
        self.replayer = Replayer(self._in_half_precision)

    def _infer(self, batch: Tensor) -> Tensor:
        logits = self.replayer(batch)
        if batch.is_cuda:
            # Kernels run after their launch returns, and callers time the network by this call.
            torch.cuda.current_stream(self.device).synchronize()
        return logits

    def _in_half_precision(self, batch: Tensor) -> Tensor:
        with half_precision(self.device.type):
            return super()._infer(batch)
