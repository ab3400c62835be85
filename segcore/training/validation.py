"""The quick validation after each epoch: on cached images, at the working resolution."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from segcore.data import Sample
from segcore.images import resize_image
from segcore.inference.arrays import Bytes
from segcore.metrics import Metrics, Scorer
from segcore.training.cache import resize_labels
from segcore.training.setup import RunParts

_MOST_PIXELS = 16_000_000
"""A larger validation set is thinned for the curves. The run's final score uses all of it."""
_LONGEST_SIDE = 2016  # a multiple of both 32 and 14

Case = tuple[Bytes, Bytes, Bytes]
"""An image, with its true and its predicted labels."""


@dataclass(frozen=True)
class QuickScore:
    metrics: Metrics
    loss: float
    preview: Case


def quick_samples(parts: RunParts) -> list[Sample]:
    sizes = (parts.manifest.preprocessing.working_size(sample.size) for sample in parts.val)
    return parts.val[:: sum(width * height for width, height in sizes) // _MOST_PIXELS + 1]


def quick_score(parts: RunParts) -> QuickScore:
    scorer = Scorer(parts.targets.classes, parts.targets.sigmoids)
    losses = []
    for sample in reversed(quick_samples(parts)):
        loss, case = quick_prediction(parts, sample)
        losses.append(loss)
        scorer.add(*case[1:])
    return QuickScore(scorer.result(), float(np.mean(losses)), case)


@torch.no_grad()
def quick_prediction(parts: RunParts, sample: Sample) -> tuple[float, Case]:
    """The loss on one image, and what was predicted."""
    learner, targets = parts.learner, parts.targets
    pixels, inputs, target = _example(parts, sample)
    with parts.hardware.autocast():
        logits = learner.averaged.eval()(inputs)
    logits = F.interpolate(logits.float(), target.shape[-2:], mode="bilinear")
    loss = parts.objective.compare(
        logits[..., ::2, ::2], torch.from_numpy(target[None, ..., ::2, ::2]).to(logits.device)
    )
    predicted = (logits[0] > 0) if targets.sigmoids else logits[0].max(0).indices
    return float(loss), (pixels, targets.as_labels(target), targets.as_labels(predicted.byte().cpu().numpy()))


def _example(parts: RunParts, sample: Sample) -> tuple[Bytes, Tensor, Bytes]:
    size = parts.manifest.preprocessing.working_size(sample.size)
    pixels = resize_image(parts.cache.pixels(sample), size)
    labels = resize_labels(parts.cache.labels(sample), size)
    if parts.tokens:
        inputs: np.ndarray = parts.tokens.gather([(sample, False)])[0]
    else:
        # The middle of a very large image stands for it, which bounds memory.
        top, left = (max(0, side - _LONGEST_SIDE) // 2 for side in pixels.shape[:2])
        rows, columns = slice(top, top + _LONGEST_SIDE), slice(left, left + _LONGEST_SIDE)
        inputs = pixels = pixels[rows, columns]
        labels = labels[..., rows, columns]
    tensor = torch.tensor(inputs[None], device=parts.hardware.device).permute(0, 3, 1, 2).float()
    return pixels, tensor, parts.targets(labels)
