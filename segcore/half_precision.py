"""Mixed precision, the same for training and for serving."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode


@contextmanager
def half_precision(device_type: str) -> Iterator[None]:
    """float16, since cuDNN's BatchNorm, which is faster than PyTorch's own, takes no bfloat16."""
    # A CUDA graph must not point at autocast's cached weights, which are freed when the block ends.
    with torch.autocast(device_type, torch.float16, cache_enabled=False), _UpsampleAsGiven():
        yield


class _UpsampleAsGiven(TorchFunctionMode):
    """Autocast would upsample in float32, and so widen a decoder's largest maps only to narrow them again."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is not F.interpolate:
            return func(*args, **kwargs or {})
        with torch.autocast("cuda", enabled=False):
            return func(*args, **kwargs or {})
