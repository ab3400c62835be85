"""The automatic method for tags: a tag head names a frozen transformer's tokens, and teaches a mask head."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from segcore.networks.tokens import TokenNetwork
from segcore.weak.base import TagHeads, TagNetwork, peaks_of
from segcore.weak.evidence import Evidence
from segcore.weak.peaks import scaled

_BACKGROUND_LOGIT = 1.0
_TEACHING_FROM = 0.3


class SelfTrainedHeads(TagHeads):
    def __init__(self, channels: int, width: int, outputs: int) -> None:
        super().__init__()
        self.classifier = nn.Linear(channels, outputs - 1)
        self.activations = nn.Linear(channels, outputs - 1)
        self.masks = nn.Sequential(nn.Linear(channels, width), nn.GELU(), nn.Linear(width, outputs))

    def forward(self, features: Tensor) -> Tensor:
        tokens = _as_tokens(features)
        prior = F.pad(F.logsigmoid(self.tag_logits(features)), (1, 0))
        shares = _spread(tokens, (self.masks(tokens) + prior[:, None]).softmax(-1))
        return torch.unflatten(shares.clamp_min(1e-3).log().mT, 2, features.shape[2:])

    def tag_logits(self, features: Tensor) -> Tensor:
        logits: Tensor = self.classifier(features.mean((2, 3)))
        return logits

    def loss(self, features: Tensor, tags: Tensor, progress: float) -> Tensor:
        tokens = _as_tokens(features)
        maps = self.activations(tokens)
        loss = F.binary_cross_entropy_with_logits(self.tag_logits(features), tags)
        loss = loss + F.binary_cross_entropy_with_logits(_pooled(maps), tags)
        if progress < _TEACHING_FROM:
            return loss
        with torch.no_grad():
            tagged = maps.masked_fill(tags[:, None] == 0, -torch.inf)
            labels = _spread(tokens, F.pad(tagged, (1, 0), value=_BACKGROUND_LOGIT).softmax(-1)).argmax(-1)
        return loss + F.cross_entropy(self.masks(tokens).flatten(0, 1), labels.flatten())


class SelfTrainedNetwork(TokenNetwork, TagNetwork):
    decoder: SelfTrainedHeads

    def new_decoder(self, channels: int, width: int, outputs: int) -> nn.Module:
        return SelfTrainedHeads(channels, width, outputs)

    def explain(self, image: Tensor) -> Evidence:
        features = self.features(self.normalise(image))
        logits, tag_logits = self.decoder(features)[0], self.decoder.tag_logits(features)[0]
        maps = self.decoder.activations(features[0].permute(1, 2, 0)).permute(2, 0, 1)
        return Evidence(
            logits.contiguous().cpu().numpy(),
            tag_scores=tag_logits.sigmoid().cpu().numpy(),
            maps={"tags": scaled(maps).cpu().numpy(), "masks": logits.softmax(0)[1:].cpu().numpy()},
            peaks=peaks_of("tags", maps, tag_logits >= 0),
        )


def _as_tokens(features: Tensor) -> Tensor:
    return features.flatten(2).mT


def _pooled(maps: Tensor) -> Tensor:
    shares = F.pad(maps, (1, 0), value=_BACKGROUND_LOGIT).softmax(-1)[..., 1:]
    area = shares.mean(1)
    return (shares * maps).sum(1) / (1 + shares.sum(1)) + (1 - area) ** 3 * (0.01 + area).log()


def _spread(tokens: Tensor, shares: Tensor) -> Tensor:
    directions = F.normalize(tokens, dim=-1)
    weights = (directions @ directions.mT / 0.05).softmax(-1)
    return weights @ (weights @ shares)
