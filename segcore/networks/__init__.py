"""Networks take RGB batches in 0-255 and give logits, which may be smaller than the input."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from segcore.networks.spec import NetworkSpec

if TYPE_CHECKING:
    from segcore.networks.base import Network

__all__ = ["NetworkSpec", "build_network"]

# By name, so that torch is imported only when a network is built.
_DECODER_FAMILIES = {
    "pyramid": ("networks.pyramid", "PyramidNetwork"),
    "tokens": ("networks.tokens", "TokenNetwork"),
    "unet": ("networks.unet", "UNet"),
    "smp": ("networks.smp", "SmpNetwork"),
    "tags": ("weak.self_training", "SelfTrainedNetwork"),
    "prm": ("weak.prm", "PrmNetwork"),
}


def build_network(
    spec: NetworkSpec, outputs: int, *, pretrained: bool = False, weights_dir: Path | None = None
) -> "Network":
    """With `pretrained`, the encoder's weights come from `weights_dir`, or else the Hugging Face hub."""
    from segcore.networks.encoders import weights_options

    module, name = _DECODER_FAMILIES[spec.decoder.partition("-")[0]]
    factory: type[Network] = getattr(import_module(f"segcore.{module}"), name)
    network = factory(spec, outputs, weights_options(spec.encoder, pretrained, weights_dir))
    if pretrained:
        network.normalise_for(spec.encoder)
    return network
