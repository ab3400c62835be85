"""Scoring a model on labelled images, each read from its file by the predictor that serves it."""

import csv
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from segcore.classes import IGNORE, ClassInfo
from segcore.data import load_labels
from segcore.data.model_labels import agreement_note
from segcore.data.schema import Dataset, Sample
from segcore.errors import InputError
from segcore.inference.arrays import Bytes
from segcore.inference.options import PredictOptions
from segcore.inference.predictor import Predictor
from segcore.metrics import Metrics, Scorer, score_tags
from segcore.read_ahead import read_ahead

logger = logging.getLogger(__name__)


@dataclass
class Evaluation:
    metrics: Metrics
    per_image: dict[str, Metrics]
    per_source: dict[str, Metrics]
    """For a merged dataset, the score on each of its sources."""
    unknown_classes: list[str]
    """Classes of the dataset that the model lacks. Their pixels are left out of every score."""

    def write_csv(self, path: Path) -> None:
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            per_class = [f"iou {entry.name}" for entry in self.metrics.per_class]
            writer.writerow(["image", "miou", "dice", "pixel_accuracy", *per_class])
            for name, metrics in self.per_image.items():
                scores = [metrics.miou, metrics.dice, metrics.pixel_accuracy]
                scores += [entry.iou for entry in metrics.per_class]
                writer.writerow([as_text_cell(name), *("" if s is None else f"{s:.4f}" for s in scores)])


def as_text_cell(text: str) -> str:
    """Keeps a spreadsheet from running a name as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def evaluate(
    predictor: Predictor,
    dataset: Dataset,
    names: Sequence[str],
    *,
    progress: Callable[[float], None] | None = None,
    options: PredictOptions | None = None,
) -> Evaluation:
    """Scores the named samples at the masks' own size. Classes are matched by name."""
    manifest = predictor.manifest
    truth = _Truth(dataset, manifest.classes)
    if truth.unknown:
        logger.warning("Not scored, because the model lacks them: %s.", ", ".join(truth.unknown))
    samples = dataset.select(list(names))
    if dataset.kind == "tags":
        return _evaluate_tags(predictor, dataset, samples, truth, progress)
    ranked = manifest.overlapping or dataset.overlapping
    options = (options or PredictOptions()).model_copy(update={"probabilities": ranked})
    unscored = manifest.recipe.get("unscored") or []

    def look_at(sample: Sample) -> tuple[Bytes, Bytes, Bytes | None]:
        with sample.named_in_errors():
            prediction = predictor.predict(dataset.image_path(sample), options)
        return truth.labels(sample), prediction.labels, prediction.probabilities if ranked else None

    def new_scorer() -> Scorer:
        return Scorer(manifest.classes, manifest.overlapping)

    overall = new_scorer()
    sources = {sample.source: new_scorer() for sample in samples if sample.source}
    per_image = {}
    for sample, seen in zip(samples, read_ahead(look_at, samples), strict=True):
        per_image[sample.name] = overall.add(*seen).averaged_without(unscored)
        if sample.source:
            sources[sample.source].add(*seen)
        if progress:
            progress(len(per_image) / len(samples))
    per_source = {source: scorer.result().averaged_without(unscored) for source, scorer in sources.items()}
    metrics = overall.result().averaged_without(unscored)
    metrics.note = agreement_note(dataset, samples)
    return Evaluation(metrics, per_image, per_source, truth.unknown)


def _evaluate_tags(
    predictor: Predictor,
    dataset: Dataset,
    samples: list[Sample],
    truth: "_Truth",
    progress: Callable[[float], None] | None,
) -> Evaluation:
    if not predictor.manifest.network.learns_from_tags:
        raise InputError("This dataset has only tags. Scoring a model trained on masks needs masks.")
    scores = []
    for sample in samples:
        with sample.named_in_errors():
            scores.append(predictor.tag_scores(dataset.image_path(sample)))
        if progress:
            progress(len(scores) / len(samples))
    classes = predictor.manifest.classes[1:]
    ids = np.array([info.id for info in classes])
    carried = np.stack([np.isin(ids, truth.model_ids[sample.tags]) for sample in samples])
    # The dataset says nothing about a class that it never names.
    named = np.flatnonzero(np.isin(ids, truth.model_ids))
    metrics = score_tags([classes[at] for at in named], carried[:, named], np.stack(scores)[:, named])
    return Evaluation(metrics, {}, {}, truth.unknown)


class _Truth:
    """A dataset's labels in terms of a model's classes."""

    def __init__(self, dataset: Dataset, classes: list[ClassInfo]) -> None:
        self.dataset = dataset
        exact = {info.name: info.id for info in classes}
        loose = {_plain(info.name): info.id for info in classes}
        self.model_ids = np.full(256, IGNORE, np.uint8)
        for info in dataset.classes:
            self.model_ids[info.id] = exact.get(info.name, loose.get(_plain(info.name), IGNORE))
        self.unknown = [info.name for info in dataset.classes if self.model_ids[info.id] == IGNORE]
        shared = [info.name for info in dataset.classes if info.name not in self.unknown]
        if self.unknown and all(_plain(name) == "background" for name in shared):
            raise InputError(
                f"The model knows none of the dataset's classes ({', '.join(self.unknown)}). Classes are "
                f"matched by name, and the model's are: {', '.join(exact)}."
            )
        planes = {int(self.model_ids[info.id]): plane for plane, info in enumerate(dataset.classes[1:])}
        self.planes = [planes.get(info.id) for info in classes[1:]]

    def labels(self, sample: Sample) -> Bytes:
        labels = load_labels(self.dataset, sample)
        if not self.dataset.overlapping:
            return np.asarray(cv2.LUT(labels, self.model_ids), np.uint8)
        if self.planes == list(range(len(labels))):
            return labels
        return np.stack([np.full_like(labels[0], IGNORE) if at is None else labels[at] for at in self.planes])


def _plain(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").split())
