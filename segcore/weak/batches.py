"""Batches of whole images, or of their cached features, with their tags."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from segcore.data import Sample
from segcore.inference.arrays import Floats
from segcore.training.cache import View

Gather = Callable[[Sequence[View]], Sequence[NDArray[Any]]]
"""Gives pixels or features, each [h, w, channels]."""


class TagBatches:
    """A batch is drawn from one of `groups` of like size, so that images keep their shapes unpadded."""

    def __init__(
        self,
        groups: Sequence[Sequence[Sample]],
        gather: Gather,
        mirrorings: Sequence[bool],
        tag_ids: Sequence[int],
    ) -> None:
        self._groups, self._gather, self._mirrorings = groups, gather, mirrorings
        self._tag_ids = tag_ids
        self._shares = np.array([len(group) for group in groups]) / sum(map(len, groups))

    def cut(self, random: np.random.Generator, count: int) -> tuple[NDArray[Any], Floats]:
        group = self._groups[random.choice(len(self._groups), p=self._shares)]
        chosen = [group[at] for at in random.choice(len(group), count, replace=count > len(group))]
        views = [(sample, bool(random.choice(self._mirrorings))) for sample in chosen]
        return np.stack(self._gather(views)), self.tags(chosen)

    def finish(self, inputs: Tensor, tags: Tensor) -> tuple[Tensor, Tensor]:
        return inputs.float().permute(0, 3, 1, 2), tags

    def tags(self, samples: Sequence[Sample]) -> Floats:
        return np.array([[tag in sample.tags for tag in self._tag_ids] for sample in samples], np.float32)


def thinned(samples: Sequence[Sample], count: int, seed: int) -> list[Sample]:
    """At most `count` samples. Tags take turns, as does having none, so rare ones lose nothing."""
    seen: Counter[int | None] = Counter()
    turns = {}
    for at in np.random.default_rng(seed).permutation(len(samples)).tolist():
        tags: Sequence[int | None] = samples[at].tags or [None]
        seen.update(tags)
        turns[at] = min(seen[tag] for tag in tags)
    return [samples[at] for at in sorted(sorted(turns, key=turns.__getitem__)[:count])]
