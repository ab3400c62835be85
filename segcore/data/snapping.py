"""Recovering classes from masks that were smoothed or saved as JPEG."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from .colors import distance, unpack
from .runs import Runs

NOISE = 40
"""How far JPEG noise moves a channel inside a flat area."""
_REACH = np.ones((7, 7), np.uint8)
_BLOCK = np.ones((2, 2), np.uint8)


def true_colors(counts: dict[int, int], solids: dict[int, int], known: list[int], lossy: bool) -> list[int]:
    """The colours that were painted: those, beyond `known`, that fill solid areas."""
    found = list(known)
    least = 1e-4 * sum(counts.values()) if lossy else 0
    for color in sorted(solids, key=solids.__getitem__, reverse=True):
        if solids[color] <= least or len(found) > 255:
            break
        is_apart = not found or distance(found, color).min() > (NOISE if lossy else 0)
        if is_apart and solids[color] >= 0.2 * counts[color]:
            found.append(color)
    while len(found) < 2:  # Cracks and vessels are too thin to be solid anywhere.
        colors = np.array(list(counts))
        away = distance(colors, found[0]) if found else np.full(len(colors), 255)
        if away.max() < 128:
            break
        found.append(max(colors[away >= 0.9 * away.max()].tolist(), key=counts.__getitem__))
    return found[len(known) :]


def snap(runs: Runs, colors: list[int]) -> NDArray[Any]:
    """For each pixel, the position in `colors` of its class.

    An exact match stands. Any other pixel takes the most similar of the classes that lie nearby, because
    a blend of two classes often resembles a third.
    """
    values, which = np.unique(runs.values, return_inverse=True)
    gaps = np.stack([np.linalg.norm(unpack(values) - unpack(c), axis=1).astype(np.float32) for c in colors])
    pixels = np.repeat(which.astype(np.int32), runs.lengths).reshape(runs.size[::-1])
    nearest: NDArray[Any] = gaps.argmin(axis=0).astype(np.int16)[pixels]
    if len(colors) <= 2:
        return nearest
    closest = gaps.min(axis=0)
    unsure = np.nonzero((closest > 0)[pixels])
    sure = np.where((closest <= NOISE / 2)[pixels], nearest, -1)
    best = np.full(len(unsure[0]), np.inf, np.float32)
    chosen = nearest[unsure]
    for position in np.unique(gaps.argmin(axis=0)):
        solid = cv2.erode((sure == position).view(np.uint8), _BLOCK)
        gap = np.where(cv2.dilate(solid, _REACH)[unsure], gaps[position, pixels[unsure]], np.inf)
        chosen[gap < best] = position
        best = np.minimum(best, gap)
    nearest[unsure] = chosen
    return nearest
