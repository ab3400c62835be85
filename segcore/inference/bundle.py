"""A model as one file: a manifest, safetensors weights and, for int8, quantisation ranges."""

from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel, FiniteFloat, TypeAdapter, ValidationError

from segcore.errors import InputError
from segcore.inference.archive import MANIFEST, RANGES, entry_names, read_entry, weights_entry, write_entries
from segcore.inference.manifest import Manifest, read_manifest

if TYPE_CHECKING:
    from torch import Tensor, nn

BUNDLE_SUFFIX = ".segserve"


class InputRange(BaseModel):
    """What calibration saw at one layer's input, for each channel."""

    low: list[FiniteFloat]
    high: list[FiniteFloat]
    mean: list[FiniteFloat]


Ranges = dict[str, InputRange]
"""By layer. A layer that is not listed stays in float."""
_RANGES = TypeAdapter(Ranges)


def write_bundle(path: Path, manifest: Manifest, weights: Sequence[Mapping[str, "Tensor"]]) -> None:
    """Writes one member for each state dict, and sets `members` to match."""
    from safetensors.torch import save

    manifest = manifest.model_copy(update={"members": len(weights)})
    members = (
        (weights_entry(member), save({key: value.cpu().contiguous().clone() for key, value in state.items()}))
        for member, state in enumerate(weights)
    )
    write_entries(path, chain([_manifest_entry(manifest)], members))


def copy_bundle(source: Path, target: Path, manifest: Manifest, ranges: Ranges | None = None) -> None:
    """Copies the weights under another manifest, with new ranges if given. The two paths may be the same."""
    replaced = dict([_manifest_entry(manifest)])
    if ranges is not None:
        replaced[RANGES] = _RANGES.dump_json(ranges)
    kept = ((name, read_entry(source, name)) for name in entry_names(source) if name not in replaced)
    write_entries(target, chain(replaced.items(), kept))


def update_manifest(bundle: Path, manifest: Manifest) -> None:
    copy_bundle(bundle, bundle, manifest)


def read_ranges(bundle: Path) -> Ranges:
    if RANGES not in entry_names(bundle):
        raise InputError('This model has no int8 version. Use precision "float".')
    try:
        return _RANGES.validate_json(read_entry(bundle, RANGES))
    except ValidationError as error:
        raise InputError(
            "The bundle's int8 ranges are damaged. Download or train the model again."
        ) from error


def load_weights(bundle: Path, member: int = 0) -> dict[str, "Tensor"]:
    from safetensors import SafetensorError
    from safetensors.torch import load

    try:
        return load(read_entry(bundle, weights_entry(member)))
    except SafetensorError as error:
        raise InputError(f"The bundle's weights are damaged ({error}). Download the model again.") from error


def load_network(bundle: Path, member: int = 0) -> "nn.Module":
    """One member's network, on the CPU and in evaluation mode."""
    from segcore.networks import build_network

    manifest = read_manifest(bundle)
    network = build_network(manifest.network, len(manifest.output_classes))
    try:
        network.load_state_dict(load_weights(bundle, member))
    except RuntimeError as error:
        raise InputError("The bundle's weights do not fit the network that its manifest names.") from error
    return network.eval()


def _manifest_entry(manifest: Manifest) -> tuple[str, bytes]:
    return MANIFEST, manifest.model_dump_json(indent=1).encode()
