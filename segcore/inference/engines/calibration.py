"""What int8 needs to know of a graph: which layers to try, and the values that they see."""

from collections.abc import Iterable

import numpy as np

from segcore.inference.arrays import Bytes
from segcore.inference.bundle import InputRange, Ranges
from segcore.inference.engines.compiled import compile_for_pixels
from segcore.inference.engines.layers import layers
from segcore.inference.engines.runtime import ops, ov

_NARROW_LAYERS = 3
"""A MobileNet's stem and first block have too few channels to gain from int8."""


def layer_choices(graph: ov.Model) -> list[list[str]]:
    """Sets of layers to quantise, from the fastest to the safest."""
    found = layers(graph)
    # Gates on pooled features cost nothing in float.
    names = [name for name, layer in found.items() if not layer.is_pooled]
    # Errors in early layers grow the most, and the last layer gives the logits.
    late = names[len(names) // 4 : -1]
    dense = [name for name in late if not found[name].is_depthwise]
    is_mobile = any(layer.is_depthwise for layer in found.values())
    choices = [names[_NARROW_LAYERS:-1] if is_mobile else names, late, dense, dense[len(dense) // 2 :]]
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
    request = compile_for_pixels(probed)
    seen = np.stack([request.infer([tile[None]])[0] for tile in tiles])
    ranges, start = {}, 0
    for name, layer in found.items():
        low, high, mean = np.split(seen[:, start : start + 3 * layer.channels], 3, axis=1)
        ranges[name] = InputRange(
            low=low.min(0).tolist(), high=high.max(0).tolist(), mean=mean.mean(0).tolist()
        )
        start += 3 * layer.channels
    return ranges
