"""Finding copies and near copies of images, in time that grows linearly with their number."""

import base64
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from ..images import Pixels, resize_image
from .runs import Integers
from .schema import Sample

SIDE = 32
NEAR = 0.65
"""Images whose detail correlates at least this well are near duplicates."""
_COPY = 0.97
_SAME_SHOT = 0.15
_FEWEST_FRAMES = 20
_DARK = 0.08
_BLOCK = 2048
_TABLES = 24
_WINDOW = 256
_NEIGHBOURS = 4


def signature(pixels: Pixels) -> str:
    grey = cv2.cvtColor(resize_image(pixels, (2 * SIDE, 2 * SIDE)), cv2.COLOR_RGB2GRAY)
    return base64.b64encode(cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA).tobytes()).decode()


def thumbnail(sample: Sample) -> Pixels:
    """The grey picture in the sample's signature."""
    return np.frombuffer(base64.b64decode(sample.signature), np.uint8).reshape(SIDE, SIDE)


def similar_pairs(
    samples: Sequence[Sample], vectors: NDArray[np.float32] | None = None
) -> tuple[Integers, Integers, NDArray[np.float32]]:
    """Positions of near duplicates, and how alike they are: exactly 1 for the same picture."""
    vectors = detail_vectors(samples) if vectors is None else vectors
    found = [_close_pairs(vectors, rows) for rows in _candidate_sets(vectors)]
    first: dict[str, int] = {}
    exact = [(first.setdefault(sample.digest, at), at) for at, sample in enumerate(samples) if sample.digest]
    found.append(np.array([pair for pair in exact if pair[0] != pair[1]], np.int64).reshape(-1, 2))
    left, right = np.unique(np.sort(np.concatenate(found), axis=1), axis=0).T
    scores = np.array(
        [
            1.0 if samples[a].digest == samples[b].digest else min(float(vectors[a] @ vectors[b]), 0.9999)
            for a, b in zip(left.tolist(), right.tolist(), strict=True)
        ],
        np.float32,
    )
    return left, right, scores


def are_copies(
    samples: Sequence[Sample], left: Integers, right: Integers, scores: NDArray[np.float32]
) -> NDArray[np.bool_]:
    """Which pairs are one picture, perhaps resized or saved again.

    A fixed camera's pictures can differ by one small object, so the labels must agree too.
    """
    copies: NDArray[np.bool_] = scores == 1
    for at in np.flatnonzero(~copies & (scores >= _COPY)):
        one, other = (
            np.sort(list(sample.class_pixels.values())) / (sample.size[0] * sample.size[1])
            for sample in (samples[left[at]], samples[right[at]])
        )
        copies[at] = (
            not len(one) or not len(other) or (len(one) == len(other) and np.allclose(one, other, rtol=0.05))
        )
    return copies


def shot_continues(vectors: NDArray[np.float32]) -> Integers:
    """The positions whose next image is of the same shot, if the images are frames or slices in order.

    They are when neighbours by name resemble each other far more often than distant images do.
    """
    if len(vectors) < _FEWEST_FRAMES:
        return np.zeros(0, np.int64)
    spread = vectors[:: max(1, len(vectors) // 300)]
    distant = (spread @ spread.T)[np.triu_indices(len(spread), len(spread) // 4)]
    unusual = np.einsum("ij,ij->i", vectors[:-1], vectors[1:]) > max(_SAME_SHOT, np.quantile(distant, 0.97))
    return np.flatnonzero(unusual & (unusual.mean() > 0.25))


def detail_vectors(samples: Sequence[Sample]) -> NDArray[np.float32]:
    """Unit vectors of each picture's detail, without the shading and black surround that all eyes share."""
    vectors = np.zeros((len(samples), SIDE * SIDE), np.float32)
    for vector, sample in zip(vectors, samples, strict=True):
        if sample.signature:
            grey = thumbnail(sample).astype(np.float32)
            lit = cv2.erode((grey > _DARK * grey.max()).astype(np.float32), np.ones((3, 3), np.uint8))
            shading = cv2.GaussianBlur(grey * lit, (0, 0), 1) / (cv2.GaussianBlur(lit, (0, 0), 1) + 1e-6)
            detail = ((grey - shading) * lit).reshape(-1)
            # The root keeps a few strong edges from outweighing all the rest.
            detail = np.sign(detail) * np.sqrt(np.maximum(np.abs(detail) - 0.5, 0))
            if np.count_nonzero(detail) >= SIDE:
                vector[:] = detail / np.linalg.norm(detail)
    return vectors


def _candidate_sets(vectors: NDArray[np.float32]) -> list[Integers]:
    """Small sets are compared in full. In large ones, only neighbours by name or by a random hash are."""
    count = len(vectors)
    if count <= _BLOCK:
        return [np.arange(count)]
    rng = np.random.default_rng(0)
    orders = [np.arange(count)]
    for _ in range(_TABLES):
        projections = vectors @ rng.standard_normal((vectors.shape[1], 24), np.float32)
        orders.append(np.argsort((projections > np.median(projections, axis=0)) @ (1 << np.arange(24))))
    return [order[at : at + _WINDOW + 32] for order in orders for at in range(0, count, _WINDOW)]


def _close_pairs(vectors: NDArray[np.float32], rows: Integers) -> Integers:
    block = vectors[rows]
    scores = block @ block.T
    np.fill_diagonal(scores, 0)
    active = np.flatnonzero(scores.max(axis=1, initial=0) >= NEAR)
    if len(rows) == len(vectors) and np.count_nonzero(scores >= NEAR) < 100_000:
        return np.argwhere(scores >= NEAR)
    closest = np.argsort(-scores[active], axis=1)[:, :_NEIGHBOURS]
    left = np.broadcast_to(active[:, None], closest.shape)
    near = scores[left, closest] >= NEAR
    return np.stack([rows[left[near]], rows[closest[near]]], axis=1)
