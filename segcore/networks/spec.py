"""What names a network, without importing torch."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

# No colon or slash: timm would read those as a repository or a folder to load from.
EncoderName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_.]*$", max_length=100)]
DecoderName = Literal[
    "pyramid",
    "tokens",
    "unet",
    "smp-unet",
    "smp-unetplusplus",
    "smp-deeplabv3plus",
    "smp-fpn",
    "smp-upernet",
    "smp-pspnet",
    "smp-linknet",
    "smp-manet",
    "smp-segformer",
]
PLAIN_ENCODER = "plain"
"""The original U-Net's own encoder, which has no pretrained weights."""


class NetworkSpec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    encoder: EncoderName
    decoder: DecoderName
    width: int = Field(default=64, ge=8, le=512, multiple_of=8)
    """Channels of the `pyramid` and `tokens` decoders."""
    output_stride: Literal[2, 4] = 4
    """Input pixels to a side of one logit, for the `pyramid` decoder."""
    depth: int = Field(default=5, ge=2, le=5)
    """How many times the encoder halves the image under the `pyramid` decoder."""
