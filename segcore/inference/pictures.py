"""Masks as pictures."""

import struct
from collections.abc import Sequence

import cv2
import numpy as np
from isal import isal_zlib

from segcore.classes import IGNORE, ClassInfo
from segcore.inference.arrays import Bytes

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_FILTER_UP = 2
_BACKGROUND_NAMES = {"background", "_background_", "__background__", "bg"}


def palette(classes: Sequence[ClassInfo]) -> Bytes:
    """[256, 3]: the colour of each id."""
    colours = np.zeros((256, 3), np.uint8)
    colours[IGNORE] = 255
    for info in classes:
        colours[info.id] = info.rgb
    return colours


def colourise(mask: Bytes, classes: Sequence[ClassInfo]) -> Bytes:
    """RGB pixels in the classes' colours; ignored pixels are white."""
    return np.asarray(cv2.applyColorMap(mask, palette(classes)[:, None]), np.uint8)


def overlay(pixels: Bytes, mask: Bytes, classes: Sequence[ClassInfo], opacity: float = 0.5) -> Bytes:
    """The RGB image with each class tinted and outlined. Background and ignored pixels stay as they are."""
    colours = colourise(mask, classes)
    picture = cv2.addWeighted(pixels, 1 - opacity, colours, opacity, 0)
    cv2.copyTo(colours, cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)), picture)
    for class_id in [IGNORE, *(info.id for info in classes if info.name.casefold() in _BACKGROUND_NAMES)]:
        cv2.copyTo(pixels, np.equal(mask, class_id).view(np.uint8), picture)
    return np.asarray(picture, np.uint8)


def palette_png(mask: Bytes, classes: Sequence[ClassInfo]) -> bytes:
    """An 8-bit palette PNG of class ids.

    Written here because Pillow's encoder takes about as long as a small network does: a mask needs only the
    "up" filter, and ISA-L deflates it many times faster than zlib.
    """
    height, width = mask.shape
    rows = np.empty((height, 1 + width), np.uint8)
    rows[:, 0] = _PNG_FILTER_UP
    rows[0, 1:] = mask[0]
    np.subtract(mask[1:], mask[:-1], out=rows[1:, 1:])
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, 8, 3, 0, 0, 0),
        b"PLTE": palette(classes).tobytes(),
        b"IDAT": isal_zlib.compress(rows.data, 1),
        b"IEND": b"",
    }
    return _PNG_SIGNATURE + b"".join(
        struct.pack(">I", len(body)) + name + body + struct.pack(">I", isal_zlib.crc32(name + body))
        for name, body in chunks.items()
    )
