"""Learning from masks."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from segcore.data import Sample
from segcore.inference.evaluation import Evaluation, evaluate
from segcore.inference.manifest import Manifest
from segcore.inference.predictor import Predictor
from segcore.training.course import Report, Verdict
from segcore.training.crops import CropBatches
from segcore.training.hardware import Hardware
from segcore.training.pictures import write_cases
from segcore.training.recipe import Recipe
from segcore.training.report import write_report
from segcore.training.resident_crops import ResidentCrops, table_shape
from segcore.training.setup import build_parts
from segcore.training.task import EpochRecord, RunTask
from segcore.training.validation import quick_samples, quick_score

_REPORT_SECONDS = 2.5
_DECODING_SECONDS = 1.5
_RESIDENT_SHARE = 0.25
"""Of the GPU's memory. A larger dataset streams from the host."""


class MaskCourse:
    def __init__(self, task: RunTask, recipe: Recipe, hardware: Hardware, parent: Manifest | None) -> None:
        self.parts = build_parts(task, recipe, hardware, parent)
        self._dataset, self._recipe = task.dataset, recipe
        self._source = self.parts.batches
        self._setup_deadline = math.inf

    def fill_cache(self, go_on: Callable[[], bool], deadline: float) -> None:
        """What is left is decoded when first drawn."""
        parts, resident = self.parts, self._crops_that_fit_on_gpu()
        self._setup_deadline = deadline
        if parts.tokens and not parts.hardware.on_gpu:
            return
        if not (parts.tokens or resident):
            deadline = min(deadline, time.monotonic() + _DECODING_SECONDS)

        def has_time() -> bool:
            return go_on() and time.monotonic() < deadline

        def decode(sample: Sample) -> None:
            if has_time():
                parts.cache.pixels(sample)
                parts.sampler.points(sample)

        with ThreadPoolExecutor(parts.hardware.loader_threads) as pool:
            list(pool.map(decode, [*parts.train, *quick_samples(parts)]))
        if parts.tokens:
            parts.tokens.fill([*product(parts.train, self._recipe.mirrorings)], has_time)
        elif resident and has_time():
            parts.batches = ResidentCrops(resident, parts.train, parts.hardware)

    def take_setup_seconds(self) -> float:
        """Past the deadline features count as training, which keeps the budget."""
        tokens = self.parts.tokens
        return tokens.take_seconds() if tokens and time.monotonic() < self._setup_deadline else 0

    def validate(self, folder: Path) -> Verdict:
        score = quick_score(self.parts)
        metrics = score.metrics.averaged_without(self._recipe.unscored)
        write_cases(folder / "preview.png", [score.preview], self.parts.manifest.classes)
        return Verdict(score.loss, metrics, metrics.dice or 0)

    def closing_seconds(self, validation_seconds: float) -> float:
        parts, started = self.parts, time.monotonic()
        self._evaluate(trial := parts.val[:2])
        full_seconds = (time.monotonic() - started) * len(parts.val) / max(len(trial), 1)
        return (0 if parts.tokens else validation_seconds) + full_seconds + _REPORT_SECONDS

    def report(self, folder: Path, history: Sequence[EpochRecord]) -> Report:
        evaluation = self._evaluate(self.parts.val)
        artifacts = write_report(folder, self.parts, self._source, history, evaluation)
        if evaluation is None:
            return Report(None, artifacts)
        scores = {name: one.miou for name, one in evaluation.per_image.items() if one.miou is not None}
        return Report(evaluation.metrics, artifacts, scores)

    def _crops_that_fit_on_gpu(self) -> CropBatches | None:
        crops, hardware = self._source, self.parts.hardware
        if not (hardware.on_gpu and isinstance(crops, CropBatches)):
            return None
        needed = math.prod(table_shape(crops, self.parts.train))
        return crops if needed < _RESIDENT_SHARE * hardware.gpu_bytes else None

    def _evaluate(self, samples: list[Sample]) -> Evaluation | None:
        predictor = Predictor.from_network(self.parts.learner.network, self.parts.manifest)
        return evaluate(predictor, self._dataset, [sample.name for sample in samples]) if samples else None
