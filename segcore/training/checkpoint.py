"""A run's whole state as one safetensors file, with the one before it kept as a spare."""

import logging
import os
from contextlib import suppress
from pathlib import Path

import torch
from isal.isal_zlib import crc32
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from segcore.errors import InputError
from segcore.inference.files import replacing
from segcore.training.task import EpochRecord, Plan

logger = logging.getLogger(__name__)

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
    """Spent before the first step of each attempt, and on features."""
    closing_seconds: float = 0
    """Set aside for the last validation."""
    history: list[EpochRecord] = []
    epoch_loss: float = 0
    """Summed over the steps since the last epoch."""
    best_dice: float = -1
    last_gain_epoch: int = 0
    last_gain_dice: float = -1


def spare_of(path: Path) -> Path:
    return path.with_stem(f"{path.stem}-spare")


def save_checkpoint(path: Path, state: RunState, tensors: Tensors, resumed_from: Path | None = None) -> None:
    flat = {
        f"{part}/{name}": tensor.detach().cpu().contiguous().clone()
        for part, named in tensors.items()
        for name, tensor in named.items()
    }
    described = state.model_dump_json()
    with replacing(path) as temporary:
        save_file(flat, temporary, metadata={"state": described, "crc32": _checksum(described, flat)})
        with temporary.open("rb") as file:
            os.fsync(file.fileno())
        if earlier := path if path.exists() else resumed_from:
            spare_of(path).unlink(missing_ok=True)
            with suppress(OSError):  # Not every file system has links, and a spare is not worth a copy.
                spare_of(path).hardlink_to(earlier)


def load_checkpoint(path: Path) -> tuple[RunState, Tensors]:
    try:
        return _read(path)
    except InputError as error:
        if not spare_of(path).exists():
            raise
        logger.warning("%s. Trying the one before it.", error)
        return _read(spare_of(path))


def _read(path: Path) -> tuple[RunState, Tensors]:
    try:
        with safe_open(path, "pt") as file:
            flat = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118 (not a mapping)
            metadata = file.metadata()
        state = RunState.model_validate_json(metadata["state"])
    except (OSError, SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"The checkpoint cannot be read: {error}") from error
    # Checkpoints of release 0.1.0 have no checksum.
    if "crc32" in metadata and metadata["crc32"] != _checksum(metadata["state"], flat):
        raise InputError("The checkpoint cannot be read: it fails its checksum")
    tensors: Tensors = {}
    for key, tensor in flat.items():
        part, _, name = key.partition("/")
        tensors.setdefault(part, {})[name] = tensor
    return state, tensors


def _checksum(described: str, flat: dict[str, Tensor]) -> str:
    """safetensors checks only a file's layout, so altered weights would load."""
    value = crc32(described.encode())
    for key, tensor in sorted(flat.items()):
        value = crc32(f"{key} {tensor.dtype} {[*tensor.shape]}".encode(), value)
        value = crc32(tensor.reshape(-1).view(torch.uint8).numpy().data, value)
    return str(value)
