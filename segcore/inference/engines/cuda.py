"""The GPU engine: half precision, channels-last, batches and CUDA graphs."""

from collections import Counter
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from segcore.inference.engines.eager import EagerEngine

_MAX_GRAPHS = 8
_RUNS_BEFORE_CAPTURE = 3


@dataclass(frozen=True)
class _Recording:
    graph: torch.cuda.CUDAGraph
    batch: Tensor
    logits: Tensor


class CudaEngine(EagerEngine):
    """A batch shape that keeps coming is recorded as a CUDA graph, which replays with one launch."""

    name = "cuda"
    precision = "float16"
    max_batch = 8

    def __init__(self, network: nn.Module, device: str) -> None:
        super().__init__(network.to(device, memory_format=torch.channels_last))  # type: ignore[call-overload]
        self._runs: Counter[torch.Size] = Counter()
        self._recordings: dict[torch.Size, _Recording] = {}

    def _infer(self, batch: Tensor) -> Tensor:
        recording = self._recordings.get(batch.shape)
        if recording is None:
            if not self._is_worth_recording(batch):
                return self._in_half_precision(batch)
            recording = self._recordings[batch.shape] = self._record(batch)
        recording.batch.copy_(batch)
        recording.graph.replay()
        # The next replay overwrites this tensor while callers still upsample it.
        return recording.logits.clone()

    def _in_half_precision(self, batch: Tensor) -> Tensor:
        # A graph must not point at autocast's cached weights, which are freed when the block ends.
        with torch.autocast(self.device.type, torch.float16, cache_enabled=False):
            return super()._infer(batch)

    def _is_worth_recording(self, batch: Tensor) -> bool:
        if not batch.is_cuda or len(self._recordings) >= _MAX_GRAPHS:
            return False
        self._runs[batch.shape] += 1
        return self._runs[batch.shape] > _RUNS_BEFORE_CAPTURE

    def _record(self, batch: Tensor) -> _Recording:
        graph, fixed = torch.cuda.CUDAGraph(), batch.clone()
        self._in_half_precision(fixed)  # Makes this thread's cuDNN and cuBLAS handles, as a capture may not.
        # Other threads copy results off the device meanwhile, which the default mode would forbid.
        with torch.cuda.device(self.device), torch.cuda.graph(graph, capture_error_mode="thread_local"):
            logits = self._in_half_precision(fixed)
        return _Recording(graph, fixed, logits)
