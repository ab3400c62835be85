"""The machine that a run trains on."""

import ctypes
import platform
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch

from segcore.errors import InputError
from segcore.half_precision import half_precision

# Round figures for what a training step sustains. They only size a plan: the clock keeps the budget.
_CORE_GFLOPS = 70
_GPU_GFLOPS = 10_000
_MOST_LOADER_THREADS = 8
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@dataclass(frozen=True)
class Hardware:
    device: str
    cores: int
    gpu_bytes: int = 0
    has_bfloat16: bool = False
    """Whether the CPU multiplies it natively."""

    @property
    def on_gpu(self) -> bool:
        return self.device.startswith("cuda")

    @property
    def gflops(self) -> float:
        return _GPU_GFLOPS if self.on_gpu else _CORE_GFLOPS * min(self.cores, 16)

    @property
    def loader_threads(self) -> int:
        return min(self.cores, _MOST_LOADER_THREADS)

    def autocast(self) -> AbstractContextManager[Any]:
        return half_precision("cuda") if self.on_gpu else nullcontext()

    def autocast_frozen(self) -> AbstractContextManager[Any]:
        """bfloat16 nearly halves a transformer's time, but would slow the light networks that train."""
        return torch.autocast("cpu", torch.bfloat16) if self.has_bfloat16 else self.autocast()


def detect_hardware(device: str = "auto") -> Hardware:
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cpu":
        has_bfloat16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        return Hardware(device, torch.get_num_threads(), has_bfloat16=has_bfloat16)
    if device not in _cuda_devices():
        raise InputError(f'The device {device!r} is not available. Use "auto" or "cpu".')
    free_bytes, _ = torch.cuda.mem_get_info(device)
    return Hardware(device, torch.get_num_threads(), free_bytes)


def _cuda_devices() -> list[str]:
    numbered = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return ["cuda", *numbered] if torch.cuda.is_available() else []


def tune_process(hardware: Hardware) -> None:
    """Process-wide settings that make training faster."""
    if not hardware.on_gpu and platform.libc_ver()[0] == "glibc":
        # glibc would hand every large tensor back to the kernel, and fault it in again at the next step.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
