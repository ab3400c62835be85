"""Giving each train worker a GPU of its own."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from segcore.errors import InputError

_TRAINING_SHARE_OF_MEMORY = 0.85


def visible_gpus() -> list[str]:
    """Names that CUDA_VISIBLE_DEVICES accepts. The driver is asked, since torch is slow to load."""
    if not shutil.which("nvidia-smi"):
        return []
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name for name in chosen.split(",") if name not in ("", "-1")]
    query = subprocess.run(
        ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True
    )
    return query.stdout.split() if query.returncode == 0 else []


@contextmanager
def reserve_gpu(gpus: Sequence[str], lock_dir: Path) -> Iterator[str | None]:
    """The first of `gpus` that no other worker on this home holds, or None if there are none at all."""
    for gpu in gpus:
        lock = FileLock(lock_dir / f"gpu-{gpu.replace('/', '-')}.lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            continue
        try:
            yield gpu
            return
        finally:
            lock.release()
    if gpus:
        raise InputError(f"all {len(gpus)} GPUs have a train worker; run fewer, or set SEGSERVE_DEVICE=cpu")
    yield None


def leave_memory_for_serving(device: str) -> None:
    import torch

    if device != "cpu" and torch.cuda.is_available():
        torch.cuda.set_per_process_memory_fraction(
            _TRAINING_SHARE_OF_MEMORY, device if ":" in device else None
        )
