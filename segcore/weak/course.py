"""Learning from tags. No mask is ever read."""

import math
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from segcore.data import Sample
from segcore.inference.arrays import Bytes
from segcore.inference.manifest import Manifest
from segcore.inference.options import PredictOptions
from segcore.inference.predictor import Predictor
from segcore.metrics import score_tags
from segcore.preprocessing import Preprocessing
from segcore.training.cache import SampleCache, View
from segcore.training.charts import write_curves
from segcore.training.course import Parts, Report, Verdict
from segcore.training.features import FeatureCache
from segcore.training.hardware import Hardware
from segcore.training.learner import Learner
from segcore.training.model import build_model
from segcore.training.pictures import write_cases
from segcore.training.recipe import Recipe
from segcore.training.targets import extended_classes
from segcore.training.task import EpochRecord, RunTask
from segcore.weak.base import TagNetwork
from segcore.weak.batches import Gather, TagBatches, thinned

_PICTURED = 4
_REPORT_SECONDS = 4
_ABSENT = -1


class TagCourse:
    def __init__(self, task: RunTask, recipe: Recipe, hardware: Hardware, parent: Manifest | None) -> None:
        self._dataset, self._recipe = task.dataset, recipe
        train, val = task.dataset.select(task.fold.train), task.dataset.select(task.fold.val)
        share = min(1, (recipe.images or len(train)) / len(train))
        train, val = (thinned(side, math.ceil(share * len(side)), task.seed) for side in (train, val))
        classes = extended_classes(parent.classes if parent else (), task.dataset.classes)
        network, manifest = build_model(task, recipe, classes, parent)
        assert isinstance(network, TagNetwork)
        self._network = network
        is_frozen = recipe.frozen_stride == 32 or not any(
            one.requires_grad for one in network.encoder.parameters()
        )
        learner = Learner(network, network.decoder if is_frozen else network, self._loss, recipe, hardware)

        self._cache = SampleCache(
            task.cache_dir, task.dataset, _magnified(manifest.preprocessing, recipe.zoom[0])
        )
        self._features = FeatureCache(self._cache, network, hardware) if is_frozen else None
        self._gather: Gather = self._features.gather if self._features else self._pixels
        ids = {info.name: info.id for info in task.dataset.classes}
        self._batches = TagBatches(
            list(self._cache.by_size(train).values()),
            self._gather,
            recipe.mirrorings,
            [ids.get(info.name, _ABSENT) for info in classes[1:]],
        )
        self.parts = Parts(manifest, hardware, learner, self._batches, train, val)

    def fill_cache(self, go_on: Callable[[], bool], deadline: float) -> None:
        parts = self.parts
        if self._features and parts.hardware.on_gpu:
            views = *product(parts.train, self._recipe.mirrorings), *product(parts.val, [False])
            self._features.fill(views, go_on)

    def take_setup_seconds(self) -> float:
        """All of it, whatever the deadline: else features could leave the heads a handful of steps."""
        return self._features.take_seconds() if self._features else 0

    def validate(self, folder: Path) -> Verdict:
        self._write_masks(folder / "preview.png", self.parts.val[:1])
        return self._judge()

    def closing_seconds(self, validation_seconds: float) -> float:
        return 2 * validation_seconds + _REPORT_SECONDS

    def report(self, folder: Path, history: Sequence[EpochRecord]) -> Report:
        files = {name: folder / name for name in ("curves.png", "predictions.png")}
        write_curves(files["curves.png"], history)
        self._write_masks(files["predictions.png"], thinned(self.parts.val or self.parts.train, _PICTURED, 0))
        return Report(self._judge().metrics if self.parts.val else None, files)

    def _pixels(self, views: Sequence[View]) -> list[Bytes]:
        return [self._cache.pixels(*view) for view in views]

    def _loss(self, inputs: Tensor, tags: Tensor, progress: float) -> Tensor:
        return self._network.decoder.loss(self._encoded(inputs), tags, progress)

    def _encoded(self, inputs: Tensor) -> Tensor:
        return inputs if self._features else self._network.features(self._network.normalise(inputs))

    @torch.no_grad()
    def _judge(self) -> Verdict:
        parts = self.parts
        self._network.eval()
        tags = torch.from_numpy(self._batches.tags(parts.val))
        logits = torch.empty_like(tags)
        views = [*product(parts.val, [False])]
        if self._features:
            self._features.fill(views)
        for row, view in enumerate(views):
            one = torch.tensor(self._gather([view])[0][None], device=parts.hardware.device)
            inputs, _ = self._batches.finish(one, tags)
            logits[row] = self._network.decoder.tag_logits(self._encoded(inputs))[0]
        metrics = score_tags(parts.manifest.classes[1:], tags.bool().numpy(), logits.sigmoid().numpy())
        loss = float(F.binary_cross_entropy_with_logits(logits, tags))
        return Verdict(loss, metrics, (metrics.tags and metrics.tags.aupr) or 0)

    def _write_masks(self, path: Path, samples: Sequence[Sample]) -> None:
        predictor = Predictor.from_network(self._network, self.parts.manifest)
        options = PredictOptions(probabilities=False)
        rows = [
            (self._cache.pixels(sample), predictor.predict(self._dataset.image_path(sample), options).mask)
            for sample in samples
        ]
        write_cases(path, rows, self.parts.manifest.classes)


def _magnified(served: Preprocessing, zoom: float) -> Preprocessing:
    return served.model_copy(
        update={
            "size": served.size and (round(served.size[0] * zoom), round(served.size[1] * zoom)),
            "pixels": served.pixels and round(served.pixels * zoom**2),
            "scale": served.scale and served.scale * zoom,
        }
    )
