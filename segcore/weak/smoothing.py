"""Sharing class probabilities between places that look alike: tokens by their features, pixels by colour."""

import torch
import torch.nn.functional as F
from torch import Tensor

_TOKENS_FOR_A_NEIGHBOUR = 28
_TEMPERATURE = 0.2
_REACHES = (1, 3, 9)
_ROUNDS = 8
_COLOUR_STEP = 2.5
"""Of 255 levels."""
_MOST_CLASSES = 6


def among_tokens(shares: Tensor, tokens: Tensor, rounds: int) -> Tensor:
    """Spreads `shares` [N, tokens, classes] over each token's nearest, which fills objects to their ends."""
    directions = F.normalize(tokens, dim=-1)
    likeness = directions @ directions.transpose(1, 2)
    least = likeness.topk(1 + tokens.shape[1] // _TOKENS_FOR_A_NEIGHBOUR).values[..., -1:]
    weights = (likeness / _TEMPERATURE).masked_fill(likeness < least, -1e4).softmax(-1)
    for _ in range(rounds):
        shares = weights @ shares
    return shares


def among_pixels(shares: Tensor, colours: Tensor) -> Tensor:
    """Pixel-adaptive refinement (Araslanov and Roth 2020) of `shares` [N, classes, h, w].

    Tokens beside an object carry its class too. Averaging over neighbours of like `colours` takes that halo
    away. Only an image's likeliest classes are refined, so the cost does not grow with the others.
    """
    differences = (_neighbours(colours) - colours[:, None]).abs().mean(2, keepdim=True)
    weights = (-differences / _COLOUR_STEP).softmax(1)
    classes = int(shares.shape[1])
    likeliest = shares.flatten(2).amax(2).topk(min(classes, _MOST_CLASSES)).indices
    chosen = (likeliest[..., None] == torch.arange(classes, device=shares.device)).to(shares.dtype)
    refined = before = (chosen @ shares.flatten(2)).view(shares.shape[0], -1, *shares.shape[2:])
    for _ in range(_ROUNDS):
        refined = (_neighbours(refined) * weights).sum(1)
    return shares + (chosen.transpose(1, 2) @ (refined - before).flatten(2)).view_as(shares)


def _neighbours(maps: Tensor) -> Tensor:
    """[N, channels, h, w] -> [N, neighbours, channels, h, w]"""
    margin = max(_REACHES)
    padded = F.pad(maps, [margin] * 4, mode="replicate")

    def shifted(by: int) -> slice:
        return slice(margin + by, by - margin or None)

    steps = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right]
    return torch.stack(
        [
            padded[..., shifted(down * reach), shifted(right * reach)]
            for reach in _REACHES
            for down, right in steps
        ],
        1,
    )
