"""What a model that was trained on tags saw in an image. A `tag` indexes its classes after the background."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from segcore.inference.arrays import Floats
from segcore.inference.engines.base import HostOutput


@dataclass(frozen=True)
class Peak:
    head: str
    tag: int
    place: tuple[float, float]
    """x and y, as shares of the image's sides."""
    height: float
    """The class map's logit there."""


@dataclass(frozen=True)
class Instance:
    tag: int
    score: float
    mask: NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True)
class Evidence(HostOutput):
    """An engine's output, with the grounds for it. Maps and masks span the image, each on its own grid."""

    tag_scores: Floats
    """[tags] probabilities."""
    maps: dict[str, Floats]
    """By head, [tags, h, w] from 0 to 1."""
    peaks: list[Peak]
    responses: Floats | None = None
    """[peaks, H, W]: where each peak's evidence lies."""
    instances: list[Instance] = field(default_factory=list)
