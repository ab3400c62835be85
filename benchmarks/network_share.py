"""How much of a training run is spent in the network's own forward and backward passes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from unittest.mock import patch

from torch import Tensor

from segcore.training.learner import Learner
from segcore.training.objective import MaskObjective


@dataclass
class Seconds:
    network: float = 0
    """In training steps. Validation and cached features, which also run the network, are not counted."""
    before_first_step: float | None = None


@contextmanager
def timing_the_network() -> Iterator[Seconds]:
    """For a CPU. It times the search for gradients, less the way from the logits to the loss and back."""
    spent, find_gradients, compare = Seconds(), Learner._find_gradients, MaskObjective.compare
    entered = time.perf_counter()

    def timed_gradients(learner: Learner, inputs: Tensor, targets: Tensor) -> Tensor:
        started = time.perf_counter()
        spent.before_first_step = spent.before_first_step or started - entered
        loss = find_gradients(learner, inputs, targets)
        spent.network += time.perf_counter() - started
        return loss

    def timed_loss(objective: MaskObjective, logits: Tensor, targets: Tensor) -> Tensor:
        started = time.perf_counter()

        def back_at_the_logits(_: Tensor) -> None:
            spent.network -= time.perf_counter() - started

        if logits.requires_grad:
            logits.register_hook(back_at_the_logits)
        return compare(objective, logits, targets)

    with (
        patch.object(Learner, "_find_gradients", timed_gradients),
        patch.object(MaskObjective, "compare", timed_loss),
    ):
        yield spent
