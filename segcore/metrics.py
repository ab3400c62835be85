"""Scores from pixel counts pooled over a set of images, with ignored pixels left out."""

import statistics
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from segcore.classes import IGNORE, ClassInfo

Bytes = NDArray[np.uint8]
Counts = NDArray[np.int64]

PRESENT_FROM = 0.5
"""The probability from which an image is said to carry a tag."""
_CLASS_SCORES = ("iou", "dice", "precision", "recall", "aupr")
_TAG_SCORES = ("precision", "recall", "aupr")
_SET_SCORES = ("miou", "dice", "pixel_accuracy", "dice_pooled", "aupr")
# OpenCV counts in float32, which is exact up to here.
_EXACT_COUNT = 1 << 24


class ClassMetrics(BaseModel):
    id: int
    name: str
    iou: float | None = None
    dice: float | None = None
    precision: float | None = None
    recall: float | None = None
    aupr: float | None = None
    pixels: int = 0
    """How many pixels truly belong to the class."""


class ClassTagMetrics(BaseModel):
    id: int
    name: str
    images: int
    """How many images truly carry the tag."""
    precision: float | None = None
    recall: float | None = None
    aupr: float | None = None


class TagMetrics(BaseModel):
    """How well whole images are tagged, as means over the classes."""

    precision: float | None = None
    recall: float | None = None
    aupr: float | None = None
    per_class: list[ClassTagMetrics] = []


class Metrics(BaseModel):
    """Fractions. A class absent from both truth and prediction is null and leaves the means."""

    miou: float | None = None
    dice: float | None = None
    pixel_accuracy: float | None = None
    dice_pooled: float | None = None
    """One Dice over the pixels of all classes, background included. Large classes dominate it."""
    aupr: float | None = None
    per_class: list[ClassMetrics] = []
    confusion: list[list[int]] | None = None
    """Rows are the truth and columns the prediction, in the order of `per_class`."""
    std: dict[str, float | None] | None = None
    tags: TagMetrics | None = None
    """For a model that was trained on tags, scored on tags."""
    note: str | None = None
    """What these scores do not show."""

    def averaged_without(self, names: Collection[str]) -> "Metrics":
        """These metrics, with the named classes left out of the means."""
        kept = [scores for scores in self.per_class if scores.name not in names]
        means = {
            "miou": _mean(scores.iou for scores in kept),
            "dice": _mean(scores.dice for scores in kept),
            "aupr": _mean(scores.aupr for scores in kept),
        }
        return self.model_copy(update=means)


class Scorer:
    """Pools the counts of many images.

    Labels are an [H, W] map of class ids, or a stack with a 0/1 plane for each of `classes[1:]`.
    With `overlapping`, the background is not a scored class.
    """

    def __init__(self, classes: Sequence[ClassInfo], overlapping: bool) -> None:
        self._classes = list(classes)
        self._ids = [info.id for info in classes]
        self._first = int(overlapping)
        self._totals: dict[str, Counts] = {}

    def add(self, truth: Bytes, predicted: Bytes, probabilities: Bytes | None = None) -> Metrics:
        """Count one image and return its own scores. `probabilities` (0-255, a plane a class) give AUPR."""
        if truth.shape[-2:] != predicted.shape[-2:]:
            raise ValueError(f"truth is {truth.shape[-2:]} but the prediction is {predicted.shape[-2:]}")
        counts: dict[str, Counts] = {}
        if truth.ndim == predicted.ndim == 2:
            joint = _joint_histogram(truth, predicted)[self._ids]
            counts["confusion"] = joint[:, self._ids]
            hits, true, claimed = np.diag(counts["confusion"]), joint.sum(1), counts["confusion"].sum(0)
            counts["outcomes"] = np.stack([hits, claimed - hits, true - hits], axis=1)
            counts["decisions"] = np.array([hits.sum(), true.sum()])
        else:
            pairs = zip(self._planes(truth), self._planes(predicted), strict=True)
            tables = np.stack([_joint_histogram(true, claimed)[:2, :2] for true, claimed in pairs])
            counts["outcomes"] = np.stack([tables[:, 1, 1], tables[:, 0, 1], tables[:, 1, 0]], axis=1)
            counts["decisions"] = np.array([np.trace(tables[1:].sum(0)), tables[1:].sum()])
        if probabilities is not None:
            true_planes = truth if truth.ndim == 3 else self._planes(truth)[1:]
            ranked = zip(true_planes, probabilities[-len(true_planes) :], strict=True)
            counts["ranks"] = np.stack([_joint_histogram(true, levels)[:2] for true, levels in ranked])
        self._totals = {key: value + self._totals.get(key, 0) for key, value in counts.items()}
        return self._metrics(counts)

    def result(self) -> Metrics:
        return self._metrics(self._totals) if self._totals else Metrics()

    def _planes(self, labels: Bytes) -> list[Bytes]:
        """A plane for every class, the background's first."""
        if labels.ndim == 2:
            ignored = (labels == IGNORE) * np.uint8(IGNORE)
            return [(labels == class_id).view(np.uint8) | ignored for class_id in self._ids]
        # Only 0 and 1 are counted, so an ignored pixel stays out when its lowest bit flips.
        return [labels.max(axis=0) ^ np.uint8(1), *labels]

    def _metrics(self, counts: dict[str, Counts]) -> Metrics:
        per_class = []
        for index, info in list(enumerate(self._classes))[self._first :]:
            hits, false, missed = counts["outcomes"][index].tolist()
            has_ranks = index > 0 and "ranks" in counts
            per_class.append(
                ClassMetrics(
                    id=info.id,
                    name=info.name,
                    iou=_ratio(hits, hits + false + missed),
                    dice=_ratio(2 * hits, 2 * hits + false + missed),
                    precision=_ratio(hits, hits + false),
                    recall=_ratio(hits, hits + missed),
                    aupr=_average_precision(counts["ranks"][index - 1]) if has_ranks else None,
                    pixels=hits + missed,
                )
            )
        hits, false, missed = counts["outcomes"].sum(0).tolist()
        has_confusion = "confusion" in counts and not self._first
        return Metrics(
            pixel_accuracy=_ratio(*counts["decisions"].tolist()),
            dice_pooled=_ratio(2 * hits, 2 * hits + false + missed),
            per_class=per_class,
            confusion=counts["confusion"].tolist() if has_confusion else None,
        ).averaged_without(())


