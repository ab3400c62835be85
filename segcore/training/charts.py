"""A run's curves, confusion matrix and table of scores."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from segcore.inference.evaluation import Evaluation
from segcore.metrics import Metrics
from segcore.training.task import EpochRecord

_MOST_LABELLED_CLASSES = 30


def write_curves(path: Path, history: Sequence[EpochRecord]) -> None:
    figure = Figure(figsize=(9, 3.4))
    figure.subplots_adjust(0.07, 0.15, 0.98, 0.95)
    charts = [{"loss": "training loss", "val_loss": "validation loss"}, {"dice": "Dice", "miou": "mIoU"}]
    if all(record.miou is None for record in history):
        del charts[1]
    for axes, lines in zip(figure.subplots(1, len(charts), squeeze=False)[0], charts, strict=True):
        for field, label in lines.items():
            values = np.array([getattr(record, field) for record in history], float)
            axes.plot([record.epoch for record in history], values, marker=".", label=label)
        axes.set_xlabel("epoch")
        axes.locator_params(axis="x", integer=True)
        axes.legend()
    figure.savefig(path)


def write_scores(folder: Path, evaluation: Evaluation, table: str, confusion: str) -> dict[str, Path]:
    """Each image's scores and the confusion matrix, as far as the evaluation has them, under these names."""
    files: dict[str, Path] = {}
    if evaluation.per_image:
        evaluation.write_csv(files.setdefault(table, folder / table))
    if evaluation.metrics.confusion:
        _write_confusion(files.setdefault(confusion, folder / confusion), evaluation.metrics)
    return files


def _write_confusion(path: Path, metrics: Metrics) -> None:
    counts = np.array(metrics.confusion)
    figure = Figure(figsize=(7, 6))
    figure.subplots_adjust(0.25, 0.25, 0.98, 0.97)
    axes = figure.subplots()
    image = axes.imshow(counts / counts.sum(1, keepdims=True).clip(1), cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(image, label="share of the true class")
    if len(counts) <= _MOST_LABELLED_CLASSES:
        names = [scores.name[:20] for scores in metrics.per_class]
        axes.set_xticks(range(len(names)), names, rotation=60, ha="right", parse_math=False)
        axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set(xlabel="predicted", ylabel="true")
    figure.savefig(path)
