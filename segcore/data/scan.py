"""Scanning a folder: from its files to a `Dataset` and a report."""

import hashlib
import os
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from ..classes import IGNORE, ClassInfo
from ..errors import InputError
from ..images import intensity_for
from .catalog import SourceClass, number_classes, with_background
from .class_files import declared_classes
from .declared_splits import declare_splits
from .encodings import decide_encoding, decide_threshold
from .groups import assign_groups, declared_groups
from .layouts import find_layout
from .listing import Listing
from .masks import Mask, read_mask
from .measuring import class_findings, count_classes, measure, set_object_sizes
from .model_labels import report_mark
from .reading import Reading, choose_frames, read_item
from .schema import Dataset, DatasetOptions, Encoding, Sample
from .survey import Survey
from .tree import Tree, natural_order

Progress = Callable[[float], None]
In = TypeVar("In")
Out = TypeVar("Out")

_KEPT_RUNS = 16_000_000
"""Masks stay in memory between the passes up to this many runs (8 bytes each); the rest are read again."""
_SMALL_FILE = 16_000
_LEVELS = ("error", "warning", "info")


def scan_dataset(
    root: Path | str,
    options: DatasetOptions | None = None,
    *,
    previous_classes: Sequence[ClassInfo] | None = None,
    progress: Progress | None = None,
    boundary: Path | None = None,
) -> Dataset:
    """Read a folder as a dataset. No file outside `boundary`, by default the folder itself, is read."""
    options, report = options or DatasetOptions(), progress or (lambda fraction: None)
    tree = Tree(Path(root), options, boundary)
    report(0.0)
    listing = find_layout(tree)
    report(0.01)
    listing.items.sort(key=lambda item: natural_order(item.image))
    declare_splits(tree, listing.items)
    readings, survey, kept = _read_files(tree, listing, report)
    choose_frames(tree, readings)
    encoding, sources = _decide(tree, listing, survey)
    classes, encoding.ids = number_classes(sources, options, previous_classes)
    dataset = Dataset(
        root=tree.root,
        boundary=tree.boundary,
        listing_digest=tree.digest,
        options=options,
        layout=listing.layout or "",
        kind="tags" if listing.kind == "tags" else "masks",
        overlapping=_overlaps(listing, options),
        encoding=encoding,
        classes=classes,
        samples=[reading.sample for reading in readings if reading.sample],
        color_modes=Counter(reading.mode for reading in readings),
        intensity=_intensity(tree, readings),
    )
    _measure(tree, dataset, kept, report)
    _report_decisions(tree, dataset, sources, survey)
    report_mark(tree)
    report(0.95)
    tree.findings += assign_groups(
        dataset.samples, declared_groups(tree, dataset.samples), options.group_duplicates
    )
    report(0.99)
    dataset.findings = sorted(
        tree.findings + class_findings(dataset), key=lambda item: _LEVELS.index(item.level)
    )
    dataset.fingerprint = fingerprint(dataset, [reading.label_digest for reading in readings])
    report(1.0)
    return dataset


def has_changed(dataset: Dataset) -> bool:
    """Whether any file was added, removed or rewritten since the scan. Reads no file."""
    if dataset.sources:
        return any(has_changed(source.dataset) for source in dataset.sources.values())
    try:
        return Tree(dataset.root, dataset.options, dataset.boundary).digest != dataset.listing_digest
    except InputError:
        return True


def fingerprint(dataset: Dataset, contents: list[bytes]) -> str:
    decisions = {"kind", "overlapping", "intensity", "encoding", "classes"}
    digest = hashlib.sha256(dataset.model_dump_json(include=decisions).encode() + b"".join(contents))
    for sample in dataset.samples:
        digest.update(sample.model_dump_json(exclude={"signature", "class_objects"}).encode())
    return digest.hexdigest()


def _in_parallel(
    work: Callable[[In], Out], items: Sequence[In], threads: int, report: Progress, span: tuple[float, float]
) -> Iterator[Out]:
    """Results in order, with few enough in flight to bound memory."""
    step = max(1, len(items) // 200)
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Out]] = deque()
        for done, item in enumerate(items):
            if done % step == 0:
                report(span[0] + (span[1] - span[0]) * done / len(items))
            if threads == 1:
                yield work(item)
                continue
            pending.append(pool.submit(work, item))
            if len(pending) > 4 * threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _threads(tree: Tree, images: list[str]) -> int:
    """Small files take more Python than decoding, and threads would only fight over the interpreter."""
    is_small = sum(tree.stamps[image][0] for image in images) < _SMALL_FILE * len(images)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return 1 if is_small else min(cores, 8)


