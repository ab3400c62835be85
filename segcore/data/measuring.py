"""The second pass of a scan: count each class's pixels and objects."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ..classes import IGNORE
from .labels import label_layers
from .masks import Mask
from .runs import Runs
from .schema import Dataset, Finding, ObjectSizes, Sample
from .tree import finding

_BINS_AN_OCTAVE = 16


class Totals(NamedTuple):
    """Counts by class id."""

    pixels: Counter[int]
    objects: Counter[int]
    images: Counter[int]


def measure(dataset: Dataset, sample: Sample, read: Callable[[str], Mask]) -> Counter[tuple[int, int]]:
    """Fill in the sample's counts and tags. Returns its counts of objects by class id and size bin."""
    pixels: Counter[int] = Counter()
    regions: Counter[int] = Counter()
    objects: Counter[tuple[int, int]] = Counter()
    layers = label_layers(dataset, sample, read)
    for class_id, runs in layers.items():
        ids, areas = runs.regions()
        if class_id is not None:
            ids, areas = ids[ids > 0] * class_id, areas[ids > 0]
        for found, area in zip(ids.tolist(), areas.tolist(), strict=True):
            pixels[found] += area
        regions.update(ids.tolist())
        bins = np.rint(np.log2(areas) * (_BINS_AN_OCTAVE / 2)).astype(int)
        objects.update(zip(ids.tolist(), bins.tolist(), strict=True))
    if None not in layers:
        pixels[0] = sample.size[0] * sample.size[1] - _covered(list(layers.values()))
    sample.class_pixels = {key: count for key, count in sorted(pixels.items()) if count and key != IGNORE}
    sample.class_objects = {key: regions[key] for key in sample.class_pixels if regions[key]}
    sample.tags = list(sample.class_pixels)
    return objects


def _covered(layers: list[Runs]) -> int:
    """The number of pixels that any of these maps of 0 and 1 marks."""
    if not layers:
        return 0
    starts = np.concatenate([runs.starts[runs.values > 0] for runs in layers])
    ends = starts + np.concatenate([runs.lengths[runs.values > 0] for runs in layers])
    order = np.argsort(starts)
    reached = np.maximum.accumulate(ends[order])
    return int((reached - np.maximum(starts[order], np.r_[0, reached[:-1]][: len(order)])).sum())


def class_totals(samples: Iterable[Sample]) -> Totals:
    totals = Totals(Counter(), Counter(), Counter())
    for sample in samples:
        totals.pixels.update(sample.class_pixels)
        totals.objects.update(sample.class_objects)
        totals.images.update(sample.tags)
    return totals


def count_classes(dataset: Dataset) -> None:
    """Sum the samples' counts into the classes."""
    pixels, _, images = class_totals(dataset.samples)
    total = sum(sample.size[0] * sample.size[1] for sample in dataset.samples)
    for info in dataset.classes:
        info.pixels, info.images, info.share = pixels[info.id], images[info.id], pixels[info.id] / total
    sizes = Counter(f"{sample.size[0]}x{sample.size[1]}" for sample in dataset.samples)
    dataset.image_sizes = dict(sizes.most_common(20))


def set_object_sizes(dataset: Dataset, objects: Counter[tuple[int, int]]) -> None:
    by_class: dict[int, dict[int, int]] = defaultdict(dict)
    for (class_id, size_bin), count in objects.items():
        by_class[class_id][size_bin] = count
    for info in dataset.classes:
        if counts := by_class.get(info.id):
            sizes = 2 ** (np.array(list(counts)) / _BINS_AN_OCTAVE)
            weights = list(counts.values())
            p10, median, p90 = np.percentile(
                sizes, [10, 50, 90], weights=weights, method="inverted_cdf"
            ).round(1)
            info.object_sizes = ObjectSizes(count=sum(weights), p10=p10, median=median, p90=p90)


def with_object_counts(scan: Dataset) -> Dataset:
    """A job that an older release began keeps its old scan, whose totals are then shared out by area."""
    if scan.lacks_object_counts:
        areas = {one.id: one.pixels / one.object_sizes.count for one in scan.classes if one.object_sizes}
        for sample in scan.samples:
            sample.class_objects = {
                class_id: max(1, round(pixels / areas[class_id]))
                for class_id, pixels in sample.class_pixels.items()
                if class_id in areas
            }
    return scan


def class_findings(dataset: Dataset) -> list[Finding]:
    findings = []
    has_background = dataset.encoding.kind in ("class_masks", "shapes", "tags")
    if absent := [info.name for info in dataset.classes[has_background:] if not info.images]:
        findings.append(
            finding("warning", "unused_classes", f"Declared classes never occur: {', '.join(absent)}.")
        )
    trained = {tag for sample in dataset.samples if sample.split in (None, "train") for tag in sample.tags}
    if not any(sample.split in (None, "train") for sample in dataset.samples):
        message = 'No image is declared for training. To train on this dataset, set {"ignore_splits": true}.'
        findings.append(finding("warning", "no_training_images", message))
    elif unseen := [info.name for info in dataset.classes if info.images and info.id not in trained]:
        findings.append(
            finding("warning", "untrained_classes", f"No training image shows: {', '.join(unseen)}.")
        )
    if sum(info.images > 0 for info in dataset.classes[has_background:]) < 2 - has_background:
        message = "The labels mark no more than one class, so there is nothing to learn: check their export."
        findings.append(finding("error", "one_class", message))
    return findings
