"""Builds the parts of a run on masks from its plan."""

import statistics
from dataclasses import dataclass

from segcore.data import Sample
from segcore.inference.manifest import Manifest
from segcore.networks.tokens import TokenNetwork
from segcore.preprocessing import Preprocessing
from segcore.training.cache import SampleCache
from segcore.training.course import Parts
from segcore.training.crops import CropBatches
from segcore.training.features import FeatureCache
from segcore.training.hardware import Hardware
from segcore.training.learner import Learner
from segcore.training.model import build_model
from segcore.training.objective import MaskObjective
from segcore.training.placement import Placer
from segcore.training.recipe import Recipe
from segcore.training.sampling import Sampler
from segcore.training.targets import Targets
from segcore.training.task import RunTask
from segcore.training.token_crops import TokenBatches

_MAX_HEADROOM = 1.5
_SMALLEST_CROP = 64
"""BatchNorm needs more than one value at the coarsest level."""


@dataclass
class RunParts(Parts):
    objective: MaskObjective
    targets: Targets
    cache: SampleCache
    sampler: Sampler
    tokens: FeatureCache | None


def build_parts(task: RunTask, recipe: Recipe, hardware: Hardware, parent: Manifest | None) -> RunParts:
    dataset = task.dataset
    train, val = dataset.select(task.fold.train), dataset.select(task.fold.val)
    targets = Targets(dataset, recipe, parent.classes if parent else ())
    network, manifest = build_model(task, recipe, targets.classes, parent)
    trained = network.decoder if isinstance(network, TokenNetwork) else network
    objective = MaskObjective(trained, recipe, targets.weights, hardware.device)
    learner = Learner(network, trained, objective, recipe, hardware, replay=True)

    headroom = 1 if isinstance(network, TokenNetwork) else max(1, min(recipe.zoom[1], _MAX_HEADROOM))
    cache = SampleCache(task.cache_dir, dataset, manifest.preprocessing, headroom)
    sampler = Sampler(cache, train, recipe.by_object)
    tokens = FeatureCache(cache, network, hardware) if isinstance(network, TokenNetwork) else None
    batches = (
        TokenBatches(sampler, targets, recipe, tokens)
        if tokens
        else CropBatches(
            Placer(sampler, recipe, _crop_size(recipe.patch, manifest.preprocessing, train)), targets, recipe
        )
    )
    return RunParts(
        manifest, hardware, learner, batches, train, val, objective, targets, cache, sampler, tokens
    )


def _crop_size(patch: int, preprocessing: Preprocessing, samples: list[Sample]) -> tuple[int, int]:
    unit = preprocessing.multiple
    sides = zip(*(preprocessing.working_size(sample.size) for sample in samples), strict=True)
    width, height = (
        max(_SMALLEST_CROP, min(patch, statistics.median_low(side)) // unit * unit) for side in sides
    )
    return width, height
