"""Polygons with holes, in pixel coordinates. They follow the pixels' edges, so their areas are exact."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
from pydantic_core import to_json

from segcore.inference.arrays import Indices
from segcore.inference.formats.extents import Extent, extents
from segcore.inference.prediction import Prediction

Ring = list[tuple[int, int]]


def encode(prediction: Prediction, source: bytes | Path) -> bytes:
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": rings},
            "properties": {"class_id": info.id, "name": info.name, "color": info.color, "area": area},
        }
        for _, info, extent in extents(prediction)
        for rings, area in _polygons(extent)
    ]
    return to_json({"type": "FeatureCollection", "bbox": [0, 0, *prediction.size], "features": features})


def _polygons(extent: Extent) -> Iterator[tuple[list[Ring], int]]:
    """Each region's outer ring, then its holes; and its area."""
    # Parts that touch only at a corner must be separate polygons, or a ring would touch itself.
    regions = extent.regions(join_corners=False)
    areas = np.bincount(regions, extent.rights - extent.lefts).astype(int).tolist()
    polygons: list[list[Ring]] = [[] for _ in areas]
    for region, ring in _rings(extent, regions):
        polygons[region].append(ring)
    return zip(polygons, areas, strict=True)


def _rings(extent: Extent, regions: Indices) -> Iterator[tuple[int, Ring]]:
    """An outline goes up the left sides of runs and down their right sides, and level between them."""
    width, height = extent.size
    region, x = np.tile(regions, 2), np.concatenate([extent.lefts, extent.rights])
    from_y, to_y = (
        np.concatenate(sides) for sides in [(extent.rows + 1, extent.rows), (extent.rows, extent.rows + 1)]
    )
    # Along a line between two rows, the nth side that arrives leads to the nth that leaves. Where a region
    # meets itself at a corner, left sides come first: that closes off a hole, and no ring touches itself.
    arriving, leaving = (
        np.argsort((region * (height + 1) + y) * (width + 1) + x, kind="stable") for y in (to_y, from_y)
    )
    following = np.empty_like(arriving)
    following[arriving] = leaving

    # Only the sides that end in a turn give corners: one where they end, one where the next begins.
    sides, ring_starts = _cycles(following)
    turns = np.flatnonzero(x[sides] != x[following[sides]])
    turning = sides[turns]
    xs = np.stack([x[turning], x[following[turning]]], axis=1).ravel()
    corners = list(zip(xs.tolist(), np.repeat(to_y[turning], 2).tolist(), strict=True))
    limits = (2 * np.searchsorted(turns, [*ring_starts, len(sides)])).tolist()
    for owner, (first, end) in zip(region[sides[ring_starts]].tolist(), pairwise(limits), strict=True):
        yield owner, [*corners[first:end], corners[first]]


def _cycles(following: Indices) -> tuple[Indices, list[int]]:
    """A permutation's cycles one after the other, by their lowest member; and where each starts."""
    unvisited = following.tolist()
    members: list[int] = []
    starts = []
    for member, next_member in enumerate(unvisited):
        if next_member >= 0:
            starts.append(len(members))
            while (next_member := unvisited[member]) >= 0:
                members.append(member)
                unvisited[member] = -1
                member = next_member
    return np.array(members), starts
