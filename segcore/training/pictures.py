"""Images beside their true and predicted labels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from segcore.classes import ClassInfo
from segcore.images import resize_image
from segcore.inference.arrays import Bytes
from segcore.inference.files import replacing
from segcore.inference.pictures import overlay
from segcore.training.cache import resize_labels

_PANEL_WIDTH = 480
_FRAME = ((2, 2), (2, 2), (0, 0))


def write_cases(path: Path, rows: Sequence[Sequence[Bytes]], classes: Sequence[ClassInfo]) -> None:
    """Each row is an image followed by labels to lay over it."""
    strips = []
    for pixels, *labels in rows:
        size = (
            _PANEL_WIDTH,
            min(max(round(_PANEL_WIDTH * pixels.shape[0] / pixels.shape[1]), 1), 2 * _PANEL_WIDTH),
        )
        small = resize_image(pixels, size)
        panels = [
            small,
            *(overlay(small, _as_mask(resize_labels(one, size), classes), classes) for one in labels),
        ]
        framed = [np.pad(panel, _FRAME) for panel in panels]
        strips.append(np.hstack(framed))
    with replacing(path) as temporary:
        Image.fromarray(np.vstack(strips)).save(temporary, "PNG", compress_level=1)


def _as_mask(labels: Bytes, classes: Sequence[ClassInfo]) -> Bytes:
    if labels.ndim == 2:
        return labels
    mask = np.full(labels.shape[1:], classes[0].id, np.uint8)
    # Small regions are painted last, so that they stay visible.
    for plane in np.argsort(-(labels == 1).sum(axis=(1, 2))):
        mask[labels[plane] == 1] = classes[plane + 1].id
    return mask
