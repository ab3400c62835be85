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
    "tags",
    "prm",
]
TAG_DECODERS = ("tags", "prm")
"""These learn from image-level tags, and all others from masks."""
PLAIN_ENCODER = "plain"
"""The original U-Net's own encoder, which has no pretrained weights."""
TOKEN_ENCODER = "vit_small_patch14_reg4_dinov2.lvd142m"
"""The frozen transformer that the planners choose, with the side of its tokens and the cost of each."""
TOKEN_SIDE, TOKEN_GFLOP = 14, 0.06


class NetworkSpec(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    encoder: EncoderName = "mobilenetv3_large_100.ra_in1k"
    """A timm model, or `plain` for the original U-Net's."""
    decoder: DecoderName = "pyramid"
    width: int = Field(default=64, ge=8, le=512, multiple_of=8)
    """Channels of the `pyramid`, `tokens` and `prm` decoders."""
    output_stride: Literal[2, 4] = 4
    """Input pixels to a side of one logit, for the `pyramid` decoder."""
    depth: int = Field(default=5, ge=2, le=5)
    """How many times the encoder halves the image under the `pyramid` decoder."""
    heads: Literal[1, 2] = 2
    """Classifiers of the `prm` decoder. With 1 it is the single-classifier baseline."""

    @property
    def learns_from_tags(self) -> bool:
        return self.decoder in TAG_DECODERS
