"""Masks as horizontal runs of equal values: thousands of runs to work on, instead of millions of pixels."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..images import Size

Integers = NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class Runs:
    """No run crosses the end of a row."""

    starts: NDArray[np.int32]
    values: NDArray[np.int32]
    size: Size

    @classmethod
    def of(cls, array: NDArray[Any]) -> Self:
        height, width = array.shape
        flat = array.reshape(-1)
        begins = np.empty(flat.size, bool)
        np.not_equal(flat[1:], flat[:-1], out=begins[1:])
        begins[::width] = True
        starts = np.flatnonzero(begins)
        return cls(starts.astype(np.int32), flat[starts].astype(np.int32), (width, height))

    @property
    def lengths(self) -> NDArray[np.int32]:
        ends = np.empty_like(self.starts)
        ends[:-1], ends[-1] = self.starts[1:], self.size[0] * self.size[1]
        return ends - self.starts

    def with_values(self, values: NDArray[Any]) -> "Runs":
        """The same runs with other values, joined where neighbours became equal."""
        begins = self.starts % self.size[0] == 0
        begins[1:] |= values[1:] != values[:-1]
        return Runs(self.starts[begins], values[begins].astype(np.int32), self.size)

    def dense(self, dtype: type[np.generic] = np.uint8) -> NDArray[Any]:
        return np.repeat(self.values.astype(dtype), self.lengths).reshape(self.size[::-1])

    def histogram(self) -> tuple[NDArray[np.int32], Integers, Integers]:
        """The values, their pixel counts, and how many of those lie in solid areas rather than on edges."""
        lengths, width = self.lengths, self.size[0]
        middles = self.starts + lengths // 2
        solid = (lengths >= 3) & (middles >= width) & (middles < width * (self.size[1] - 1))
        for step in (-width, width):
            solid &= self.values[self._run_at(middles + step)] == self.values
        values, which = np.unique(self.values, return_inverse=True)
        counts, solids = np.bincount(which, lengths), np.bincount(which, lengths * solid)
        return values, counts.astype(np.int64), solids.astype(np.int64)

    def regions(self) -> tuple[NDArray[np.int32], Integers]:
        """The value and the area of each 8-connected region."""
        width, lengths, count = self.size[0], self.lengths, len(self.starts)
        lower = np.arange(np.searchsorted(self.starts, width), count)
        row_above = (self.starts[lower] // width - 1) * width
        left = self.starts[lower] - width
        first = self._run_at(np.maximum(left - 1, row_above))
        last = self._run_at(np.minimum(left + lengths[lower], row_above + width - 1))
        spans = last - first + 1
        below = np.repeat(lower, spans)
        above = np.arange(len(below)) + np.repeat(first - (np.cumsum(spans) - spans), spans)
        joined = self.values[below] == self.values[above]
        roots = connect(count, above[joined], below[joined])
        is_root = roots == np.arange(count)
        return self.values[is_root], np.bincount(roots, lengths, count)[is_root].astype(np.int64)

    def _run_at(self, positions: NDArray[Any]) -> Integers:
        return np.searchsorted(self.starts, positions, side="right") - 1


def connect(count: int, left: Integers, right: Integers) -> Integers:
    """For each of `count` nodes, the lowest node that the edges left-right connect it to."""
    roots = np.arange(count)
    while len(left):
        np.minimum.at(roots, np.maximum(left, right), np.minimum(left, right))
        while not np.array_equal(jumped := roots[roots], roots):
            roots = jumped
        apart = roots[left] != roots[right]
        left, right = roots[left[apart]], roots[right[apart]]
    return roots
