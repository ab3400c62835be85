"""The labels that bilinear upsampling of logits gives, without upsampling the logits.

Between four neighbouring logits every value is a weighted mean of those four. A class that wins at all four
corners of such a cell therefore wins all over it, and only the cells that an edge crosses are interpolated.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from segcore.inference.arrays import Bytes, Floats, Indices, Size
from segcore.inference.parallel import map_on_cores

_LONGEST_RUN = 16
_VALUES_AT_ONCE = 1 << 18
"""Cells are interpolated in groups that fit the processor's cache."""


@dataclass(frozen=True)
class Axis:
    """The output pixels along one axis, as runs that lie between the same two logits."""

    low: Indices
    high: Indices
    lengths: Indices
    pixels: Indices
    """[longest run, runs]. A short run repeats its last pixel."""
    weights: Floats
    """Like `pixels`: the share of the `high` logit."""

    def within(self, first: int, count: int, total: int) -> "Axis":
        """The runs that a band of `count` logits, from `first`, decides. Bands overlap by one logit."""
        end = first + count
        runs = slice(*np.searchsorted(self.low, [first, end if end == total else end - 1]))
        return Axis(
            self.low[runs] - first,
            self.high[runs] - first,
            self.lengths[runs],
            self.pixels[:, runs],
            self.weights[:, runs],
        )


def places_between(logits: int, pixels: int) -> NDArray[np.float64]:
    """Where each pixel's centre lies among the logits, as by PyTorch's `align_corners=False`."""
    return np.clip((np.arange(pixels) + 0.5) * (logits / pixels) - 0.5, 0, logits - 1)


