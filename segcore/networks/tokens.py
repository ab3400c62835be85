"""A small head on the patch tokens of a frozen vision transformer."""

from typing import Any

import timm
import torch.nn.functional as F
from torch import Tensor, nn

from segcore.errors import InputError
from segcore.networks.base import HeadedNetwork
from segcore.networks.spec import NetworkSpec


class TokenDecoder(nn.Module):
    """Gives four logits to a token, each seeing its own token and the neighbouring ones."""

    def __init__(self, channels: int, width: int, outputs: int) -> None:
        super().__init__()
        self.drop = nn.Dropout2d(0.1)
        self.linear = nn.Conv2d(channels, outputs, 1)
        self.hidden = nn.Sequential(
            nn.Conv2d(channels, width, 1),
            nn.GELU(),
            nn.Conv2d(width, 2 * width, 3, padding=1),
            nn.GELU(),
            nn.PixelShuffle(2),
        )
        self.head = nn.Conv2d(width // 2, outputs, 1)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = self.drop(tokens)
        coarse = F.interpolate(self.linear(tokens), scale_factor=2.0, mode="bilinear")
        logits: Tensor = coarse + self.head(self.hidden(tokens))
        return logits


class TokenNetwork(HeadedNetwork):
    def __init__(self, spec: NetworkSpec, outputs: int, encoder_options: dict[str, Any]) -> None:
        super().__init__(spec, outputs, encoder_options)
        try:
            encoder: Any = timm.create_model(
                spec.encoder, num_classes=0, dynamic_img_size=True, **encoder_options
            )
            self.multiple = encoder.patch_embed.patch_size[0]
        except (TypeError, AttributeError, RuntimeError) as error:
            raise InputError(
                f"The decoder '{spec.decoder}' needs a plain vision transformer, "
                f"and '{spec.encoder}' is not one."
            ) from error
        self.encoder = encoder.requires_grad_(False)
        self.decoder = self.new_decoder(encoder.embed_dim, spec.width, outputs)

    def new_decoder(self, channels: int, width: int, outputs: int) -> nn.Module:
        return TokenDecoder(channels, width, outputs)

    def features(self, normalised: Tensor) -> Tensor:
        encoder: Any = self.encoder
        patches: Tensor = encoder.forward_features(normalised)[:, encoder.num_prefix_tokens :]
        rows, columns = (side // self.multiple for side in normalised.shape[2:])
        return patches.reshape(patches.shape[0], rows, columns, -1).permute(0, 3, 1, 2)
