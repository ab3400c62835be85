"""Builds the parts of a run from its plan."""

import statistics
from collections import Counter
from dataclasses import dataclass

import torch

from segcore.data import Sample
from segcore.inference.bundle import load_weights
from segcore.inference.manifest import Manifest
from segcore.networks import NetworkSpec, build_network
from segcore.networks.base import Network
from segcore.networks.tokens import TokenNetwork
from segcore.preprocessing import Preprocessing
from segcore.training.cache import SampleCache
from segcore.training.crops import CropBatches
from segcore.training.features import TokenBatches, TokenCache
from segcore.training.hardware import Hardware
from segcore.training.learner import Learner
from segcore.training.recipe import SIZE_FIELDS, Recipe
from segcore.training.sampling import Sampler
from segcore.training.targets import Targets
from segcore.training.task import RunTask

_MAX_HEADROOM = 1.5
_SMALLEST_CROP = 64
"""BatchNorm needs more than one value at the coarsest level."""


@dataclass
class RunParts:
    manifest: Manifest
    hardware: Hardware
    learner: Learner
    targets: Targets
    cache: SampleCache
    tokens: TokenCache | None
    batches: CropBatches | TokenBatches
    train: list[Sample]
    val: list[Sample]


def build_parts(task: RunTask, recipe: Recipe, hardware: Hardware, parent: Manifest | None) -> RunParts:
    dataset = task.dataset
    train, val = dataset.select(task.fold.train), dataset.select(task.fold.val)
    targets = Targets(dataset, recipe, parent.classes if parent else ())

    torch.manual_seed(task.seed)
    spec = NetworkSpec(**recipe.model_dump(include=set(NetworkSpec.model_fields)))
    pretrained = recipe.pretrained and task.init_from is None
    network = build_network(spec, len(targets.weights), pretrained=pretrained, weights_dir=task.weights_dir)
    if task.init_from:
        _inherit_weights(network, load_weights(task.init_from))
    learner = Learner(network, recipe, targets.weights, hardware)

    preprocessing = Preprocessing(
        **recipe.model_dump(include={*SIZE_FIELDS, "window"}),
        multiple=network.multiple,
        intensity=(parent and parent.preprocessing.intensity) or dataset.intensity,
    )
    manifest = Manifest(
        network=spec,
        preprocessing=preprocessing,
        classes=targets.classes,
        overlapping=targets.sigmoids,
        recipe=recipe.model_dump(mode="json"),
        dataset_fingerprint=dataset.fingerprint,
        typical_size=Counter(sample.size for sample in train).most_common(1)[0][0],
    )

    headroom = 1 if isinstance(network, TokenNetwork) else max(1, min(recipe.zoom[1], _MAX_HEADROOM))
    cache = SampleCache(task.cache_dir, dataset, preprocessing, headroom)
    sampler = Sampler(cache, train)
    tokens = TokenCache(cache, network, hardware) if isinstance(network, TokenNetwork) else None
    batches = (
        TokenBatches(sampler, targets, recipe, tokens)
        if tokens
        else CropBatches(sampler, targets, recipe, _crop_size(recipe.patch, preprocessing, train))
    )
    return RunParts(manifest, hardware, learner, targets, cache, tokens, batches, train, val)


def _crop_size(patch: int, preprocessing: Preprocessing, samples: list[Sample]) -> tuple[int, int]:
    unit = preprocessing.multiple
    sides = zip(*(preprocessing.working_size(sample.size) for sample in samples), strict=True)
    width, height = (
        max(_SMALLEST_CROP, min(patch, statistics.median_low(side)) // unit * unit) for side in sides
    )
    return width, height


def _inherit_weights(network: Network, weights: dict[str, torch.Tensor]) -> None:
    """Appended classes keep their fresh filters, which follow the inherited ones in the last layers."""
    for name, tensor in network.state_dict().items():
        inherited = weights[name]
        (tensor[: len(inherited)] if tensor.ndim else tensor).copy_(inherited)
