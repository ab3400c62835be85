"""A run's whole state as one safetensors file."""

from pathlib import Path

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from segcore.errors import InputError
from segcore.inference.files import replacing
from segcore.training.task import EpochRecord, Plan

Tensors = dict[str, dict[str, Tensor]]


class RunState(BaseModel):
    plan: Plan
    step: int = 0
    progress: float = 0
    advance: float = 1
    """How far the last step moved the progress."""
    seconds: float = 0
    """Of the budget, over all attempts."""
    setup_seconds: float | None = None
    """When the first step began."""
    closing_seconds: float = 0
    """Set aside for the last validation."""
    history: list[EpochRecord] = []
    epoch_loss: float = 0
    """Summed over the steps since the last epoch."""
    best_dice: float = -1
    last_gain_epoch: int = 0
    last_gain_dice: float = -1


def save_checkpoint(path: Path, state: RunState, tensors: Tensors) -> None:
    flat = {
        f"{part}/{name}": tensor.detach().cpu().contiguous().clone()
        for part, named in tensors.items()
        for name, tensor in named.items()
    }
    with replacing(path) as temporary:
        save_file(flat, temporary, metadata={"state": state.model_dump_json()})


def load_checkpoint(path: Path) -> tuple[RunState, Tensors]:
    tensors: Tensors = {}
    try:
        with safe_open(path, "pt") as file:
            for key in file.keys():  # noqa: SIM118 (not a mapping)
                part, _, name = key.partition("/")
                tensors.setdefault(part, {})[name] = file.get_tensor(key).clone()
            return RunState.model_validate_json(file.metadata()["state"]), tensors
    except (OSError, SafetensorError, ValidationError, KeyError, TypeError) as error:
        raise InputError(f"The checkpoint cannot be read: {error}") from error
