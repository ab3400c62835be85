"""Each predicted class as horizontal runs of pixels: what the descriptive formats start from.

One pass over the mask finds the runs. All else costs in proportion to the outlines, not to the area.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from segcore.classes import ClassInfo
from segcore.data.runs import Runs
from segcore.inference.arrays import Bytes, Indices, Size
from segcore.inference.prediction import Prediction
from segcore.inference.upsampling import places_between

_PIXELS_AT_ONCE = 1 << 22
"""Few enough that their sum fits 32 bits."""


@dataclass(frozen=True)
class Extent:
    """Runs in reading order. Each covers `left <= x < right` in its row."""

    rows: Indices
    lefts: Indices
    rights: Indices
    size: Size

    @property
    def area(self) -> int:
        return int((self.rights - self.lefts).sum())

    @property
    def box(self) -> tuple[int, int, int, int]:
        """left, top, width, height"""
        left, top = int(self.lefts.min()), int(self.rows[0])
        return left, top, int(self.rights.max()) - left, int(self.rows[-1]) + 1 - top

    def part(self, chosen: Indices | slice) -> "Extent":
        return Extent(self.rows[chosen], self.lefts[chosen], self.rights[chosen], self.size)

    def regions(self, *, join_corners: bool) -> Indices:
        """The region of each run, numbered in reading order."""
        # SciPy takes a quarter of a second to import, which the API need not spend.
        from scipy.sparse import csgraph, csr_array

        stride = self.size[0] + 1
        starts, ends = self.rows * stride + self.lefts, self.rows * stride + self.rights
        first_below = np.searchsorted(ends, starts + stride, "left" if join_corners else "right")
        counts = np.searchsorted(starts, ends + stride, "right" if join_corners else "left") - first_below
        offsets = np.concatenate([[0], np.cumsum(counts)])
        below = np.arange(offsets[-1]) + np.repeat(first_below - offsets[:-1], counts)
        touching = csr_array((np.ones(len(below)), below, offsets), shape=(len(starts), len(starts)))
        return np.asarray(csgraph.connected_components(touching, directed=False)[1], np.intp)

    def mean_of(self, coarse: Bytes) -> float:
        """The mean over these pixels of `coarse`, as if it were upsampled to the image's size."""
        width, height = self.size
        places = places_between(len(coarse), height)[self.rows]
        band_rows, total = max(1, _PIXELS_AT_ONCE // width), 0.0
        for top in range(int(places[0]), int(places[-1]) + 1, band_rows):
            runs = slice(*np.searchsorted(places, [top, top + band_rows]))
            band = coarse[top : min(top + band_rows, int(places[-1]) + 1) + 1]
            sums = cv2.integral(cv2.resize(band, (width, len(band))))
            upper = places[runs].astype(np.intp) - top
            lower_share = places[runs] % 1
            for row, share in (upper, 1 - lower_share), (np.minimum(upper + 1, len(band) - 1), lower_share):
                left, right = (sums[row + 1, x] - sums[row, x] for x in (self.lefts[runs], self.rights[runs]))
                total += float(((right - left) * share).sum())
        return total / self.area


def extents(prediction: Prediction, *, transposed: bool = False) -> Iterator[tuple[int, ClassInfo, Extent]]:
    """The output, class and extent of each class that is present."""

    def runs_of(labels: Bytes) -> tuple[Indices, Extent]:
        # OpenCV transposes far faster than NumPy.
        runs = Runs.of(cv2.transpose(labels) if transposed else labels)
        rows, lefts = np.divmod(runs.starts.astype(np.intp), runs.size[0])
        return runs.values.astype(np.intp), Extent(
            rows, lefts, lefts + runs.lengths.astype(np.intp), runs.size
        )

    shared = None if prediction.manifest.overlapping else runs_of(prediction.labels)
    for output, info in enumerate(prediction.manifest.output_classes):
        values, runs = shared or runs_of(prediction.labels[output])
        if len(chosen := np.flatnonzero(values == (info.id if shared else 1))):
            yield output, info, runs.part(chosen)


def confidence(prediction: Prediction, output: int, extent: Extent) -> float:
    """The class's mean probability over its own pixels."""
    return round(extent.mean_of(prediction.coarse_probability(output)) / 255, 4)
