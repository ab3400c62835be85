"""Large images in overlapping, centre-weighted windows, with one row of windows in memory at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from segcore.errors import InputError
from segcore.images import MAX_PIXELS
from segcore.inference.arrays import Bytes, Floats, Size
from segcore.preprocessing import Preprocessing

_OVERLAP = 1 / 8
_LARGEST_WHOLE_IMAGE = 2048 * 2048
_FALLBACK_WINDOW = 1024


@dataclass(frozen=True)
class Band:
    """Finished rows of logits. Each band but the first repeats the last row of the one before."""

    logits: Floats
    top: int
    total_rows: int


@dataclass(frozen=True)
class Windows:
    """Where the network looks in an image of the working size."""

    working_size: Size
    size: Size
    lefts: list[int]
    tops: list[int]

    @property
    def count(self) -> int:
        return len(self.lefts) * len(self.tops)

    def tiles(self, pixels: Bytes) -> list[Bytes]:
        """Views of the windows, in reading order."""
        width, height = self.size
        return [pixels[top : top + height, left : left + width] for top in self.tops for left in self.lefts]


def plan_windows(preprocessing: Preprocessing, image_size: Size) -> Windows:
    width, height = preprocessing.working_size(image_size)
    if width * height > 2 * MAX_PIXELS:
        raise InputError(f"This model would enlarge the image to {width}x{height} pixels. Cut it into parts.")
    side = preprocessing.window or (_FALLBACK_WINDOW if width * height > _LARGEST_WHOLE_IMAGE else None)
    if side is None:
        return Windows((width, height), (width, height), [0], [0])
    unit = preprocessing.multiple
    side = math.ceil(side / unit) * unit
    size = min(width, side), min(height, side)
    return Windows((width, height), size, _origins(width, size[0], unit), _origins(height, size[1], unit))


def blend_windows(pixels: Bytes, windows: Windows, network: Callable[[Bytes], Floats]) -> Iterator[Band]:
    (width, height), (full_width, full_height) = windows.size, windows.working_size
    logits: Iterator[Floats] = map(network, windows.tiles(pixels))
    first = next(logits)
    logits = chain([first], logits)
    outputs, rows, columns = first.shape
    total_rows, total_columns = full_height * rows // height, full_width * columns // width
    tops = [top * rows // height for top in windows.tops]
    lefts = [left * columns // width for left in windows.lefts]
    across = _shares(lefts, columns, total_columns)

    # Row 0 holds the last row that is already finished.
    sums = np.zeros((outputs, 1 + rows, total_columns), np.float32)
    for index, down in enumerate(_shares(tops, rows, total_rows)):
        for start, share in zip(lefts, across, strict=True):
            sums[:, 1:, start : start + columns] += next(logits) * (down[:, None] * share)
        finished = tops[index + 1] - tops[index] if index + 1 < len(tops) else rows
        repeated = 1 if index else 0
        yield Band(sums[:, 1 - repeated : 1 + finished].copy(), tops[index] - repeated, total_rows)
        sums[:, : 1 + rows - finished] = sums[:, finished:]
        sums[:, 1 + rows - finished :] = 0


def _origins(length: int, window: int, unit: int) -> list[int]:
    """Evenly spread, on the network's own grid, so that the windows' logits line up."""
    spare, longest_step = (length - window) // unit, max(1, int(window * (1 - _OVERLAP)) // unit)
    steps = math.ceil(spare / longest_step)
    return [index * spare // max(steps, 1) * unit for index in range(steps + 1)]


def _shares(starts: list[int], window: int, length: int) -> list[Floats]:
    """Each window's weight along one axis: highest at its centre, and summing to one over the windows."""
    bump = (np.sin(np.pi * (np.arange(window) + 0.5) / window) ** 2).astype(np.float32)
    total = np.zeros(length, np.float32)
    for start in starts:
        total[start : start + window] += bump
    return [bump / total[start : start + window] for start in starts]
