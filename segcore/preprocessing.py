"""How an image is brought to the resolution that a network works at."""

import math
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator


class Preprocessing(BaseModel):
    """One of `size` (stretch), `pixels` (this area, same shape) and `scale` sets the working size."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    size: tuple[PositiveInt, PositiveInt] | None = None
    pixels: PositiveInt | None = None
    scale: PositiveFloat | None = None
    multiple: int = Field(default=32, ge=1, le=256)
    window: int | None = Field(default=None, ge=1, le=4096)
    """With a window, a larger working image is predicted in overlapping squares of this side."""
    intensity: tuple[float, float] | None = None
    """The range of 16-bit or float images that maps to 0-255."""
    standardise: bool = False
    """Whether each image's exposure, contrast and tint are evened out."""

    @model_validator(mode="after")
    def _has_one_rule(self) -> Self:
        if [self.size, self.pixels, self.scale].count(None) != 2:
            raise ValueError("give exactly one of size, pixels and scale")
        if self.intensity and self.intensity[0] >= self.intensity[1]:
            raise ValueError("intensity is [lowest, highest]")
        return self

    def working_size(self, image_size: tuple[int, int]) -> tuple[int, int]:
        width, height = self.size or image_size
        factor = math.sqrt(self.pixels / (width * height)) if self.pixels else self.scale or 1.0
        return self._fit(width * factor), self._fit(height * factor)

    def _fit(self, side: float) -> int:
        return max(1, round(side / self.multiple)) * self.multiple
