"""Colours packed as 0xRRGGBB."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

GREY = 0x010101
WHITE = 0xFFFFFF


def pack(rgb: NDArray[Any]) -> NDArray[np.int32]:
    wide = rgb.astype(np.int32)
    return wide[..., 0] << 16 | wide[..., 1] << 8 | wide[..., 2]


def unpack(colors: Any) -> NDArray[np.int32]:
    channels: NDArray[np.int32] = (np.asarray(colors)[..., None] >> np.array([16, 8, 0]) & 255).astype(
        np.int32
    )
    return channels


def distance(colors: Any, color: int) -> NDArray[np.int32]:
    """The largest difference in any channel."""
    largest: NDArray[np.int32] = np.abs(unpack(colors) - unpack(color)).max(axis=-1)
    return largest


def to_hex(color: int) -> str:
    return f"#{color:06x}"


def from_hex(color: str) -> int:
    return int(color[1:], 16)


def voc_color(index: int) -> int:
    """PASCAL VOC's colour map, which many tools also use."""
    return sum(
        (index >> (3 * level + channel) & 1) << (23 - level - 8 * channel)
        for level in range(3)
        for channel in range(3)
    )


_DISTINCT = (
    0xE6194B, 0x3CB44B, 0x4363D8, 0xFFE119, 0xF58231, 0x911EB4, 0x42D4F4, 0xF032E6, 0xBFEF45, 0x469990,
)  # fmt: skip


def display_color(class_id: int) -> int:
    """For a class whose source gives it no colour."""
    return _DISTINCT[class_id - 1] if 1 <= class_id <= len(_DISTINCT) else voc_color(class_id)
