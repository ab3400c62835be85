"""The automatic method for tags: a tag head names a frozen transformer's tokens, and teaches a mask head."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from segcore.networks.tokens import TokenNetwork
from segcore.weak.base import TagHeads, TagNetwork, peaks_of
from segcore.weak.evidence import Evidence
from segcore.weak.peaks import scaled
from segcore.weak.smoothing import among_pixels, among_tokens

_BACKGROUND_LOGIT = 1.0
_HIGHEST_LOGIT = 5.0
_FEWEST_TOKENS = 4
_SMALL_AREA = 0.2
_TEACHING_FROM, _DOUBTING_FROM = 0.7, 0.73
"""Shares of the schedule. Taught briefly, the mask head learns whole objects and not the teacher's gaps."""
_DOUBT = 0.7
_BALANCE = 0.2
_TAG_LENIENCE, _BACKGROUND_BONUS = 2.0, 0.4
_CELLS_A_TOKEN = 4


class SelfTrainedHeads(TagHeads):
    """Both heads are linear: a hidden layer would fit the teacher's mistakes."""

    taught: Tensor

    def __init__(self, channels: int, outputs: int) -> None:
        super().__init__()
        self.tags = nn.Linear(channels, outputs - 1)
        self.masks = nn.Linear(channels, outputs)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        self.register_buffer("taught", torch.ones(outputs))

    def forward(self, features: Tensor) -> Tensor:
        """Each token's class probabilities [N, outputs, h, w], lowered where the image's tag is in doubt."""
        tokens = _as_tokens(features)
        prior = F.pad(
            F.logsigmoid(self.tag_logits(features) + _TAG_LENIENCE), (1, 0), value=_BACKGROUND_BONUS
        )
        shares = among_tokens((self.masks(tokens) + prior[:, None]).softmax(-1), tokens, rounds=3)
        return shares.transpose(1, 2).reshape(features.shape[0], -1, *features.shape[2:])

    def tag_logits(self, features: Tensor) -> Tensor:
        return _pooled(self.tags(_as_tokens(features)))

    def loss(self, features: Tensor, tags: Tensor, progress: float) -> Tensor:
        tokens = _as_tokens(features)
        maps = self.tags(tokens)
        loss = F.binary_cross_entropy_with_logits(_pooled(maps), tags)
        # Pooling passes no gradient to a map that is far below the background, so its tag would stay lost.
        loss = loss + (tags * F.relu(_BACKGROUND_LOGIT - maps.amax(1))).mean()
        if progress < _TEACHING_FROM:
            return loss
        tagged = maps.detach().masked_fill(tags[:, None] == 0, -torch.inf)
        labels = among_tokens(_beside_background(tagged), tokens, rounds=5).argmax(-1).flatten()
        self.taught += torch.bincount(labels, minlength=len(self.taught))
        weights = self.taught[labels] ** -_BALANCE
        surprise = F.cross_entropy(self.masks(tokens).flatten(0, 1), labels, reduction="none")
        if progress >= _DOUBTING_FROM:
            # Generalised cross-entropy: a label that the head firmly disbelieves stops pulling on it.
            surprise = -torch.expm1(-_DOUBT * surprise) / _DOUBT
        return loss + (surprise * weights).sum() / weights.sum()


class SelfTrainedNetwork(TokenNetwork, TagNetwork):
    decoder: SelfTrainedHeads

    def new_decoder(self, channels: int, width: int, outputs: int) -> nn.Module:
        return SelfTrainedHeads(channels, outputs)

    def logits(self, normalised: Tensor) -> Tensor:
        return self._masks(normalised, self.features(normalised))

    def explain(self, image: Tensor) -> Evidence:
        normalised = self.normalise(image)
        features = self.features(normalised)
        logits, tag_logits = self._masks(normalised, features)[0], self.decoder.tag_logits(features)[0]
        maps = self.decoder.tags(features[0].permute(1, 2, 0)).permute(2, 0, 1)
        return Evidence(
            logits.contiguous().cpu().numpy(),
            tag_scores=tag_logits.sigmoid().cpu().numpy(),
            maps={"tags": scaled(maps).cpu().numpy(), "masks": logits.softmax(0)[1:].cpu().numpy()},
            peaks=[peak for peaks in peaks_of("tags", maps, tag_logits >= 0) for peak in peaks],
        )

    def _masks(self, normalised: Tensor, features: Tensor) -> Tensor:
        shares = F.interpolate(self.decoder(features), scale_factor=float(_CELLS_A_TOKEN), mode="bilinear")
        colours = F.interpolate(F.avg_pool2d(normalised * self.std, 2), shares.shape[2:], mode="bilinear")
        return among_pixels(shares, colours).clamp_min(1e-4).log()


def _as_tokens(features: Tensor) -> Tensor:
    return features.flatten(2).transpose(1, 2)


def _beside_background(maps: Tensor) -> Tensor:
    return F.pad(maps, (1, 0), value=_BACKGROUND_LOGIT).softmax(-1)


def _pooled(maps: Tensor) -> Tensor:
    """Normalised weighted pooling (Araslanov and Roth 2020) of [N, tokens, tags], with two changes.

    Logits level off, so that one telling part such as a face cannot carry a tag alone. And a small area costs
    little: the published penalty makes an aeroplane claim the sky.
    """
    maps = torch.where(maps > 0, _HIGHEST_LOGIT * (maps / _HIGHEST_LOGIT).tanh(), maps)
    shares = _beside_background(maps)[..., 1:]
    area = shares.mean(1)
    penalty = (1 - area) ** 3 * (_SMALL_AREA + area).log()
    return (shares * maps).sum(1) / (_FEWEST_TOKENS + shares.sum(1)) + penalty
