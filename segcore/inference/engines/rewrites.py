"""Faster forms of a layer that compute the same values."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from segcore.inference.arrays import Floats
from segcore.inference.engines.layers import Layer, reroute
from segcore.inference.engines.runtime import ops, ov

_CHANNELS_FIRST, _CHANNELS_LAST = [0, 3, 1, 2], [0, 2, 3, 1]
_PLAIN_3X3 = {"strides": [1, 1], "dilations": [1, 1], "pads_begin": [1, 1], "pads_end": [1, 1]}
_NEAREST = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
# [output pixel, coarse tap, fine tap]: of a pixel's three fine neighbours, two repeat one coarse value.
_MERGED_TAPS = np.array([[[1, 1, 0], [0, 0, 1]], [[1, 0, 0], [0, 1, 1]]], np.float32)


class Part(NamedTuple):
    """A layer that stands for another, over some of its input channels."""

    layer: Layer
    channels: slice


def fold_upsampling(layer: Layer) -> list[Part]:
    """Moves a 3x3 convolution in front of the nearest-neighbour doubling that feeds it, as in a U-Net.

    There it is a 2x2 convolution for each of the four pixels that one becomes: 4/9 of the operations.
    Channels that were joined to the doubled ones keep a 3x3 convolution. Any other layer is left as it is.
    """
    node, whole = layer.node, [Part(layer, slice(None))]
    if (
        layer.kind != "Convolution"
        or not _has(node, _PLAIN_3X3)
        or list(node.get_input_shape(1))[2:] != [3, 3]
    ):
        return whole
    source = _source(node)
    is_joined = source.get_type_name() == "Concat" and source.get_axis() == 1
    doubled, *skips = source.input_values() if is_joined else [node.input_value(0)]
    if not _doubles(doubled.get_node()):
        return whole

    weights, count = node.input_value(1).get_node().data, doubled.get_shape()[1]
    merged = np.einsum("ary,bsx,oiyx->aboirs", _MERGED_TAPS, _MERGED_TAPS, weights[:, :count], optimize=True)
    coarse = _convolve(doubled.get_node().input_value(0), merged.reshape(-1, count, 2, 2), padding=1)
    # Each 2x2 window gives the four fine pixels around its centre, so the outermost lie outside the image.
    result = ops.slice(ops.depth_to_space(coarse, "blocks_first", 2), [1, 1], [-1, -1], [1, 1], [2, 3])
    parts = [Part(Layer(coarse), slice(count))]
    if skips:
        fine = _convolve(
            ops.concat(skips, 1) if skips[1:] else skips[0], weights[:, count:].copy(), padding=1
        )
        result = ops.add(fine, result)
        parts.append(Part(Layer(fine), slice(count, None)))
    reroute(node.output(0).get_target_inputs(), result)
    return parts


def linear_as_convolution(tokens: ov.Node, weights: ov.Node) -> ov.Node:
    """Without VNNI, a linear layer gains from int8 only in the form of a 1x1 convolution."""
    rank = len(tokens.get_output_partial_shape(0))
    added = np.arange(1, 5 - rank)
    # Convolutions keep their channels last in memory, so neither transposition need move anything.
    image = ops.transpose(ops.unsqueeze(tokens, added) if rank < 4 else tokens, _CHANNELS_FIRST)
    result = ops.transpose(_convolve(image, weights, padding=0), _CHANNELS_LAST)
    return ops.squeeze(result, added) if rank < 4 else result


def quantise_early(graph: ov.Model) -> None:
    """The forms above end by rearranging their result. If an int8 layer reads it, that is done on bytes.

    The steps up to the quantiser then follow the convolution directly, and are fused into it.
    """
    for node in graph.get_ordered_ops():
        if node.get_type_name() != "FakeQuantize":
            continue
        steps = [node]
        while _is_pointwise(last := _source(steps[0])) and _has_one_reader(last):
            steps.insert(0, last)
        if not last.inputs() or not _has_one_reader(last):
            continue
        first, readers = _source(last), node.output(0).get_target_inputs()
        kinds = first.get_type_name(), last.get_type_name()
        if kinds == ("DepthToSpace", "Slice") and _has(first, {"mode": "blocks_first"}):
            _move_after(_source(first), steps, lambda values: np.tile(values, (1, 4, 1, 1)))
            reroute(readers, _spread_bytes(node, first.get_input_shape(0)))
        elif kinds == ("Transpose", "Squeeze") and _source(first).get_type_name() == "Convolution":
            _move_after(_source(first), steps, lambda values: values.reshape(1, -1, 1, 1))
            reroute({first.input(0)}, node)
            reroute(readers, last)


def normalise_as_stored(graph: ov.Model) -> None:
    """Moves the pixels' transposition up to the first convolution, which keeps its channels last anyway.

    The graph must begin by turning bytes into floats, and then transposing them.
    """
    floats = _reader(graph.get_parameters()[0])
    steps = [_reader(floats)]
    while _has_one_reader(steps[-1]) and _is_pointwise(reader := _reader(steps[-1])):
        steps.append(reader)
    # At a free size, or before a quantiser, this would be slower.
    if len(steps) > 1 and not graph.is_dynamic() and _reader(steps[-1]).get_type_name() == "Convolution":
        readers = steps[-1].output(0).get_target_inputs()
        _move_after(floats, steps[1:], lambda values: values.reshape(1, 1, 1, -1))
        reroute(readers, ops.transpose(steps[-1], _CHANNELS_FIRST))


def _move_after(source: ov.Node, steps: list[ov.Node], rearrange: Callable[[Floats], Floats]) -> None:
    reroute({steps[0].input(0)}, source)
    for operand in (operand for step in steps for operand in step.inputs()[1:]):
        if (values := operand.get_source_output().get_node().data).size > 1:
            reroute({operand}, ops.constant(rearrange(values)))
    for step in steps:
        step.validate_and_infer_types()


def _spread_bytes(coarse: ov.Node, shape: ov.Shape) -> ov.Node:
    """The end of `fold_upsampling`, in runs of bytes. OpenVINO's DepthToSpace would move them one by one."""
    _, channels, rows, columns = shape
    pairs = ops.reshape(ops.transpose(coarse, _CHANNELS_LAST), [rows, columns, 2, channels // 2], False)
    pixels = ops.reshape(ops.transpose(pairs, [0, 2, 1, 3]), [1, 2 * rows, 2 * columns, -1], False)
    return ops.transpose(ops.slice(pixels, [1, 1], [-1, -1], [1, 1], [1, 2]), _CHANNELS_FIRST)


def _source(node: ov.Node) -> ov.Node:
    return node.input_value(0).get_node()


def _reader(node: ov.Node) -> ov.Node:
    return next(iter(node.output(0).get_target_inputs())).get_node()


def _has_one_reader(node: ov.Node) -> bool:
    return len(node.output(0).get_target_inputs()) == 1


def _is_pointwise(node: ov.Node) -> bool:
    operands = {source.get_node().get_type_name() for source in node.input_values()[1:]}
    return node.get_type_name() in {"Add", "Multiply", "Divide", "Relu", "Gelu"} and operands <= {"Constant"}


def _doubles(node: ov.Node) -> bool:
    if node.get_type_name() != "Interpolate" or not _has(node, _NEAREST):
        return False
    before, after = node.get_input_partial_shape(0), node.get_output_partial_shape(0)
    is_known = before.is_static and after.is_static
    return bool(is_known and np.array_equal(after.to_shape(), np.multiply(before.to_shape(), [1, 1, 2, 2])))


def _has(node: ov.Node, attributes: Mapping[str, object]) -> bool:
    found = node.get_attributes()
    return all(found[name] == value for name, value in attributes.items())


def _convolve(source: ov.Output | ov.Node, weights: Floats | ov.Node, padding: int) -> ov.Node:
    return ops.convolution(source, weights, [1, 1], [padding] * 2, [padding] * 2, [1, 1])
