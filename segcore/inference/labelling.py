"""A model's masks for a dataset's images, written as a dataset in the layout of CVAT's mask export."""

import csv
import json
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2

from segcore.classes import IGNORE, ClassInfo
from segcore.data import Dataset, DatasetOptions, Sample, plan_splits
from segcore.data.catalog import is_background, is_void
from segcore.data.colors import display_color, to_hex
from segcore.data.model_labels import AGREEMENT, MARK_FILE
from segcore.data.tree import fold, stem_of, suffix_of
from segcore.errors import InputError
from segcore.inference.evaluation import as_text_cell
from segcore.inference.files import replacing
from segcore.inference.options import PredictOptions
from segcore.inference.pictures import colourise
from segcore.inference.predictor import Predictor
from segcore.read_ahead import read_ahead

_SOURCES_FILE = "sources.csv"
_BLACK = "#000000"


def samples_to_label(dataset: Dataset, test_dataset: Dataset | None = None) -> list[Sample]:
    """All but the test images and their copies, which must stay unseen by whatever learns from the result."""
    pool = [one if one.split == "test" else one.model_copy(update={"split": None}) for one in dataset.samples]
    if all(sample.split == "test" for sample in pool):
        raise InputError("the dataset has only test images, and those are never labelled; choose another")
    plan = plan_splits(
        dataset.model_copy(update={"samples": pool}), val_fraction=0, test_dataset=test_dataset
    )
    return dataset.select(plan.folds[0].train)


def write_labelled(
    predictor: Predictor,
    dataset: Dataset,
    samples: Sequence[Sample],
    folder: Path,
    *,
    provenance: dict[str, Any],
    options: PredictOptions | None = None,
    progress: Callable[[float], None] | None = None,
) -> DatasetOptions:
    """Gives the options that read `folder` back exactly. Called again, it skips the images that are done."""
    options = (options or PredictOptions()).model_copy(update={"probabilities": False})
    classes = _with_distinct_colors(predictor.manifest.classes)
    stems = _flat_stems(samples)

    def label(sample: Sample) -> None:
        source, stem = dataset.image_path(sample), stems[sample.name]
        mask_file = folder / "SegmentationClass" / f"{stem}.png"
        if mask_file.exists():
            return
        with sample.named_in_errors():
            colors = colourise(predictor.predict(source, options).mask, classes)
        with replacing(folder / "JPEGImages" / (stem + suffix_of(sample.name))) as partial:
            shutil.copyfile(source, partial)
        with replacing(mask_file) as partial:
            partial.write_bytes(cv2.imencode(".png", cv2.cvtColor(colors, cv2.COLOR_RGB2BGR))[1].tobytes())

    for done, _ in enumerate(read_ahead(label, samples), 1):
        if progress:
            progress(done / len(samples))
    _write_lists(folder, samples, stems)
    _write_classes(folder, classes, provenance)
    return DatasetOptions(
        layout="voc",
        class_file=MARK_FILE,
        encoding="color",
        group_file=_SOURCES_FILE,
        mask_frame="upright",
        keep=[info.name for info in classes if is_void(info.name)],
        intensity=dataset.intensity,
    )


def _with_distinct_colors(classes: Sequence[ClassInfo]) -> list[ClassInfo]:
    """Only its colour tells a class in these masks, and labelling tools take black for the background."""
    wanted = {info.color for info in classes} | {_BLACK}
    spare = (color for n in range(1, IGNORE + 1) if (color := to_hex(display_color(n))) not in wanted)
    background = next((info for info in classes if is_background(info.name)), None)
    taken, distinct = {_BLACK}, []
    for info in classes:
        color = _BLACK if info is background else next(spare) if info.color in taken else info.color
        taken.add(color)
        distinct.append(info.model_copy(update={"color": color}))
    return distinct


def _flat_stems(samples: Sequence[Sample]) -> dict[str, str]:
    """Images keep their own names where that tells them apart, and are all numbered where it does not."""
    stems = {one.name: re.sub(r"[^\w.-]+", "_", stem_of(one.name)).lstrip(".-")[:60] for one in samples}
    # Pairing pays no heed to case or leading zeros.
    if len({re.sub(r"(?<!\d)0+(?=\d)", "", fold(stem)) for stem in stems.values()} - {""}) == len(stems):
        return stems
    return {name: f"{number:06d}_{stem}" for number, (name, stem) in enumerate(stems.items(), 1)}


def _write_lists(folder: Path, samples: Sequence[Sample], stems: dict[str, str]) -> None:
    for split in {sample.split or "train" for sample in samples}:
        listed = (f"{stems[one.name]}\n" for one in samples if (one.split or "train") == split)
        _write_text(folder / "ImageSets" / "Segmentation" / f"{split}.txt", "".join(listed))
    groups: dict[str, int] = {}
    with (
        replacing(folder / _SOURCES_FILE) as partial,
        partial.open("w", newline="", encoding="utf-8") as file,
    ):
        rows = csv.writer(file)
        rows.writerow(["image", "group", "source"])
        for sample in samples:
            group = groups.setdefault(sample.group or sample.name, len(groups))
            rows.writerow([stems[sample.name] + suffix_of(sample.name), group, as_text_cell(sample.name)])


def _write_classes(folder: Path, classes: Sequence[ClassInfo], provenance: dict[str, Any]) -> None:
    """The label map is for other tools and cannot hold every name. The mark holds the exact ones."""
    lines = ["# label:color_rgb:parts:actions"]
    for info in classes:
        name = "background" if info.color == _BLACK else re.sub(r"^#|[:\s]+", " ", info.name).strip()
        lines.append(f"{name}:{','.join(map(str, info.rgb))}::")
    _write_text(folder / "labelmap.txt", "\n".join(lines) + "\n")
    listed = [{"name": info.name, "value": info.id, "color": info.color} for info in classes]
    _write_text(
        folder / MARK_FILE, json.dumps({"note": AGREEMENT, **provenance, "classes": listed}, indent=2)
    )


def _write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")
