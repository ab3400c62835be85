"""The forms in which a prediction is delivered. A new one is a function and a line in FORMATS."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from segcore.errors import InputError
from segcore.inference.formats import activations, coco, geojson, images, instances, probabilities, summary
from segcore.inference.manifest import Manifest
from segcore.inference.prediction import Prediction
from segcore.networks.spec import TAG_DECODERS

Source = bytes | Path


@dataclass(frozen=True)
class Format:
    media_type: str
    suffix: str
    encode: Callable[[Prediction, Source], bytes]
    """Takes the prediction and the image file that it was made from."""
    needs_probabilities: bool = False
    evidence_of: tuple[str, ...] = ()
    """The decoders whose evidence it shows. With none, it shows any model's mask."""


FORMATS = {
    "png": Format("image/png", ".png", images.encode_mask),
    "overlay": Format("image/jpeg", ".jpg", images.encode_overlay),
    "json": Format("application/json", ".json", summary.encode, needs_probabilities=True),
    "geojson": Format("application/geo+json", ".geojson", geojson.encode),
    "coco": Format("application/json", ".json", coco.encode, needs_probabilities=True),
    "probabilities": Format("application/x-npz", ".npz", probabilities.encode, needs_probabilities=True),
    "activations": Format("application/json", ".json", activations.encode, evidence_of=TAG_DECODERS),
    "instances": Format("application/json", ".json", instances.encode, evidence_of=("prm",)),
}


def formats_of(manifest: Manifest) -> list[str]:
    decoder = manifest.network.decoder
    return [name for name, one in FORMATS.items() if not one.evidence_of or decoder in one.evidence_of]


def find_format(name: str, manifest: Manifest | None = None) -> Format:
    names = formats_of(manifest) if manifest else list(FORMATS)
    if name not in names:
        owner = "This model has" if manifest else "There is"
        raise InputError(f"{owner} no format {name!r}. Choose from: {', '.join(names)}.")
    return FORMATS[name]
