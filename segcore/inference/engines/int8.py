"""Post-training int8 quantisation of a graph's convolutions and linear layers.

The result is a pure function of the float graph and the stored ranges, so a bundle is enough to rebuild it.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from segcore.inference.arrays import Bytes, Floats
from segcore.inference.bundle import InputRange, Ranges
from segcore.inference.engines.compiled import SETTINGS, for_pixels
from segcore.inference.engines.runtime import core, ops, ov


class RangesDoNotFit(Exception):
    pass


@dataclass(frozen=True)
class Layer:
    node: ov.Node
    weights: Floats
    """[groups, outputs of a group, inputs of a group, taps]"""
    channel_axis: int

    @property
    def is_depthwise(self) -> bool:
        return bool(self.weights.shape[2] == 1)

    @property
    def is_pooled(self) -> bool:
        return bool(self.node.get_input_partial_shape(0).is_static)

    @property
    def rank(self) -> int:
        return len(self.node.get_input_partial_shape(0))

    def along_channels(self, values: Floats) -> ov.Node:
        shape = [-1 if axis == self.channel_axis else 1 for axis in range(self.rank)]
        return ops.constant(values.astype(np.float32).reshape(shape))


def layers(graph: ov.Model) -> dict[str, Layer]:
    """The layers with weights, from input to output, named by place and shape: OpenVINO's names vary."""
    found: dict[str, Layer] = {}
    for node in _inputs_first(graph):
        kind = node.get_type_name()
        if kind not in {"Convolution", "GroupConvolution", "MatMul"}:
            continue
        constant = node.input_value(1).get_node()
        if constant.get_type_name() != "Constant" or (kind == "MatMul" and not node.get_transpose_b()):
            continue
        weights = constant.data if kind == "GroupConvolution" else constant.data[None]
        weights = weights.reshape(*weights.shape[:3], -1)
        axis = len(node.get_input_partial_shape(0)) - 1 if kind == "MatMul" else 1
        found[f"{len(found)}:{'x'.join(map(str, weights.shape))}"] = Layer(node, weights, axis)
    return found


def layer_choices(graph: ov.Model) -> list[list[str]]:
    """Sets of layers to quantise, from the fastest to the safest."""
    found = layers(graph)
    # Gates on pooled features cost nothing in float.
    names = [name for name, layer in found.items() if not layer.is_pooled]
    # Errors in early layers grow the most, and the last layer gives the logits.
    late = names[len(names) // 4 : -1]
    dense = [name for name in late if not found[name].is_depthwise]
    choices = [late, dense, dense[len(dense) // 2 :]]
    # In a MobileNet the first quarter of the layers gave three quarters of the error for 2% of the time.
    if not any(layer.is_depthwise for layer in found.values()):
        choices.insert(0, names)
    return [names for index, names in enumerate(choices) if names and names not in choices[:index]]


def calibrate(graph: ov.Model, tiles: Iterable[Bytes]) -> Ranges:
    """The range of every layer's input over the tiles."""
    graph = graph.clone()
    found = layers(graph)
    probes = [
        reduce(layer.node.input_value(0), [axis for axis in range(layer.rank) if axis != layer.channel_axis])
        for layer in found.values()
        for reduce in (ops.reduce_min, ops.reduce_max, ops.reduce_mean)
    ]
    probed = ov.Model([ops.concat(probes, 0)], graph.get_parameters())
    request = core().compile_model(for_pixels(probed, None), "CPU", SETTINGS).create_infer_request()
    seen = np.stack([request.infer([tile[None]])[0] for tile in tiles])
    ranges, start = {}, 0
    for name, layer in found.items():
        channels = layer.weights.shape[0] * layer.weights.shape[2]
        low, high, mean = np.split(seen[:, start : start + 3 * channels], 3, axis=1)
        ranges[name] = InputRange(
            low=low.min(0).tolist(), high=high.max(0).tolist(), mean=mean.mean(0).tolist()
        )
        start += 3 * channels
    return ranges


def quantise(graph: ov.Model, ranges: Ranges) -> ov.Model:
    """A copy of the graph in which the layers that have a range compute in int8."""
    graph = graph.clone()
    found = layers(graph)
    for name, seen in ranges.items():
        if name not in found:
            raise RangesDoNotFit(name)
        groups, _, inputs, _ = found[name].weights.shape
        if not len(seen.low) == len(seen.high) == len(seen.mean) == groups * inputs:
            raise RangesDoNotFit(name)
        _quantise_layer(found[name], seen)
    graph.validate_nodes_and_infer_types()
    return graph


def _quantise_layer(layer: Layer, seen: InputRange) -> None:
    node, (groups, _, inputs, _) = layer.node, layer.weights.shape
    step, zero = _input_steps(layer, seen)
    # Each channel has a step of its own. The layer reads plain counts, and its weights carry the steps.
    low, high = np.float32(-zero), np.float32(255 - zero)
    if layer.channel_axis == 1:
        limits = layer.along_channels(low * step), layer.along_channels(high * step)
        counts = ops.fake_quantize(node.input_value(0), *limits, low, high, 256)
    else:  # The CPU plugin takes limits for each channel only along axis 1.
        in_steps = ops.multiply(node.input_value(0), layer.along_channels(np.reciprocal(step)))
        counts = ops.fake_quantize(in_steps, low, high, low, high, 256)
    weights = layer.weights * step.reshape(groups, 1, inputs, 1)
    # Without VNNI, x86 sums pairs of products in 16 bits, which full 8-bit weights would overflow.
    levels = 127 if layer.is_depthwise else 63
    weight_step = np.maximum(np.abs(weights).max(axis=(2, 3), keepdims=True), 1e-12) / levels
    rounded = np.rint(weights / weight_step)

    shape = list(node.get_input_shape(1))
    output_axes = 2 if node.get_type_name() == "GroupConvolution" else 1
    step_shape = shape[:output_axes] + [1] * (len(shape) - output_axes)
    stored = ops.convert(ops.constant(rounded.astype(np.int8).reshape(shape)), np.float32)
    scaled = ops.multiply(stored, weight_step.astype(np.float32).reshape(step_shape))
    node.input(0).replace_source_output(counts.output(0))
    node.input(1).replace_source_output(scaled.output(0))

    # Rounding the weights shifts each output's mean; a bias shifts it back.
    mean_counts = (np.array(seen.mean, np.float32) / step).reshape(groups, 1, inputs, 1)
    shift = ((weights - rounded * weight_step) * mean_counts).sum(axis=(2, 3))
    readers = node.output(0).get_target_inputs()
    corrected = ops.add(node, layer.along_channels(shift))
    for reader in readers:
        reader.replace_source_output(corrected.output(0))


def _input_steps(layer: Layer, seen: InputRange) -> tuple[Floats, int]:
    """The size of one count in each channel, and the count that stands for zero in all of them."""
    low, high = np.minimum(np.array(seen.low, np.float32), 0), np.maximum(np.array(seen.high, np.float32), 0)
    span = np.maximum(high - low, 1e-6)
    # A channel that was nearly silent in calibration may not be so on other images.
    floor = np.median(span) / 4 + 1e-6
    zero = int(np.clip(np.rint(255 * np.median(-low / span)), 1, 254)) if low.any() else 0
    step = np.maximum(np.maximum(high / (255 - zero), -low / max(zero, 1)), floor / 255)
    if not layer.is_depthwise:
        # Meet halfway: a small step makes its channel's weights small too, and those share one scale.
        step = np.sqrt(step * step.max())
    return step, zero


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
