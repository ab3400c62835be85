"""Peak response maps from two exclusive classifiers, after "Weakly-supervised Semantic Segmentation using
Exclusive Multi-Classifier Deep Learning Model" (2019)."""

from itertools import zip_longest
from typing import Any, Self

import numpy as np
import timm
import torch
import torch.nn.functional as F
from timm.models.resnet import ResNet
from torch import Tensor, nn

from segcore.errors import InputError
from segcore.inference.arrays import Floats
from segcore.networks.spec import PLAIN_ENCODER, NetworkSpec
from segcore.weak.backpropagation import for_relevance, response_maps
from segcore.weak.base import TagHeads, TagNetwork, peaks_of
from segcore.weak.evidence import Evidence, Instance, Peak
from segcore.weak.instances import pick_instances
from segcore.weak.peaks import left_by, scaled, stimulate
from segcore.weak.proposals import Proposals, propose

_HEAD_NAMES = ("A", "B")
_A_ALONE = 1 / 20
"""The first of the paper's 20 epochs: until A has learnt something, its erasing means nothing."""
_MOST_PEAKS = 10
"""Each costs a backward pass through the whole network."""
_FIRST_LOGIT, _ABSENT_LOGIT = -5, -20


class ExclusiveHeads(TagHeads):
    """Head B sees only what head A does not respond to, so it must find other parts of each object."""

    def __init__(self, channels: int, width: int, tags: int, count: int) -> None:
        super().__init__()
        self.heads = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(channels, width, 1),
                nn.ReLU(),
                nn.Conv2d(width, width, 1),
                nn.ReLU(),
                nn.Conv2d(width, tags, 1),
            )
            for _ in range(count)
        )
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)
        # From a bias of 0, a head says "absent" through the strong features, which are the objects'. Every
        # peak then lies on the background, and the head goes on to learn each class from its surroundings.
        for head in self.heads:
            nn.init.constant_(head.get_parameter("4.bias"), _FIRST_LOGIT)

    def forward(self, features: Tensor, tags: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Maps [N, heads, classes, h, w], and the cells [N, heads, 1, h, w] that each head saw.

        What is erased follows the true `tags` in training, and otherwise those that A accepts.
        """
        first = self.heads[0](features)
        maps, seen = [first], [torch.ones_like(first[:, :1], dtype=torch.bool)]
        for head in self.heads[1:]:
            seen.append(left_by(first, stimulate(first) >= 0 if tags is None else tags))
            maps.append(head(features * seen[-1]))
        return torch.stack(maps, 1), torch.stack(seen, 1)

    def tag_logits(self, features: Tensor) -> Tensor:
        return stimulate(self.heads[0](features))

    def loss(self, features: Tensor, tags: Tensor, progress: float) -> Tensor:
        maps, seen = self(features, tags)
        learning = 1 if progress < _A_ALONE else len(self.heads)
        logits = stimulate(maps[:, :learning].flatten(0, 1), seen[:, :learning].flatten(0, 1))
        # Summed over classes, or the published learning rate would shrink as classes are added.
        total = F.binary_cross_entropy_with_logits(
            logits, tags.repeat_interleave(learning, 0), reduction="sum"
        )
        return total / len(tags)


class PrmNetwork(TagNetwork):
    decoder: ExclusiveHeads

    def __init__(self, spec: NetworkSpec, outputs: int, encoder_options: dict[str, Any]) -> None:
        super().__init__(spec, outputs, encoder_options)
        encoder = spec.encoder != PLAIN_ENCODER and timm.create_model(
            spec.encoder, num_classes=0, **encoder_options
        )
        if not isinstance(encoder, ResNet):
            raise InputError(f"prm needs a ResNet, such as 'resnet50.a1_in1k'; '{spec.encoder}' is not one.")
        self.encoder = encoder
        self.decoder = ExclusiveHeads(encoder.num_features, spec.width, outputs - 1, spec.heads)

    def features(self, normalised: Tensor) -> Tensor:
        return self._stages(normalised)[-1]

    def logits(self, normalised: Tensor) -> Tensor:
        """The heads' maps, fused by their maximum. Masks come from `explain`, which needs a backward pass."""
        maps, seen = self.decoder(self.features(normalised))
        return F.pad(maps.masked_fill(~seen, -torch.inf).amax(1), (0, 0, 0, 0, 1, 0))

    def for_explaining(self) -> Self:
        return for_relevance(self)

    def proposals(self, image: Tensor, stages: list[Tensor] | None = None) -> Proposals:
        # The last stage is too coarse to show where an object ends.
        features = (stages or self._stages(self.normalise(image)))[-2]
        return propose(image[0].permute(1, 2, 0).byte().cpu().numpy(), features[0].cpu().numpy())

    def explain(self, image: Tensor) -> Evidence:
        def look(normalised: Tensor) -> tuple[Tensor, tuple[Tensor, list[Tensor]]]:
            stages = self._stages(normalised)
            maps, seen = self.decoder(stages[-1])
            return maps[0], (seen[0], stages)

        maps, pull_back, (seen, stages) = torch.func.vjp(look, self.normalise(image), has_aux=True)  # type: ignore[misc]
        tag_logits = stimulate(maps[:1])[0]
        peaks = _strongest(maps, seen, tag_logits >= 0)
        head_maps, size = scaled(maps, seen), image.shape[-2:]
        responses, instances = np.empty((0, *size), np.float32), []
        if peaks:
            responses = (
                response_maps(pull_back, torch.stack([_one_at(one, maps) for one in peaks])).cpu().numpy()
            )
            fused = head_maps.amax(0)[None, [one.tag for one in peaks]]
            class_maps = F.interpolate(fused, size, mode="bilinear")[0].cpu().numpy()
            instances = pick_instances(self.proposals(image, stages), peaks, responses, class_maps)
        return Evidence(
            _paint(instances, tag_logits.cpu().numpy(), size),
            tag_scores=tag_logits.sigmoid().cpu().numpy(),
            maps=dict(zip(_HEAD_NAMES, head_maps.cpu().numpy(), strict=False)),
            peaks=peaks,
            responses=responses,
            instances=instances,
        )

    def _stages(self, normalised: Tensor) -> list[Tensor]:
        encoder: Any = self.encoder
        stages: list[Tensor] = encoder.forward_intermediates(normalised, indices=2, intermediates_only=True)
        return stages


def _strongest(maps: Tensor, seen: Tensor, accepted: Tensor) -> list[Peak]:
    """The maps take turns, so that a class with many peaks does not crowd out another."""
    by_map = [
        peaks
        for name, head_maps, kept in zip(_HEAD_NAMES, maps, seen, strict=False)
        for peaks in peaks_of(name, head_maps, accepted, kept[None])
    ]
    return [peak for turn in zip_longest(*by_map) for peak in turn if peak][:_MOST_PEAKS]


def _one_at(peak: Peak, maps: Tensor) -> Tensor:
    start, (x, y) = torch.zeros_like(maps), peak.place
    start[_HEAD_NAMES.index(peak.head), peak.tag, int(y * maps.shape[-2]), int(x * maps.shape[-1])] = 1
    return start


def _paint(instances: list[Instance], tag_logits: Floats, size: torch.Size) -> Floats:
    """Logits whose arg-max is the instances, painted in rising score order, as sure as each one's tag."""
    owner = np.full(size, -1)
    for instance in reversed(instances):
        owner[instance.mask] = instance.tag
    logits = np.full((1 + len(tag_logits), *size), _ABSENT_LOGIT, np.float32)
    logits[0] = 0
    for tag in {instance.tag for instance in instances}:
        logits[1 + tag] = np.where(owner == tag, 1, -1) * max(tag_logits[tag], 0.01)
    return logits
