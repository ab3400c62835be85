"""The network that a run starts from, and the manifest that describes it."""

import math
from collections import Counter
from collections.abc import Sequence

import torch
from torch import nn

from segcore.classes import ClassInfo
from segcore.data import Sample
from segcore.data.measuring import class_totals
from segcore.inference.bundle import load_weights
from segcore.inference.manifest import Manifest
from segcore.networks import NetworkSpec, build_network
from segcore.networks.base import Network
from segcore.preprocessing import Preprocessing
from segcore.training.recipe import PREPROCESSING_FIELDS, Recipe
from segcore.training.task import RunTask

_LEAST_SHARE = 0.02
"""Crops that are placed on a rare class show about this much of it."""


def build_model(
    task: RunTask, recipe: Recipe, classes: Sequence[ClassInfo], parent: Manifest | None
) -> tuple[Network, Manifest]:
    torch.manual_seed(task.seed)
    dataset, sigmoids = task.dataset, recipe.outputs == "sigmoid"
    train = dataset.select(task.fold.train)
    spec = NetworkSpec(**recipe.model_dump(include=set(NetworkSpec.model_fields)))
    pretrained = recipe.pretrained and task.init_from is None
    network = build_network(
        spec, len(classes) - sigmoids, pretrained=pretrained, weights_dir=task.weights_dir
    )
    if task.init_from:
        _inherit_weights(network, load_weights(task.init_from))
    elif recipe.prior:
        _start_at_shares(network, classes[sigmoids:], train, sigmoids)
    return network, Manifest(
        network=spec,
        preprocessing=Preprocessing(
            **recipe.model_dump(include=PREPROCESSING_FIELDS),
            multiple=network.multiple,
            intensity=(parent and parent.preprocessing.intensity) or dataset.intensity,
        ),
        classes=list(classes),
        overlapping=sigmoids,
        temperature=recipe.temperature,
        averaged_flips=recipe.flips if recipe.average_flips else "none",
        recipe=recipe.model_dump(mode="json"),
        dataset_fingerprint=dataset.fingerprint,
        typical_size=Counter(sample.size for sample in train).most_common(1)[0][0],
    )


def _start_at_shares(
    network: Network, outputs: Sequence[ClassInfo], samples: Sequence[Sample], sigmoids: bool
) -> None:
    pixels, area = class_totals(samples).pixels, sum(math.prod(sample.size) for sample in samples)
    shares = torch.tensor([pixels[info.id] / area for info in outputs]).clamp(_LEAST_SHARE, 1 - _LEAST_SHARE)
    *_, head = (layer for layer in network.modules() if isinstance(layer, nn.Conv2d))
    head.bias = nn.Parameter(shares.logit() if sigmoids else shares.log())


def _inherit_weights(network: Network, weights: dict[str, torch.Tensor]) -> None:
    """Appended classes keep their fresh filters, which follow the inherited ones in the last layers."""
    for name, tensor in network.state_dict().items():
        inherited = weights[name]
        (tensor[: len(inherited)] if tensor.ndim else tensor).copy_(inherited)
