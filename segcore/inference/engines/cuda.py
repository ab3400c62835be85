"""The GPU engine: half precision, channels-last, batches and CUDA graphs."""

import logging
import threading
from collections import Counter
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor, nn

from segcore.inference.engines.eager import EagerEngine

logger = logging.getLogger(__name__)

RUNS_BEFORE_CAPTURE = 3
_MAX_GRAPHS = 8
_capturing = threading.Lock()
"""PyTorch allows one capture at a time in a process."""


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
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
                layer.half()  # Autocast would otherwise convert these weights in every run.
        super().__init__(network, upsample_on_device=True)
        self.recordings: dict[torch.Size, _Recording] = {}
        self._runs: Counter[torch.Size] = Counter()
        self._may_record = True

    def _infer(self, batch: Tensor) -> Tensor:
        if not batch.is_cuda:
            return self._in_half_precision(batch)
        with torch.cuda.device(self.device):
            self._record_if_frequent(batch)
            if recording := self.recordings.get(batch.shape):
                recording.batch.copy_(batch)
                recording.graph.replay()
                # Any graph's next replay may overwrite this tensor while callers still upsample it.
                logits = recording.logits.clone()
            else:
                logits = self._in_half_precision(batch)
            # Kernels run after their launch returns, and callers time the network by this call.
            torch.cuda.current_stream().synchronize()
        return logits

    def _in_half_precision(self, batch: Tensor) -> Tensor:
        # A graph must not point at autocast's cached weights, which are freed when the block ends.
        with torch.autocast(self.device.type, torch.float16, cache_enabled=False):
            return super()._infer(batch)

    def _record_if_frequent(self, batch: Tensor) -> None:
        if not self._may_record or batch.shape in self.recordings:
            return
        self._runs[batch.shape] += 1
        if self._runs[batch.shape] > RUNS_BEFORE_CAPTURE:
            try:
                self.recordings[batch.shape] = self._record(batch.clone())
                self._may_record = len(self.recordings) < _MAX_GRAPHS
            except RuntimeError as error:
                logger.warning("This network cannot be recorded as a CUDA graph, so it is slower: %s", error)
                self._may_record = False

    def _record(self, batch: Tensor) -> _Recording:
        graph, stream = torch.cuda.CUDAGraph(), _capture_stream(self.device)
        # The graphs never run at once, so they share their working memory.
        pool = next((recording.graph.pool() for recording in self.recordings.values()), None)
        stream.wait_stream(torch.cuda.current_stream())
        with _capturing, torch.cuda.stream(stream):
            self._in_half_precision(batch)  # Makes this stream's handles and workspaces; a capture may not.
            # Other threads copy results off the device meanwhile, which the default mode would forbid.
            with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
                logits = self._in_half_precision(batch)
        return _Recording(graph, batch, logits)


@cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    """Graphs share memory only if one stream records them. PyTorch's own serves only one device."""
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
