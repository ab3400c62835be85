"""The files that show how a run went."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from segcore.inference.evaluation import Evaluation
from segcore.training.charts import write_curves, write_scores
from segcore.training.course import Batches
from segcore.training.crops import CropBatches
from segcore.training.pictures import write_cases
from segcore.training.setup import RunParts
from segcore.training.task import EpochRecord
from segcore.training.validation import quick_prediction

_CASES = 3
_SAMPLES = 4


def write_report(
    folder: Path,
    parts: RunParts,
    batches: Batches,
    history: Sequence[EpochRecord],
    evaluation: Evaluation | None,
) -> dict[str, Path]:
    files: dict[str, Path] = {}

    def new(name: str) -> Path:
        return files.setdefault(name, folder / name)

    classes = parts.manifest.classes
    write_curves(new("curves.png"), history)
    if isinstance(batches, CropBatches):
        images, targets = batches.cut(np.random.default_rng(0), _SAMPLES)
        shown = zip(batches.recolored(images), map(parts.targets.as_labels, targets), strict=True)
        write_cases(new("samples.png"), list(shown), classes)
    if evaluation:
        files |= write_scores(folder, evaluation, "val_scores.csv", "confusion.png")
        ranked = sorted(parts.val, key=lambda sample: evaluation.per_image[sample.name].miou or 0)
        for name, samples in {
            "worst_cases.png": ranked[:_CASES],
            "best_cases.png": ranked[::-1][:_CASES],
        }.items():
            write_cases(new(name), [quick_prediction(parts, sample)[1] for sample in samples], classes)
    return files
