"""The loss of a network on a batch of crops and their masks."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from segcore.losses import Loss
from segcore.training.recipe import Recipe


class MaskObjective:
    def __init__(
        self, trained: nn.Module, recipe: Recipe, class_weights: Sequence[float], device: str
    ) -> None:
        self._trained, self._stride = trained, recipe.loss_stride
        self._loss = Loss(recipe.loss, class_weights, gamma=recipe.gamma, recall_weight=recipe.recall_weight)  # type: ignore[arg-type]
        self._loss.to(device)

    def __call__(self, inputs: Tensor, targets: Tensor, progress: float) -> Tensor:
        logits, stride = self._trained(inputs), self._stride
        if stride > 1:
            # An even stride has no centre pixel, so take either neighbour by turns.
            top, left = (stride - 1 + torch.randint(2, (2,), device=targets.device)) // 2
            rows, columns = (
                stride * torch.arange(side // stride, device=targets.device) for side in targets.shape[-2:]
            )
            targets = targets[..., top + rows[:, None], left + columns]
        return self.compare(logits, targets)

    def compare(self, logits: Tensor, targets: Tensor) -> Tensor:
        if logits.shape[-2:] != targets.shape[-2:]:
            logits = F.interpolate(logits.float(), targets.shape[-2:], mode="bilinear")
        loss: Tensor = self._loss(logits, targets)
        return loss
