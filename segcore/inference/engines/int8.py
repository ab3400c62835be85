"""Post-training int8 quantisation of a graph's convolutions and linear layers.

The result is a pure function of the float graph and the stored ranges, so a bundle is enough to rebuild it.
"""

import numpy as np

from segcore.inference.arrays import Floats
from segcore.inference.bundle import InputRange, Ranges
from segcore.inference.engines.layers import Layer, reroute
from segcore.inference.engines.rewrites import linear_as_convolution
from segcore.inference.engines.runtime import ops, ov


class RangesDoNotFit(Exception):
    pass


def check_ranges(ranges: Ranges, layers: dict[str, Layer]) -> None:
    for name, seen in ranges.items():
        if name not in layers or {len(seen.low), len(seen.high), len(seen.mean)} != {layers[name].channels}:
            raise RangesDoNotFit(name)


def quantise(layer: Layer, seen: InputRange, channels: slice) -> None:
    """Makes the layer compute in int8. It reads these `channels` of those that were `seen`."""
    node, (groups, _, inputs, _) = layer.node, layer.weights.shape
    low, high, mean = (np.array(part[channels], np.float32) for part in (seen.low, seen.high, seen.mean))
    # Each channel has a step of its own. The layer reads plain counts, and its weights carry the steps.
    step, zero = _input_steps(layer, low, high)
    counts = _counts(layer, step, zero)
    weights = layer.weights * step.reshape(groups, 1, inputs, 1)
    # Without VNNI, x86 sums pairs of products in 16 bits, which full 8-bit weights would overflow.
    levels = 127 if layer.is_depthwise else 63
    weight_step = np.maximum(np.abs(weights).max(axis=(2, 3), keepdims=True), 1e-12) / levels
    rounded = np.rint(weights / weight_step)

    is_linear = layer.kind == "MatMul" and layer.rank <= 4
    shape = [*node.get_input_shape(1), *([1, 1] if is_linear else [])]
    output_axes = 2 if layer.kind == "GroupConvolution" else 1
    step_shape = shape[:output_axes] + [1] * (len(shape) - output_axes)
    stored = ops.convert(ops.constant(rounded.astype(np.int8).reshape(shape)), np.float32)
    scaled = ops.multiply(stored, weight_step.astype(np.float32).reshape(step_shape))
    readers = node.output(0).get_target_inputs()
    if is_linear:
        node = linear_as_convolution(counts, scaled)
    else:
        reroute({node.input(0)}, counts)
        reroute({node.input(1)}, scaled)

    # Rounding the weights shifts each output's mean; a bias shifts it back.
    shift = ((weights - rounded * weight_step) * (mean / step).reshape(groups, 1, inputs, 1)).sum(axis=(2, 3))
    reroute(readers, ops.add(node, layer.along_channels(shift)))


def _counts(layer: Layer, step: Floats, zero: int) -> ov.Node:
    source, low, high = layer.node.input_value(0), np.float32(-zero), np.float32(255 - zero)
    if layer.kind == "MatMul":  # The CPU plugin takes limits for each channel only along axis 1.
        in_steps = ops.multiply(source, layer.along_channels(np.reciprocal(step)))
        return ops.fake_quantize(in_steps, low, high, low, high, 256)
    limits = layer.along_channels(low * step), layer.along_channels(high * step)
    return ops.fake_quantize(source, *limits, low, high, 256)


def _input_steps(layer: Layer, low: Floats, high: Floats) -> tuple[Floats, int]:
    """The size of one count in each channel, and the count that stands for zero in all of them."""
    low, high = np.minimum(low, 0), np.maximum(high, 0)
    span = np.maximum(high - low, 1e-6)
    # A channel that was nearly silent in calibration may not be so on other images.
    floor = np.median(span) / 4 + 1e-6

    def steps_around(zero: int) -> Floats:
        return np.asarray(np.maximum(np.maximum(high / (255 - zero), -low / max(zero, 1)), floor / 255))

    zero = int(np.clip(np.rint(255 * np.median(-low / span)), 1, 254)) if low.any() else 0
    # Where some channels are always positive and others always negative, no typical channel stands for all.
    if steps_around(zero).max() > 8 * steps_around(128).max():
        zero = 128
    step = steps_around(zero)
    if not layer.is_depthwise:
        # Meet halfway: a small step makes its channel's weights small too, and those share one scale.
        step = np.sqrt(step * step.max())
    return step, zero
