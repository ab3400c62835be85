"""What the networks that learn from tags share."""

from typing import Self

import torch
from torch import Tensor, nn

from segcore.networks.base import HeadedNetwork
from segcore.weak.evidence import Evidence, Peak
from segcore.weak.peaks import strong_peaks


class TagHeads(nn.Module):
    """What learns from tags, on features [N, channels, h, w]. Tags are [N, classes] of 0 and 1."""

    def tag_logits(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def loss(self, features: Tensor, tags: Tensor, progress: float) -> Tensor:
        """At `progress` of the schedule."""
        raise NotImplementedError


class TagNetwork(HeadedNetwork):
    """Its first output is the background, and the others are the tags."""

    decoder: TagHeads

    def for_explaining(self) -> Self:
        """This network, or a copy that is made ready for `explain`."""
        return self

    def explain(self, image: Tensor) -> Evidence:
        """For one RGB image [1, 3, H, W] in 0-255."""
        raise NotImplementedError


def peaks_of(head: str, maps: Tensor, tags: Tensor, kept: Tensor | None = None) -> list[list[Peak]]:
    """The strong peaks of each of the `maps` [classes, h, w] whose `tags` are true."""
    _, rows, columns = maps.shape
    return [
        [
            Peak(head, tag, ((column + 0.5) / columns, (row + 0.5) / rows), float(maps[tag, row, column]))
            for row, column in strong_peaks(maps[tag], kept)
        ]
        for tag in torch.nonzero(tags)[:, 0].tolist()
    ]
