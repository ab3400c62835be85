"""A network with its loss, optimiser and averaged weights: everything that a step changes."""

import copy
import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from segcore.cuda_graphs import Replayer
from segcore.networks.base import Network
from segcore.training.freezing import freeze_early_layers
from segcore.training.hardware import Hardware
from segcore.training.recipe import Recipe

_MAX_GRADIENT_NORM = 5.0
_FIRST_LOSS_SCALE = 4096.0
"""From PyTorch's own, the first steps would overflow and be skipped."""
_OPTIMISERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adamw": partial(torch.optim.AdamW, fused=True),
    "sgd": partial(torch.optim.SGD, momentum=0.9, foreach=True),
}
_DECAYS = {
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "linear": lambda progress: 1 - progress,
    "constant": lambda progress: 1.0,
}


def rate_factor(recipe: Recipe, progress: float) -> float:
    warming = min(1.0, 0.05 + progress / recipe.warmup) if recipe.warmup else 1.0
    return warming * float(_DECAYS[recipe.schedule](progress))  # type: ignore[no-untyped-call]


Objective = Callable[[Tensor, Tensor, float], Tensor]
"""The loss on a batch's inputs and targets, at some progress of the schedule."""


class Learner:
    """`trained` is the part of the network that batches are fed to: all of it, or its decoder.

    With `replay`, a GPU records the step once. The objective must then take no notice of the progress.
    """

    def __init__(
        self,
        network: Network,
        trained: nn.Module,
        objective: Objective,
        recipe: Recipe,
        hardware: Hardware,
        *,
        replay: bool = False,
    ) -> None:
        self._objective, self._recipe, self._hardware = objective, recipe, hardware
        self.network = network.to(hardware.device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
        self.trained = trained
        self._progress, self._shape = 0.0, torch.Size()
        self._replayer = Replayer(self._find_gradients) if replay else None
        self._scaler = torch.amp.GradScaler("cuda", _FIRST_LOSS_SCALE, enabled=hardware.on_gpu)
        freezes = recipe.frozen_stride and trained is network
        self._frozen = freeze_early_layers(network, recipe.frozen_stride) if freezes else []
        self.averaged = copy.deepcopy(self.trained) if recipe.average else self.trained
        self._parameters = [one for one in self.trained.parameters() if one.requires_grad]
        in_encoder = set(network.encoder.parameters())
        groups: dict[tuple[float, float], list[nn.Parameter]] = {}
        for parameter in self._parameters:
            rate = recipe.learning_rate * (recipe.encoder_rate if parameter in in_encoder else 1)
            groups.setdefault((rate, recipe.weight_decay * (parameter.ndim > 1)), []).append(parameter)
        self._optimiser = _OPTIMISERS[recipe.optimiser](
            [
                {"params": group, "peak": rate, "weight_decay": decay}
                for (rate, decay), group in groups.items()
            ]
        )

    def step(self, inputs: Tensor, targets: Tensor, progress: float, advance: float) -> Tensor:
        """One update, at `progress` of the schedule and `advance` past the last one. Returns the loss."""
        for group in self._optimiser.param_groups:
            group["lr"] = group["peak"] * rate_factor(self._recipe, progress)
        if not self.trained.training:
            self.trained.train()
            for layer in self._frozen:
                layer.eval()
        if self._replayer and inputs.shape != self._shape:
            # A recording of a batch that was too large would keep its memory.
            self._replayer, self._shape = Replayer(self._find_gradients), inputs.shape
        self._progress = progress
        loss = (self._replayer or self._find_gradients)(inputs, targets)
        self._scaler.unscale_(self._optimiser)
        nn.utils.clip_grad_norm_(self._parameters, _MAX_GRADIENT_NORM, foreach=True)
        self._scaler.step(self._optimiser)
        self._scaler.update()
        if self._recipe.average:
            self._update_average(min(1.0, advance / max(min(self._recipe.average, progress / 4), 1e-9)))
        return loss

    def state(self) -> dict[str, dict[str, Tensor]]:
        moments = self._optimiser.state_dict()["state"]
        return {
            "trained": self.trained.state_dict(),
            "averaged": self.averaged.state_dict() if self._recipe.average else {},
            "optimiser": {
                f"{index}.{name}": value for index in moments for name, value in moments[index].items()
            },
            "random": {"cpu": torch.get_rng_state()},
        }

    def restore(self, state: dict[str, dict[str, Tensor]]) -> None:
        self.trained.load_state_dict(state["trained"])
        if self._recipe.average:
            self.averaged.load_state_dict(state["averaged"])
        moments: dict[int, dict[str, Tensor]] = {}
        for key, value in state.get("optimiser", {}).items():
            index, name = key.split(".")
            # The fused optimiser walks raw memory, so each moment must be laid out as its parameter is.
            parameter = [one for group in self._optimiser.param_groups for one in group["params"]][int(index)]
            moments.setdefault(int(index), {})[name] = (
                torch.empty_like(parameter).copy_(value) if value.ndim else value
            )
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})
        torch.set_rng_state(state["random"]["cpu"])

    def _find_gradients(self, inputs: Tensor, targets: Tensor) -> Tensor:
        self._optimiser.zero_grad()
        with self._hardware.autocast():
            loss = self._objective(inputs, targets, self._progress)
        torch.autograd.backward(self._scaler.scale(loss))
        return loss.detach()

    @torch.no_grad()
    def _update_average(self, weight: float) -> None:
        averaged, current = (
            [tensor for tensor in (*module.parameters(), *module.buffers()) if tensor.is_floating_point()]
            for module in (self.averaged, self.trained)
        )
        torch._foreach_lerp_(averaged, current, weight)
