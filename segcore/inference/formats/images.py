"""The mask as a palette PNG, and drawn over the image as a JPEG."""

import struct
from pathlib import Path

import cv2
import numpy as np

from segcore.errors import InputError
from segcore.images import decode_image
from segcore.inference.arrays import Bytes
from segcore.inference.parallel import map_on_cores
from segcore.inference.pictures import overlay, palette_png
from segcore.inference.prediction import Prediction

_LONGEST_JPEG_SIDE = 65500
_STRIPE_BLOCKS = 4096
"""Of 8x8 pixels: a stripe stays in the processor's cache from its tinting to its encoding."""
# Full colour resolution keeps the outlines of tiny regions in their class's colour.
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 90, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
_FRAME, _SCAN, _END = b"\xff\xc0", b"\xff\xda\x00\x0c", b"\xff\xd9"
_SCAN_HEADER_BYTES = 14


def encode_mask(prediction: Prediction, source: bytes | Path) -> bytes:
    return palette_png(prediction.mask, prediction.classes)


def encode_overlay(prediction: Prediction, source: bytes | Path) -> bytes:
    width, height = prediction.size
    if max(width, height) > _LONGEST_JPEG_SIDE:
        raise InputError(f"An overlay is a JPEG, at most {_LONGEST_JPEG_SIDE} pixels a side. Use format=png.")
    pixels = decode_image(source, intensity=prediction.manifest.preprocessing.intensity).pixels
    mask, blocks_across = prediction.mask, -(-width // 8)
    blocks_down = max(1, _STRIPE_BLOCKS // blocks_across)
    settings = [*_JPEG, cv2.IMWRITE_JPEG_RST_INTERVAL, blocks_across * blocks_down]

    def encode_stripe(top: int) -> bytes:
        # Outlines depend on the rows above and below.
        rows = slice(max(0, top - 1), top + 8 * blocks_down + 1)
        picture = overlay(pixels[rows], mask[rows], prediction.classes)
        if prediction.manifest.overlapping:
            _outline_planes(picture, prediction, rows)
        stripe = picture[top - rows.start :][: 8 * blocks_down]
        return cv2.imencode(".jpg", cv2.cvtColor(stripe, cv2.COLOR_RGB2BGR), settings)[1].tobytes()

    return _stacked(map_on_cores(encode_stripe, range(0, height, 8 * blocks_down)), height)


def _outline_planes(picture: Bytes, prediction: Prediction, rows: slice) -> None:
    """Shows the edges of the classes that others cover."""
    for plane, info in zip(prediction.planes[:, rows], prediction.manifest.output_classes, strict=True):
        edge = cv2.findNonZero(plane - cv2.erode(plane, np.ones((3, 3), np.uint8)))
        if edge is not None:
            x, y = edge.reshape(-1, 2).T
            picture[y, x] = info.rgb


def _stacked(jpegs: list[bytes], height: int) -> bytes:
    """One JPEG from stripes that are each one restart interval long, and so can be decoded on their own."""
    length = jpegs[0].index(_SCAN) + _SCAN_HEADER_BYTES
    header = bytearray(jpegs[0][:length])
    struct.pack_into(">H", header, header.index(_FRAME) + 5, height)
    markers = [bytes([0xFF, 0xD0 + number % 8]) for number in range(len(jpegs) - 1)] + [_END]
    scans = (jpeg[length : -len(_END)] + marker for jpeg, marker in zip(jpegs, markers, strict=True))
    return b"".join([header, *scans])
