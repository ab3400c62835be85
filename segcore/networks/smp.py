"""Decoders from segmentation-models-pytorch, on timm's encoders."""

from typing import Any

import segmentation_models_pytorch as smp
import timm
from torch import Tensor, nn

from segcore.errors import InputError
from segcore.networks.base import Network
from segcore.networks.spec import NetworkSpec


class SmpNetwork(Network):
    def __init__(self, spec: NetworkSpec, outputs: int, encoder_options: dict[str, Any]) -> None:
        super().__init__(spec, outputs, encoder_options)
        # Otherwise Swin takes only the size that it was pretrained at.
        sizing: dict[str, Any] = {"strict_img_size": False} if spec.encoder.startswith("swin") else {}
        try:
            self.model = smp.create_model(
                spec.decoder.removeprefix("smp-"),
                f"tu-{spec.encoder}",
                encoder_weights=None,
                classes=outputs,
                **sizing,
            )
        except (ValueError, RuntimeError, TypeError, AssertionError) as error:
            raise InputError(
                f"The decoder '{spec.decoder}' does not fit '{spec.encoder}': {error}"
            ) from error
        if encoder_options["pretrained"]:
            # smp could only download them itself, which an offline host cannot do.
            weights = timm.create_model(spec.encoder, features_only=True, **encoder_options).state_dict()
            inner = self.model.encoder.model
            inner.load_state_dict({key: weights[key] for key in inner.state_dict()})

    @property
    def encoder(self) -> nn.Module:  # type: ignore[override]
        encoder: nn.Module = self.model.encoder
        return encoder

    def logits(self, normalised: Tensor) -> Tensor:
        logits: Tensor = self.model(normalised)
        return logits
