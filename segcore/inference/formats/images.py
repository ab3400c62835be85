"""The mask as a palette PNG, and drawn over the image as a JPEG."""

from pathlib import Path

import cv2

from segcore.errors import InputError
from segcore.images import decode_image
from segcore.inference.pictures import overlay, palette_png
from segcore.inference.prediction import Prediction

_LONGEST_JPEG_SIDE = 65500
# Full colour resolution keeps the outlines of tiny regions in their class's colour.
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 90, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]


def encode_mask(prediction: Prediction, source: bytes | Path) -> bytes:
    return palette_png(prediction.mask, prediction.classes)


def encode_overlay(prediction: Prediction, source: bytes | Path) -> bytes:
    if max(prediction.size) > _LONGEST_JPEG_SIDE:
        raise InputError(f"An overlay is a JPEG, at most {_LONGEST_JPEG_SIDE} pixels a side. Use format=png.")
    pixels = decode_image(source, intensity=prediction.manifest.preprocessing.intensity).pixels
    picture = overlay(pixels, prediction.mask, prediction.classes)
    if prediction.manifest.overlapping:
        for plane, info in zip(prediction.planes, prediction.manifest.output_classes, strict=True):
            outlines, _ = cv2.findContours(plane, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
            cv2.polylines(picture, outlines, isClosed=True, color=info.rgb)
    return cv2.imencode(".jpg", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR, dst=picture), _JPEG)[1].tobytes()
