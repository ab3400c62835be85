"""The CPU engine: a graph compiled by OpenVINO."""

import threading
from collections.abc import Sequence

import numpy as np

from segcore.inference.arrays import Bytes, Size
from segcore.inference.bundle import Ranges
from segcore.inference.engines.base import Engine, HostOutput, Output
from segcore.inference.engines.int8 import check_ranges, quantise
from segcore.inference.engines.layers import layers
from segcore.inference.engines.rewrites import fold_upsampling, normalise_as_stored, quantise_early
from segcore.inference.engines.runtime import core, ov

SETTINGS = {
    "PERFORMANCE_HINT": "LATENCY",
    # Some processors would otherwise switch to bfloat16, and serve other masks than were scored.
    "INFERENCE_PRECISION_HINT": "f32",
    "ENABLE_CPU_PINNING": "NO",
}


class CompiledEngine(Engine):
    """Tiles of the usual size run on code made for that size. All others share one general compilation."""

    name = "openvino"

    def __init__(self, graph: ov.Model, usual_size: Size | None, ranges: Ranges | None = None) -> None:
        """The layers that have a range compute in int8."""
        self.precision = "int8" if ranges else "float"
        self.graph = graph
        self._ranges = ranges or {}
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
        graph = self.graph.clone()
        if size:
            _fix_size(graph, size)
        found = layers(graph)
        check_ranges(self._ranges, found)
        for name, layer in found.items():
            for part, channels in fold_upsampling(layer):
                if name in self._ranges:
                    quantise(part, self._ranges[name], channels)
        # A copy leaves out the nodes that were replaced, which would still count as readers.
        graph = graph.clone()
        quantise_early(graph)
        return compile_for_pixels(graph)


def _fix_size(graph: ov.Model, size: Size) -> None:
    graph.reshape([1, 3, size[1], size[0]])
    # A transformer's position table is now resized while compiling, by code that heeds the converter's wrong
    # coefficient for antialiased bicubic resizing. PyTorch and OpenVINO's own kernel both use this one.
    for node in graph.get_ops():
        if node.get_type_name() == "Interpolate" and node.get_attributes()["mode"] == "bicubic_pillow":
            node.set_attribute("cube_coeff", -0.5)


def compile_for_pixels(graph: ov.Model) -> ov.InferRequest:
    """Changes the graph to take uint8 [1, H, W, 3], and compiles it."""
    graph.validate_nodes_and_infer_types()
    steps = ov.preprocess.PrePostProcessor(graph)
    steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    steps.input().model().set_layout(ov.Layout("NCHW"))
    graph = steps.build()
    normalise_as_stored(graph)
    return core().compile_model(graph, "CPU", SETTINGS).create_infer_request()