def score_tags(
    classes: Sequence[ClassInfo], truth: NDArray[np.bool_], scores: NDArray[np.float32]
) -> Metrics:
    """Both arrays are [images, classes]."""
    per_class = []
    for info, true, score in zip(classes, truth.T, scores.T, strict=True):
        claimed = score >= PRESENT_FROM
        hits = int((claimed & true).sum())
        levels = np.unique(score, return_inverse=True)[1]
        ranks = np.stack([np.bincount(levels[true == side], minlength=len(levels)) for side in (False, True)])
        per_class.append(
            ClassTagMetrics(
                id=info.id,
                name=info.name,
                images=int(true.sum()),
                precision=_ratio(hits, int(claimed.sum())),
                recall=_ratio(hits, int(true.sum())),
                aupr=_average_precision(ranks),
            )
        )
    return Metrics(
        tags=TagMetrics(**_means(per_class, _TAG_SCORES), per_class=per_class),
        note="Mask quality is unmeasured, because these images have only tags. To measure it, name a "
        "dataset with masks as test_dataset, or evaluate the model on one.",
    )


def mean_metrics(folds: Sequence[Metrics]) -> Metrics:
    """The mean of each score over folds, with the sample standard deviation when there are several."""
    if len(folds) == 1:
        return folds[0]
    confusions = [fold.confusion for fold in folds if fold.confusion]
    tags = [fold.tags for fold in folds if fold.tags]
    return Metrics(
        **_means(folds, _SET_SCORES),
        per_class=_class_means(folds, _CLASS_SCORES, "pixels"),
        tags=TagMetrics(**_means(tags, _TAG_SCORES), per_class=_class_means(tags, _TAG_SCORES, "images"))
        if tags
        else None,
        note=folds[0].note,
        confusion=np.sum(confusions, axis=0).tolist() if confusions else None,
        std={name: _deviation(getattr(fold, name) for fold in folds) for name in _SET_SCORES},
    )


def _means(models: Sequence[BaseModel], names: Iterable[str]) -> dict[str, Any]:
    return {name: _mean(getattr(model, name) for model in models) for name in names}


def _class_means(folds: Sequence[Metrics | TagMetrics], scores: Iterable[str], count: str) -> list[Any]:
    return [
        same[0].model_copy(update=_means(same, scores) | {count: sum(getattr(one, count) for one in same)})
        for same in zip(*(fold.per_class for fold in folds), strict=True)
    ]


def _joint_histogram(first: Bytes, second: Bytes) -> Counts:
    """How often each pair of byte values occurs: several times faster than numpy's bincount."""
    total = np.zeros((256, 256), np.int64)
    rows = max(1, _EXACT_COUNT // first.shape[1])
    for top in range(0, len(first), rows):
        strips = [np.ascontiguousarray(plane[top : top + rows]).view(np.uint8) for plane in (first, second)]
        total += cv2.calcHist(strips, [0, 1], None, [256, 256], [0, 256, 0, 256]).astype(np.int64)
    return total


def _average_precision(ranks: Counts) -> float | None:
    """From the counts of negative and of positive pixels at each probability level."""
    negatives, positives = ranks[:, ::-1]
    precision = positives.cumsum() / np.maximum((positives + negatives).cumsum(), 1)
    return _ratio(float(precision @ positives), int(positives.sum()))


def _ratio(part: float, whole: int) -> float | None:
    return part / whole if whole else None


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None


def _deviation(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.stdev(known) if len(known) > 1 else None
