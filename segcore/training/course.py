"""What the training loop needs from a way of learning, be it from masks or from tags."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from segcore.data import Sample
from segcore.inference.manifest import Manifest
from segcore.metrics import Metrics
from segcore.training.hardware import Hardware
from segcore.training.learner import Learner
from segcore.training.task import EpochRecord


class Batches(Protocol):
    def cut(self, random: np.random.Generator, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """The makings of a batch, which depend on `random` alone. Runs on the host, in any thread."""

    def finish(self, inputs: Tensor, targets: Tensor, /) -> tuple[Tensor, Tensor]:
        """Inputs and targets from those. Runs on the training device."""


@dataclass
class Parts:
    manifest: Manifest
    hardware: Hardware
    learner: Learner
    batches: Batches
    train: list[Sample]
    val: list[Sample]


@dataclass(frozen=True)
class Verdict:
    """An epoch's validation."""

    loss: float
    metrics: Metrics
    merit: float
    """What early stopping and the choice of an epoch go by."""


@dataclass(frozen=True)
class Report:
    val: Metrics | None
    artifacts: dict[str, Path]
    image_scores: dict[str, float] = field(default_factory=dict)


class Course(Protocol):
    @property
    def parts(self) -> Parts: ...

    def fill_cache(self, go_on: Callable[[], bool], deadline: float) -> None:
        """Prepares samples while `go_on` allows. Past the monotonic `deadline`, only what cannot wait."""

    def take_setup_seconds(self) -> float:
        """The time spent on features since the last call, which must not move the schedule on."""

    def validate(self, folder: Path) -> Verdict:
        """Called only if there are validation samples."""

    def closing_seconds(self, validation_seconds: float) -> float:
        """What the last validation and the report will take, given what the first validation took."""

    def report(self, folder: Path, history: Sequence[EpochRecord]) -> Report: ...
