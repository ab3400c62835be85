"""The CPU engine: a graph compiled by OpenVINO."""

import threading
from collections.abc import Sequence

import numpy as np

from segcore.inference.arrays import Bytes, Size
from segcore.inference.engines.base import Engine, HostOutput, Output
from segcore.inference.engines.runtime import core, ov
from segcore.inference.manifest import Precision

SETTINGS = {
    "PERFORMANCE_HINT": "LATENCY",
    # Some processors would otherwise switch to bfloat16, and serve other masks than were scored.
    "INFERENCE_PRECISION_HINT": "f32",
    "ENABLE_CPU_PINNING": "NO",
}


class CompiledEngine(Engine):
    """Tiles of the usual size run on code made for that size. All others share one general compilation."""

    name = "openvino"

    def __init__(self, graph: ov.Model, precision: Precision, usual_size: Size | None) -> None:
        self.precision = precision
        self.graph = graph
        self.usual_size = usual_size
        self._requests = {usual_size: self._compile(usual_size)}
        self._lock = threading.Lock()

    def run(self, tiles: Sequence[Bytes]) -> list[Output]:
        return [self._run_one(tile) for tile in tiles]

    def _run_one(self, tile: Bytes) -> Output:
        size = self.usual_size if tile.shape[1::-1] == self.usual_size else None
        batch = np.require(tile[None], requirements=["C", "W"])
        with self._lock:
            if size not in self._requests:
                self._requests[size] = self._compile(size)
            return HostOutput(self._requests[size].infer(ov.Tensor(batch, shared_memory=True))[0][0])

    def _compile(self, size: Size | None) -> ov.InferRequest:
        return core().compile_model(for_pixels(self.graph, size), "CPU", SETTINGS).create_infer_request()


def for_pixels(graph: ov.Model, size: Size | None) -> ov.Model:
    """A copy of the graph that takes uint8 [1, H, W, 3], of one size or of any."""
    graph = graph.clone()
    if size:
        graph.reshape([1, 3, size[1], size[0]])
    steps = ov.preprocess.PrePostProcessor(graph)
    steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    steps.input().model().set_layout(ov.Layout("NCHW"))
    return steps.build()
