"""A light feature pyramid: the decoder of the automatic recipe."""

from itertools import pairwise
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from segcore.networks.base import Network, conv_block
from segcore.networks.encoders import feature_encoder
from segcore.networks.spec import NetworkSpec


class PyramidNetwork(Network):
    """Sums features from coarse to fine. Finer levels are narrower, since each costs four times as much."""

    def __init__(self, spec: NetworkSpec, outputs: int, encoder_options: dict[str, Any]) -> None:
        super().__init__(spec, outputs, encoder_options)
        self.encoder, channels, strides = feature_encoder(spec.encoder, encoder_options, 2**spec.depth)
        levels = [level for level in zip(channels, strides, strict=True) if level[1] >= spec.output_stride][
            ::-1
        ]
        widths = [max(16, spec.width * min(stride, 8) // 8) for _, stride in levels]
        self.lateral = nn.ModuleList(
            nn.Sequential(nn.Conv2d(count, width, 1, bias=False), nn.BatchNorm2d(width))
            for (count, _), width in zip(levels, widths, strict=True)
        )
        self.mix = nn.ModuleList(conv_block(width, width) for width in widths)
        self.narrow = nn.ModuleList(
            nn.Conv2d(coarse, fine, 1, bias=False) if coarse != fine else nn.Identity()
            for coarse, fine in pairwise(widths)
        )
        self.head = nn.Conv2d(widths[-1], outputs, 1)

    def logits(self, normalised: Tensor) -> Tensor:
        features = self.encoder(normalised)[::-1]
        merged = self.mix[0](self.lateral[0](features[0]))
        for level, narrow in enumerate(self.narrow, start=1):
            coarse = F.interpolate(narrow(merged), scale_factor=2.0, mode="bilinear")
            merged = self.mix[level](self.lateral[level](features[level]) + coarse)
        logits: Tensor = self.head(merged)
        return logits