def _read_files(
    tree: Tree, listing: Listing, report: Progress
) -> tuple[list[Reading], Survey, dict[str, Mask]]:
    readings: list[Reading] = []
    survey, room = Survey(), _KEPT_RUNS
    kept: dict[str, Mask] = {}
    faults: dict[tuple[str, str], list[str]] = defaultdict(list)
    threads = _threads(tree, [item.image for item in listing.items])
    for reading in _in_parallel(
        lambda item: read_item(tree, item), listing.items, threads, report, (0.02, 0.8)
    ):
        for code, message, path in reading.faults:
            faults[code, message].append(path)
        if reading.sample:
            for file, (mask, histogram) in zip(reading.sample.masks, reading.masks, strict=True):
                survey.add(mask, histogram)
                room -= len(mask.runs.starts) + 200
                if room > 0:
                    kept[file.path] = mask
            reading.masks = []
            readings.append(reading)
    for (code, message), paths in faults.items():
        tree.report_files("warning", code, message, paths)
    if not readings or (listing.kind in ("masks", "class_masks") and not survey.stored_as):
        causes = [f"{item.message} First: {item.files[0]}" for item in tree.findings if item.files]
        raise InputError(" ".join(["no image could be read together with its labels.", *causes[-3:]]))
    return readings, survey, kept


def _decide(tree: Tree, listing: Listing, survey: Survey) -> tuple[Encoding, list[SourceClass]]:
    if listing.kind == "masks":
        is_supplied = listing.declared is not None and not (tree.options.classes or tree.options.class_file)
        return decide_encoding(
            tree, survey, listing.declared or [] if is_supplied else declared_classes(tree)
        )
    reasons = {"shapes": "Drawn shapes are rasterised.", "tags": "Images have tags, and no masks."}
    encoding = Encoding(kind=listing.kind, reason=reasons.get(listing.kind, ""))
    if listing.kind == "class_masks":
        decide_threshold(tree, survey, encoding)
    return encoding, with_background(listing.classes)


def _overlaps(listing: Listing, options: DatasetOptions) -> bool:
    if options.overlapping and listing.kind not in ("class_masks", "shapes"):
        raise InputError('classes overlap only in per-class masks and in polygons: remove "overlapping"')
    return listing.kind == "class_masks" if options.overlapping is None else options.overlapping


def _intensity(tree: Tree, readings: list[Reading]) -> tuple[float, float] | None:
    ranges = [(one.value_range, one.sample.split) for one in readings if one.value_range and one.sample]
    if not ranges:
        return tree.options.intensity
    # Test images are scaled as any new image would be, so they have no say unless they are all there is.
    counted = [span for span, split in ranges if split != "test"] or [span for span, _ in ranges]
    lows, highs = zip(*counted, strict=True)
    low, high = tree.options.intensity or intensity_for(min(lows), max(highs))
    message = (
        f'Images of more than 8 bits are scaled from {low:g}..{high:g} to 0..255; "intensity" changes that.'
    )
    tree.report("info", "intensity", message)
    return low, high


def _measure(tree: Tree, dataset: Dataset, kept: dict[str, Mask], report: Progress) -> None:
    def read(path: str) -> Mask:
        return kept.pop(path, None) or read_mask(tree.read(path))

    def work(sample: Sample) -> Counter[tuple[int, int]]:
        return measure(dataset, sample, read)

    objects: Counter[tuple[int, int]] = Counter()
    if dataset.kind == "tags":
        for sample in dataset.samples:
            sample.tags = sorted({dataset.encoding.ids[tag] for tag in sample.tags} - {0, IGNORE})
    else:
        threads = _threads(tree, [sample.name for sample in dataset.samples])
        for found in _in_parallel(work, dataset.samples, threads, report, (0.8, 0.95)):
            objects.update(found)
    count_classes(dataset)
    set_object_sizes(dataset, objects)


def _report_decisions(tree: Tree, dataset: Dataset, sources: list[SourceClass], survey: Survey) -> None:
    encoding = dataset.encoding
    tree.report("info", "layout", f'Read {len(dataset.samples)} images with the layout "{dataset.layout}".')
    tree.report("info", "encoding", encoding.reason)
    if ignored := [source.name for source in sources if encoding.ids.get(source.value) == IGNORE]:
        message = f'Ignored in training and scores: {", ".join(ignored)}. "keep" makes classes of them.'
        tree.report("info", "ignored", message)
    if encoding.snap:
        total = sum(s.size[0] * s.size[1] * len(s.masks) for s in dataset.samples)
        share = 1 - sum(survey.colors.pixels[color] for color in encoding.ids) / total
        message = f"{100 * share:.3g}% of mask pixels match no class exactly, and were snapped to one nearby."
        tree.report("warning" if share > 0.01 else "info", "snapped", message)
