"""Whether int8 keeps a model's accuracy."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from isal import isal_zlib

from segcore.inference.options import PredictOptions
from segcore.inference.predictor import Predictor
from segcore.metrics import Metrics, Scorer

MAX_MIOU_LOSS = 0.003
MAX_CLASS_LOSS = 0.02
MIN_PIXELS_TO_JUDGE = 1000
# Against the float model every changed pixel counts as wrong, though about half are changes for the better.
MAX_MIOU_DISAGREEMENT = 0.03
MAX_CLASS_DISAGREEMENT = 0.1
_LABELS_ONLY = PredictOptions(probabilities=False)


def accuracy_fault(exact: Metrics, quantised: Metrics) -> str | None:
    """What int8 loses on labelled images, if that is too much."""
    if exact.aupr and (aupr_loss := exact.aupr - (quantised.aupr or 0)) > MAX_MIOU_LOSS:
        return f"loses {aupr_loss:.4f} mean AUPR (the limit is {MAX_MIOU_LOSS})"
    losses = {
        before.name: (before.iou or 0) - (after.iou or 0)
        for before, after in zip(exact.per_class, quantised.per_class, strict=True)
        if before.pixels >= MIN_PIXELS_TO_JUDGE
    }
    return _fault((exact.miou or 0) - (quantised.miou or 0), MAX_MIOU_LOSS, losses, MAX_CLASS_LOSS)


def packed_labels(predictor: Predictor, images: Iterable[Path]) -> dict[Path, bytes]:
    """Compressed, so that many large masks can be kept for every engine that is tried."""
    return {image: isal_zlib.compress(predictor.predict(image, _LABELS_ONLY).labels.data) for image in images}


def agreement_fault(exact: dict[Path, bytes], quantised: Predictor) -> str | None:
    """The same for images without labels, taking the float model's `packed_labels` as the truth."""
    scorer = Scorer(quantised.manifest.classes, quantised.manifest.overlapping)
    for image, packed in exact.items():
        labels = quantised.predict(image, _LABELS_ONLY).labels
        scorer.add(np.frombuffer(isal_zlib.decompress(packed), np.uint8).reshape(labels.shape), labels)
    judged = [entry for entry in scorer.result().per_class if entry.pixels >= MIN_PIXELS_TO_JUDGE]
    if not judged:
        return "cannot be judged, since the float model marks too few pixels"
    losses = {entry.name: 1 - (entry.iou or 0) for entry in judged}
    return _fault(sum(losses.values()) / len(losses), MAX_MIOU_DISAGREEMENT, losses, MAX_CLASS_DISAGREEMENT)


def _fault(mean_loss: float, mean_limit: float, losses: dict[str, float], class_limit: float) -> str | None:
    if mean_loss > mean_limit:
        return f"loses {mean_loss:.4f} mIoU (the limit is {mean_limit})"
    for name, loss in losses.items():
        if loss > class_limit:
            return f"loses {loss:.3f} IoU on {name} (the limit is {class_limit})"
    return None
