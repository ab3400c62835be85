"""A segmentation service. `segserve.Client` calls one from Python."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .client import Client, ServiceError

__all__ = ["Client", "ServiceError"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `segserve --help` does not wait for it.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import client

    return getattr(client, name)
