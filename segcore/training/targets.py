"""From a dataset's labels to what a network's outputs should say."""

from collections.abc import Sequence

import numpy as np

from segcore.classes import IGNORE, ClassInfo
from segcore.data import Dataset, flatten_labels
from segcore.errors import InputError
from segcore.inference.arrays import Bytes
from segcore.training.recipe import Recipe


class Targets:
    """Output indices [H, W] for a softmax, or a 0/1 plane for each sigmoid. 255 is ignored."""

    def __init__(self, dataset: Dataset, recipe: Recipe, inherited: Sequence[ClassInfo] = ()) -> None:
        self._dataset = dataset
        self.sigmoids = recipe.outputs == "sigmoid"
        self.classes = extended_classes(inherited, dataset.classes)
        outputs = self.classes[1:] if self.sigmoids else self.classes
        self.weights = [recipe.class_weights.get(info.name, 1.0) for info in outputs]
        position = {info.name: index for index, info in enumerate(dataset.classes)}
        self._sources = [
            position.get(info.name) if weight else None
            for info, weight in zip(outputs, self.weights, strict=True)
        ]
        self._output_of_id = np.full(256, IGNORE, np.uint8)
        for output, source in enumerate(self._sources):
            if source is not None:
                self._output_of_id[dataset.classes[source].id] = output

    def __call__(self, labels: Bytes) -> Bytes:
        if self.sigmoids:
            return np.stack([self._plane(labels, source) for source in self._sources])
        return self._output_of_id[flatten_labels(self._dataset, labels) if labels.ndim == 3 else labels]

    def as_labels(self, target: Bytes) -> Bytes:
        """A target or a prediction in the model's class ids, as `Scorer` takes it."""
        if self.sigmoids:
            return target
        ids = np.full(256, IGNORE, np.uint8)
        ids[: len(self.classes)] = [info.id for info in self.classes]
        return ids[target]

    def _plane(self, labels: Bytes, source: int | None) -> Bytes:
        if source is None or (labels.ndim == 3 and not source):
            return np.full(labels.shape[-2:], IGNORE, np.uint8)
        if labels.ndim == 3:
            return np.asarray(labels[source - 1])
        return np.where(labels == IGNORE, np.uint8(IGNORE), labels == self._dataset.classes[source].id)


def extended_classes(inherited: Sequence[ClassInfo], found: Sequence[ClassInfo]) -> list[ClassInfo]:
    """A fine-tuned model keeps its classes and their ids, and appends the new ones."""
    classes = list(inherited)
    for info in found:
        if all(info.name != known.name for known in inherited):
            class_id = max(known.id for known in classes) + 1 if inherited else info.id
            if class_id >= IGNORE:
                raise InputError(
                    f"The model has no class id left for '{info.name}'. Train without init_from."
                )
            classes.append(ClassInfo(id=class_id, source_id=info.source_id, name=info.name, color=info.color))
    return classes