@lru_cache(maxsize=32)
def axis(logits: int, pixels: int) -> Axis:
    position = places_between(logits, pixels)
    low = position.astype(np.intp)
    # The border's runs are half as long again as the others; cutting them keeps every cell small.
    longest = min(-(-pixels // logits), _LONGEST_RUN)
    starts = np.flatnonzero((np.arange(pixels) - np.searchsorted(low, low)) % longest == 0)
    lengths = np.diff(starts, append=pixels)
    members = starts + np.minimum(np.arange(longest)[:, None], lengths - 1)
    weights = (position - low).astype(np.float32)[members]
    return Axis(low[starts], np.minimum(low[starts] + 1, logits - 1), lengths, members, weights)


def paint_winners(mask: Bytes, logits: Floats, ids: Bytes, rows: Axis, columns: Axis) -> None:
    """Writes the id of the highest of the upsampled `logits` [classes, h, w] into `mask`."""
    logits = np.ascontiguousarray(logits)
    coarse = _first_highest(logits)

    def refine(cells: _Cells) -> None:
        places = cells.corners(coarse.shape[1])
        contenders = _contenders(logits, places, coarse.take(places))
        counts = contenders.sum(axis=0, dtype=np.uint8)
        for count in np.unique(counts).tolist():
            for group in _groups(np.flatnonzero(counts == count), count * cells.area):
                classes = (np.flatnonzero(contenders.take(group, axis=1).T) % len(ids)).reshape(-1, count).T
                corners = logits.take(places.take(group, axis=1) + (classes * coarse.size)[:, None])
                part = cells.part(group)
                part.paint(mask, _id_of_highest(part.interpolate(corners), ids.take(classes)))

    map_on_cores(refine, _fill_and_find_edges(mask, _as_ids(coarse, ids), rows, columns))


def winners_of_small_image(logits: Floats, ids: Bytes, size: Size) -> Bytes:
    """The same by brute force, which is quicker when the upsampled logits are few."""
    upsampled = np.empty((len(logits), size[1], size[0]), np.float32)
    for plane, target in zip(logits, upsampled, strict=True):
        cv2.resize(plane, size, dst=target)
    return _as_ids(_first_highest(upsampled), ids)


def paint_above(plane: Bytes, logits: Floats, threshold: float, rows: Axis, columns: Axis) -> None:
    """Writes 1 into `plane` where the upsampled `logits` [h, w] pass the threshold, else 0."""
    logits = np.ascontiguousarray(logits)
    for cells in _fill_and_find_edges(plane, (logits > threshold).view(np.uint8), rows, columns):
        for group in _groups(np.arange(len(cells.row)), cells.area):
            part = cells.part(group)
            part.paint(
                plane,
                (part.interpolate(logits.take(part.corners(logits.shape[1]))) > threshold).view(np.uint8),
            )


@dataclass(frozen=True)
class _Cells:
    """Chosen cells of the grid. They lie along the last dimension of every array, where NumPy is fastest."""

    rows: Axis
    columns: Axis
    row: Indices
    column: Indices

    @property
    def area(self) -> int:
        return len(self.rows.pixels) * len(self.columns.pixels)

    def part(self, chosen: Indices) -> "_Cells":
        return _Cells(self.rows, self.columns, self.row[chosen], self.column[chosen])

    def corners(self, width: int) -> Indices:
        """[4, cells]: their places in a flattened grid."""
        top, bottom = self.rows.low[self.row] * width, self.rows.high[self.row] * width
        left, right = self.columns.low[self.column], self.columns.high[self.column]
        return np.stack([top + left, top + right, bottom + left, bottom + right])

    def interpolate(self, corners: Floats) -> Floats:
        """[..., 4, cells] -> [..., cell height, cell width, cells]"""
        left, right = corners[..., 0::2, None, :], corners[..., 1::2, None, :]
        edges = left + (right - left) * self.columns.weights.take(self.column, axis=1)
        top, bottom = edges[..., :1, :, :], edges[..., 1:, :, :]
        values: Floats = (bottom - top) * self.rows.weights.take(self.row, axis=1)[:, None]
        values += top
        return values

    def paint(self, image: Bytes, values: Bytes) -> None:
        row_starts = self.rows.pixels.take(self.row, axis=1) * image.shape[1]
        places = row_starts[:, None] + self.columns.pixels.take(self.column, axis=1)
        image.reshape(-1)[places.ravel()] = values.ravel()


def _fill_and_find_edges(image: Bytes, coarse: Bytes, rows: Axis, columns: Axis) -> list[_Cells]:
    """Fills each cell with the label of its first corner, and gives the cells whose corners disagree."""
    if not len(rows.low):
        return []
    top, bottom = coarse[rows.low], coarse[rows.high]
    first = top.take(columns.low, axis=1)
    wide = first.take(np.repeat(np.arange(len(columns.low)), columns.lengths), axis=1)
    band = image[rows.pixels[0, 0] : rows.pixels[-1, -1] + 1]
    wide.take(np.repeat(np.arange(len(rows.low)), rows.lengths), axis=0, out=band, mode="clip")

    mixed = first != top.take(columns.high, axis=1)
    mixed |= first != bottom.take(columns.low, axis=1)
    mixed |= first != bottom.take(columns.high, axis=1)
    edges = _groups(np.flatnonzero(mixed), 24)
    return [_Cells(rows, columns, *np.divmod(places, mixed.shape[1])) for places in edges]


def _contenders(logits: Floats, places: Indices, winners: Bytes) -> NDArray[np.bool_]:
    """[classes, cells]: false for a class that one of two corners' winners beats at all four corners."""
    two_winners = np.stack([winners.min(axis=0), winners.max(axis=0)]).astype(np.intp)
    rivals = logits.take(places + (two_winners * logits[0].size)[:, None])
    return ~np.stack([(plane.take(places, mode="clip") < rivals).all(axis=1).any(axis=0) for plane in logits])


def _id_of_highest(values: Floats, ids: Bytes) -> Bytes:
    """[classes, ..., cells] and [classes, cells] -> [..., cells]"""
    winners = _first_highest(values)
    chosen = np.zeros_like(winners)
    for index, class_ids in enumerate(ids):
        chosen += (winners == index).view(np.uint8) * class_ids
    return chosen


def _as_ids(outputs: Bytes, ids: Bytes) -> Bytes:
    return np.asarray(cv2.LUT(outputs, np.resize(ids, 256)), np.uint8)


def _first_highest(values: Floats) -> Bytes:
    """Arg-max over the first dimension, several times faster than NumPy's."""
    highest = values.max(axis=0)
    undecided = np.ones(highest.shape, np.bool_)
    winners = np.zeros(highest.shape, np.uint8)
    for plane in values[:-1]:
        undecided &= plane < highest
        winners += undecided.view(np.uint8)
    return winners


def _groups(items: Indices, values_each: int) -> Iterator[Indices]:
    step = max(1, _VALUES_AT_ONCE // values_each)
    return (items[start : start + step] for start in range(0, len(items), step))
