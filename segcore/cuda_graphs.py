"""CUDA graphs: a whole pass of a network in one launch."""

import logging
import threading
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

logger = logging.getLogger(__name__)

RUNS_BEFORE_CAPTURE = 3
_MAX_GRAPHS = 8
_capturing = threading.Lock()
"""PyTorch allows one capture at a time in a process."""

_Shapes = tuple[torch.Size, ...]


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor


class Replayer:
    """Calls a function, and replays its kernels for input shapes that keep coming. For one thread at a time.

    The function must read no value back to the host, and autocast's cache must be off within it.
    """

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self._function = function
        self.recordings: dict[_Shapes, _Recording] = {}
        self._runs: Counter[_Shapes] = Counter()
        self._may_record = True

    def __call__(self, *inputs: Tensor) -> Tensor:
        if not inputs[0].is_cuda:
            return self._function(*inputs)
        shapes = tuple(tensor.shape for tensor in inputs)
        with torch.cuda.device(inputs[0].device):
            if self._may_record and shapes not in self.recordings:
                self._record_if_frequent(shapes, inputs)
            if not (recording := self.recordings.get(shapes)):
                return self._function(*inputs)
            for kept, given in zip(recording.inputs, inputs, strict=True):
                kept.copy_(given)
            recording.graph.replay()
            # Any graph's next replay may overwrite this tensor.
            return recording.output.clone()

    def _record_if_frequent(self, shapes: _Shapes, inputs: tuple[Tensor, ...]) -> None:
        self._runs[shapes] += 1
        if self._runs[shapes] > RUNS_BEFORE_CAPTURE:
            try:
                self.recordings[shapes] = self._record([tensor.clone() for tensor in inputs])
                self._may_record = len(self.recordings) < _MAX_GRAPHS
            except RuntimeError as error:
                logger.warning("This network cannot be recorded as a CUDA graph, so it is slower: %s", error)
                self._may_record = False

    def _record(self, inputs: list[Tensor]) -> _Recording:
        graph, stream = torch.cuda.CUDAGraph(), _capture_stream(inputs[0].device)
        # The graphs never run at once, so they share their working memory.
        pool = next((recording.graph.pool() for recording in self.recordings.values()), None)
        stream.wait_stream(torch.cuda.current_stream())
        with _capturing, torch.cuda.stream(stream):
            self._function(*inputs)  # Makes this stream's handles and workspaces; a capture may not.
            # Other threads copy to and from the device meanwhile, which the default mode would forbid.
            with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
                output = self._function(*inputs)
        return _Recording(graph, inputs, output)


@cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    """Graphs share memory only if one stream records them. PyTorch's own serves only one device."""
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
