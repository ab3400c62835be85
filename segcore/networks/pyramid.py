"""A light feature pyramid: the decoder of the automatic recipe."""

from itertools import pairwise
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from segcore.networks.base import Network, conv_block
from segcore.networks.encoders import feature_encoder
from segcore.networks.spec import NetworkSpec

_RARE_LOGIT = -4.0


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
        self.head = (
            DetailHead(widths[-1], levels[-1][1], outputs)
            if spec.output_stride == 1
            else nn.Conv2d(widths[-1], outputs, 1)
        )

    def logits(self, normalised: Tensor) -> Tensor:
        features = self.encoder(normalised)[::-1]
        merged = self.mix[0](self.lateral[0](features[0]))
        for level, narrow in enumerate(self.narrow, start=1):
            coarse = F.interpolate(narrow(merged), scale_factor=2.0, mode="bilinear")
            merged = self.mix[level](self.lateral[level](features[level]) + coarse)
        logits: Tensor = (
            self.head(merged, normalised) if isinstance(self.head, DetailHead) else self.head(merged)
        )
        return logits


class DetailHead(nn.Module):
    """A logit for every pixel, from the pyramid and from the image's local contrast.

    An encoder's first layers are too thin to tell a faint speck from noise. These work on cells of
    `stride` pixels a side, where dense convolutions are cheap, and answer for each pixel of a cell.
    """

    def __init__(self, width: int, stride: int, outputs: int) -> None:
        super().__init__()
        wide = 2 * width
        self.contrast = nn.Sequential(
            nn.Conv2d(3, wide, 3 * stride, stride, padding=stride, bias=False),
            nn.BatchNorm2d(wide),
            nn.ReLU(inplace=True),
            conv_block(wide, wide),
        )
        self.context = nn.Conv2d(width, wide, 1, bias=False)
        self.mix = conv_block(wide, wide)
        last = nn.Conv2d(wide, outputs * stride**2, 1)
        nn.init.constant_(last.get_parameter("bias"), _RARE_LOGIT)
        self.pixels = nn.Sequential(last, nn.PixelShuffle(stride))

    def forward(self, merged: Tensor, normalised: Tensor) -> Tensor:
        surroundings = F.avg_pool2d(F.avg_pool2d(normalised, 8), 3, 1, 1, count_include_pad=False)
        contrast = normalised - F.interpolate(surroundings, scale_factor=8.0, mode="bilinear")
        logits: Tensor = self.pixels(self.mix(self.contrast(contrast) + self.context(merged)))
        return logits
