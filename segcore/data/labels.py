"""From a sample's files or shapes to class ids."""

from collections import defaultdict
from collections.abc import Callable
from functools import reduce

import numpy as np

from ..classes import IGNORE
from ..errors import InputError
from ..images import orient, upright_size
from .colors import GREY
from .masks import Mask, Reading, read_mask
from .runs import Runs
from .schema import Dataset, Encoding, Labels, Sample
from .shapes import paint
from .snapping import snap

Layers = dict[int | None, Runs]
"""One map of class ids under None, or a map of 0 and 1 under each class id. In the stored frame."""


def load_labels(dataset: Dataset, sample: Sample) -> Labels:
    """A sample's labels at full size, in the frame of its upright image."""
    if dataset.kind == "tags":
        raise InputError("this dataset has tags and no masks: use a dataset with masks")
    if sample.source:
        return _merged_labels(dataset, sample)
    layers = label_layers(dataset, sample, lambda path: _read(dataset, sample, path))
    upright = {key: orient(runs.dense(), sample.label_orientation) for key, runs in layers.items()}
    if None in upright:
        return upright[None]
    stack = np.zeros((len(dataset.classes) - 1, *sample.size[::-1]), np.uint8)
    for plane, info in zip(stack, dataset.classes[1:], strict=True):
        if info.id in upright:
            plane[:] = upright[info.id]
        if IGNORE in upright:
            plane[upright[IGNORE] > plane] = IGNORE
    return stack if dataset.overlapping else flatten_labels(dataset, stack)


def flatten_labels(dataset: Dataset, labels: Labels) -> Labels:
    """One class for each pixel. Where classes overlap, the one that is rarer in the dataset wins."""
    if labels.ndim == 2:
        return labels
    flat = np.full(labels.shape[1:], dataset.classes[0].id, np.uint8)
    flat[labels.min(axis=0, initial=IGNORE) == IGNORE] = IGNORE
    for plane, info in sorted(
        zip(labels, dataset.classes[1:], strict=True), key=lambda pair: -pair[1].pixels
    ):
        flat[plane == 1] = info.id
    return flat


def label_layers(dataset: Dataset, sample: Sample, read: Callable[[str], Mask]) -> Layers:
    encoding, size = dataset.encoding, upright_size(sample.size, sample.label_orientation)
    if encoding.kind == "shapes":
        shapes = [(shape, encoding.ids[shape.value]) for shape in sample.shapes]
        if not dataset.overlapping:
            return {None: Runs.of(paint(shapes, size))}
        return {
            class_id: Runs.of(paint([(shape, 1) for shape, other in shapes if other == class_id], size))
            for class_id in {class_id for _, class_id in shapes} - {0}
        }
    parts: dict[int | None, list[Runs]] = defaultdict(list)
    for file in sample.masks:
        mask = read(file.path)
        if file.value is None:
            parts[None].append(_class_ids(mask, encoding, file.path))
        elif encoding.ids[file.value]:
            parts[encoding.ids[file.value]].append(_foreground(mask, encoding))
    if not parts and encoding.kind != "class_masks":
        return {None: Runs.of(np.full(size[::-1], encoding.ids.get(0, 0), np.uint8))}
    return {key: reduce(_union, runs) for key, runs in parts.items()}


def _read(dataset: Dataset, sample: Sample, path: str) -> Mask:
    try:
        mask = read_mask(dataset.file_path(path))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if upright_size(mask.runs.size, sample.label_orientation) != sample.size:
        raise InputError(f"{path} has changed size since the dataset was scanned: rescan it")
    return mask


def _union(first: Runs, second: Runs) -> Runs:
    return Runs.of(np.maximum(first.dense(), second.dense()))


def _foreground(mask: Mask, encoding: Encoding) -> Runs:
    levels = mask.levels(mask.runs.values)
    is_plain = encoding.threshold is None and not mask.lossy and np.isin(levels, (0, levels.max())).all()
    return mask.runs.with_values(levels >= (1 if is_plain else encoding.cut))


def _class_ids(mask: Mask, encoding: Encoding, path: str) -> Runs:
    if encoding.kind == "binary":
        runs = _foreground(mask, encoding)
        return runs.with_values(np.array([encoding.ids[0], encoding.ids[1]])[runs.values])
    reading: Reading = (
        "palette" if encoding.kind == "palette" else "grey" if encoding.kind == "grey" else "color"
    )
    values = mask.read(mask.runs.values, reading)
    known, ids = np.array(sorted(encoding.ids.items())).T
    positions = np.searchsorted(known, values).clip(max=len(known) - 1)
    if (known[positions] == values).all():
        return mask.runs.with_values(ids[positions])
    if not encoding.snap:
        raise InputError(f"{path} holds values that it did not when the dataset was scanned: rescan it")
    scale = 1 if reading == "color" else GREY
    return Runs.of(
        ids.astype(np.uint8)[snap(mask.runs.with_values(values * scale), (known * scale).tolist())]
    )


def _merged_labels(dataset: Dataset, sample: Sample) -> Labels:
    source = dataset.sources[sample.source or ""]
    labels = load_labels(source.dataset, sample.model_copy(update={"name": sample.image, "source": None}))
    if not dataset.overlapping:
        table = np.full(256, IGNORE, np.uint8)
        table[list(source.ids)] = list(source.ids.values())
        return table[labels]
    # A class that this source never labels is unknown on its images, not absent.
    stack = np.full((len(dataset.classes) - 1, *labels.shape[-2:]), IGNORE, np.uint8)
    position = {info.id: number for number, info in enumerate(source.dataset.classes[1:])}
    for plane, info in zip(stack, dataset.classes[1:], strict=True):
        own = [old for old, new in source.ids.items() if new == info.id]
        if own and labels.ndim == 2:
            plane[:] = np.where(labels == IGNORE, IGNORE, np.isin(labels, own))
        elif own:
            parts = labels[[position[old] for old in own]]
            plane[:] = np.where((parts == 1).any(axis=0), 1, parts.max(axis=0))
    return stack
