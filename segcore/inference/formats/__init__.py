"""The forms in which a prediction is delivered. A new one is a function and a line in FORMATS."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from segcore.errors import InputError
from segcore.inference.formats import coco, geojson, images, probabilities, summary
from segcore.inference.prediction import Prediction

Source = bytes | Path


@dataclass(frozen=True)
class Format:
    media_type: str
    suffix: str
    encode: Callable[[Prediction, Source], bytes]
    """Takes the prediction and the image file that it was made from."""
    needs_probabilities: bool = False


FORMATS = {
    "png": Format("image/png", ".png", images.encode_mask),
    "overlay": Format("image/jpeg", ".jpg", images.encode_overlay),
    "json": Format("application/json", ".json", summary.encode, needs_probabilities=True),
    "geojson": Format("application/geo+json", ".geojson", geojson.encode),
    "coco": Format("application/json", ".json", coco.encode, needs_probabilities=True),
    "probabilities": Format("application/x-npz", ".npz", probabilities.encode, needs_probabilities=True),
}


def find_format(name: str) -> Format:
    if name not in FORMATS:
        raise InputError(f"There is no format {name!r}. Choose from: {', '.join(FORMATS)}.")
    return FORMATS[name]
