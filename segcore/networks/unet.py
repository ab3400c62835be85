"""The U-Net of the published recipes, on its own encoder or any convolutional one from timm."""

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from segcore.networks.base import Network, conv_block
from segcore.networks.encoders import feature_encoder
from segcore.networks.spec import PLAIN_ENCODER, NetworkSpec

_PLAIN_CHANNELS = [64, 128, 256, 512, 512]
# The channels that an up step gives, from the coarsest on. A last step that has no skip gives half.
_UP_CHANNELS = [256, 128, 64, 64, 64]


def _double_block(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(conv_block(inputs, outputs, bias=True), conv_block(outputs, outputs, bias=True))


class _PlainEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList(_double_block(*pair) for pair in pairwise([3, *_PLAIN_CHANNELS]))

    def forward(self, images: Tensor) -> list[Tensor]:
        features = [self.stages[0](images)]
        for stage in self.stages[1:]:
            features.append(stage(F.max_pool2d(features[-1], 2)))
        return features


class _UpStep(nn.Module):
    def __init__(self, inputs: int, skip: int, outputs: int) -> None:
        super().__init__()
        self.up = nn.ConvTranspose2d(inputs, outputs, 2, stride=2)
        self.block = _double_block(outputs + skip, outputs)

    def forward(self, coarse: Tensor, skips: list[Tensor]) -> Tensor:
        merged: Tensor = self.block(torch.cat([self.up(coarse), *skips], dim=1))
        return merged


class UNet(Network):
    def __init__(self, spec: NetworkSpec, outputs: int, encoder_options: dict[str, Any]) -> None:
        super().__init__(spec, outputs, encoder_options)
        if spec.encoder == PLAIN_ENCODER:
            self.encoder, channels, strides = _PlainEncoder(), _PLAIN_CHANNELS, [1, 2, 4, 8, 16]
        else:
            self.encoder, channels, strides = feature_encoder(spec.encoder, encoder_options)
        *skips, inputs = channels
        self.steps = nn.ModuleList()
        for step in range(strides[-1].bit_length() - 1):
            skip = skips.pop() if skips else 0
            width = _UP_CHANNELS[step] if skip else _UP_CHANNELS[step] // 2
            self.steps.append(_UpStep(inputs, skip, width))
            inputs = width
        self.head = nn.Conv2d(inputs, outputs, 1)

    def logits(self, normalised: Tensor) -> Tensor:
        merged, *skips = self.encoder(normalised)[::-1]
        for index, step in enumerate(self.steps):
            merged = step(merged, skips[index : index + 1])
        logits: Tensor = self.head(merged)
        return logits
