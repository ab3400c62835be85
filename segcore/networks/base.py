"""What all networks share."""

from typing import Any

import timm
import torch
from torch import Tensor, nn

from segcore.networks.spec import NetworkSpec


class Network(nn.Module):
    """Normalises its input, so that weights and normalisation cannot be parted."""

    mean: Tensor
    std: Tensor
    encoder: nn.Module
    multiple = 32
    """The input's sides must be multiples of this."""

    def __init__(self, spec: NetworkSpec, outputs: int, encoder_options: dict[str, Any]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(1, 3, 1, 1))
        self.register_buffer("std", torch.full((1, 3, 1, 1), 255.0))

    def normalise_for(self, encoder: str) -> None:
        """Use the statistics that the encoder was pretrained with."""
        for name in ("mean", "std"):
            values = torch.tensor(timm.get_pretrained_cfg_value(encoder, name))
            self.get_buffer(name).copy_(255 * values.view(1, 3, 1, 1))

    def normalise(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std

    def forward(self, images: Tensor) -> Tensor:
        return self.logits(self.normalise(images))

    def logits(self, normalised: Tensor) -> Tensor:
        raise NotImplementedError


class HeadedNetwork(Network):
    """A small decoder on one map of features. With the encoder frozen, those can be computed once."""

    decoder: nn.Module

    def features(self, normalised: Tensor) -> Tensor:
        """[N, channels, h, w]"""
        raise NotImplementedError

    def logits(self, normalised: Tensor) -> Tensor:
        logits: Tensor = self.decoder(self.features(normalised))
        return logits


def conv_block(inputs: int, outputs: int, kernel: int = 3, *, bias: bool = False) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=bias),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )
