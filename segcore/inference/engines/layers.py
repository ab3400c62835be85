"""The convolutions and linear layers of an OpenVINO graph."""

from dataclasses import dataclass

import numpy as np

from segcore.inference.arrays import Floats
from segcore.inference.engines.runtime import ops, ov


@dataclass(frozen=True)
class Layer:
    node: ov.Node

    @property
    def kind(self) -> str:
        return str(self.node.get_type_name())

    @property
    def weights(self) -> Floats:
        """[groups, outputs of a group, inputs of a group, taps]"""
        weights: Floats = self.node.input_value(1).get_node().data
        weights = weights if self.kind == "GroupConvolution" else weights[None]
        return weights.reshape(*weights.shape[:3], -1)

    @property
    def channels(self) -> int:
        """Of its input."""
        return int(self.weights.shape[0] * self.weights.shape[2])

    @property
    def is_depthwise(self) -> bool:
        return bool(self.weights.shape[2] == 1)

    @property
    def is_pooled(self) -> bool:
        """In a graph for any size, only a pooled input has a fixed shape."""
        return bool(self.node.get_input_partial_shape(0).is_static)

    @property
    def rank(self) -> int:
        return len(self.node.get_input_partial_shape(0))

    @property
    def channel_axis(self) -> int:
        return self.rank - 1 if self.kind == "MatMul" else 1

    def along_channels(self, values: Floats) -> ov.Node:
        shape = [-1 if axis == self.channel_axis else 1 for axis in range(self.rank)]
        return ops.constant(values.astype(np.float32).reshape(shape))


def layers(graph: ov.Model) -> dict[str, Layer]:
    """The layers with weights, from input to output, named by place and shape: OpenVINO's names vary."""
    found = [Layer(node) for node in _inputs_first(graph) if _has_weights(node)]
    return {f"{place}:{'x'.join(map(str, layer.weights.shape))}": layer for place, layer in enumerate(found)}


def reroute(readers: set[ov.Input], source: ov.Node) -> None:
    for reader in readers:
        reader.replace_source_output(source.output(0))


def _has_weights(node: ov.Node) -> bool:
    kind = node.get_type_name()
    is_layer = kind in {"Convolution", "GroupConvolution"} or (kind == "MatMul" and node.get_transpose_b())
    return bool(is_layer and node.input_value(1).get_node().get_type_name() == "Constant")


def _inputs_first(graph: ov.Model) -> list[ov.Node]:
    """Depth first from the result: an order that depends on the graph's structure alone."""
    order, visited = [], set()
    stack = [(graph.get_results()[0], False)]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            order.append(node)
        elif node.get_name() not in visited:
            visited.add(node.get_name())
            stack.append((node, True))
            stack.extend((source.get_node(), False) for source in reversed(node.input_values()))
    return order
