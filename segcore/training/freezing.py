"""Freezing an encoder's first layers: the backward pass is dearest there, and has least to teach."""

import torch
from torch import Tensor, nn

from segcore.networks.base import Network

_PROBE_SIDE = 128


def freeze_early_layers(network: Network, stride: int) -> list[nn.Module]:
    """Freezes and returns the encoder's layers that run before its maps get coarser than `stride`.

    They are found by running the network, so this holds for any encoder, whatever its layers are called.
    """
    sides: list[tuple[nn.Module, int]] = []

    def note(layer: nn.Module, _: object, output: Tensor) -> None:
        # Only convolutions mark a change of stride. Those on pooled 1x1 maps gate a stage and belong to it.
        changes_stride = isinstance(layer, nn.Conv2d) and output.shape[-1] > 1
        sides.append((layer, output.shape[-1] if changes_stride else _PROBE_SIDE))

    layers = [layer for layer in network.encoder.modules() if list(layer.parameters(recurse=False))]
    hooks = [layer.register_forward_hook(note) for layer in layers]
    with torch.no_grad():
        network.eval()(network.mean.expand(1, 3, _PROBE_SIDE, _PROBE_SIDE))
    for hook in hooks:
        hook.remove()
    first_coarse = next((at for at, (_, side) in enumerate(sides) if side * stride < _PROBE_SIDE), len(sides))
    return [layer.requires_grad_(False) for layer, _ in sides[:first_coarse]]
