"""Losses for a softmax or one sigmoid per class. Ignored pixels never count."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from segcore.classes import IGNORE

_SMOOTHING = 1e-6


@dataclass(frozen=True)
class _Agreement:
    """A batch in the terms that every loss needs, so that no loss asks how the outputs are normalised."""

    surprise: Tensor
    """Minus the log of the probability given to each right answer."""
    weight: Tensor
    """The class weight of each answer; zero where ignored."""
    overlap: Tensor
    """Per class, the probability summed over its true pixels."""
    claimed: Tensor
    true: Tensor


def _softmax_agreement(logits: Tensor, target: Tensor, class_weights: Tensor) -> _Agreement:
    log_probabilities = logits.contiguous().log_softmax(1)
    valid = target != IGNORE
    index = target.long() * valid
    surprise = -log_probabilities.gather(1, index[:, None])[:, 0]

    def sum_by_class(values: Tensor) -> Tensor:
        # A sum for each row first: all pixels adding to the same few totals would queue for them.
        return values.new_zeros(*index.shape[:2], logits.shape[1]).scatter_add(2, index, values).sum((0, 1))

    return _Agreement(
        surprise=surprise,
        weight=class_weights[index] * valid,
        overlap=sum_by_class((-surprise).exp() * valid),
        claimed=(log_probabilities.exp() * valid[:, None]).sum((0, 2, 3)),
        true=sum_by_class(valid.float()),
    )


def _sigmoid_agreement(logits: Tensor, target: Tensor, class_weights: Tensor) -> _Agreement:
    logits, valid, true = logits.contiguous(), target != IGNORE, (target == 1).float()
    probabilities = logits.sigmoid() * valid
    return _Agreement(
        surprise=F.binary_cross_entropy_with_logits(logits, true, reduction="none"),
        weight=class_weights[:, None, None] * valid,
        overlap=(probabilities * true).sum((0, 2, 3)),
        claimed=probabilities.sum((0, 2, 3)),
        true=true.sum((0, 2, 3)),
    )


class Loss(nn.Module):
    """A weighted sum of named terms, such as `{"cross_entropy": 1, "dice": 1}`.

    The target is [N, H, W] output indices for a softmax, or [N, C, H, W] zeros and ones for sigmoids.
    """

    class_weights: Tensor

    def __init__(
        self,
        terms: Mapping[str, float],
        class_weights: Sequence[float],
        *,
        gamma: float = 2.0,
        recall_weight: float = 0.7,
    ) -> None:
        super().__init__()
        self.register_buffer("class_weights", torch.tensor(class_weights, dtype=torch.float32))
        table: dict[str, Callable[[_Agreement], Tensor]] = {
            "cross_entropy": lambda batch: _weighted_mean(batch.surprise, batch.weight),
            "focal": lambda batch: _focal(batch, gamma),
            "dice": lambda batch: _tversky(batch, 0.5, self.class_weights),
            "tversky": lambda batch: _tversky(batch, recall_weight, self.class_weights),
        }
        self._terms = [(table[name], weight) for name, weight in terms.items()]

    def forward(self, logits: Tensor, target: Tensor) -> Tensor:
        compare = _sigmoid_agreement if target.ndim == logits.ndim else _softmax_agreement
        # Sums over a batch overflow half precision.
        batch = compare(logits.float(), target, self.class_weights)
        return torch.stack([weight * term(batch) for term, weight in self._terms]).sum()


def _weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp_min(_SMOOTHING)


def _focal(batch: _Agreement, gamma: float) -> Tensor:
    # The floor keeps the gradient finite for a gamma below 1.
    doubt = (-torch.expm1(-batch.surprise)).clamp_min(1e-12)
    return _weighted_mean(doubt**gamma * batch.surprise, batch.weight)


def _tversky(batch: _Agreement, recall_weight: float, class_weights: Tensor) -> Tensor:
    expected = recall_weight * batch.true + (1 - recall_weight) * batch.claimed
    return _weighted_mean(1 - (2 * batch.overlap + _SMOOTHING) / (2 * expected + _SMOOTHING), class_weights)
