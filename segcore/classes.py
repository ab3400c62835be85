"""What a class is, for datasets and models alike."""

from pydantic import BaseModel, Field

IGNORE = 255
"""The label of pixels that count in neither the loss nor the metrics."""


class ClassInfo(BaseModel):
    id: int = Field(ge=0, lt=IGNORE)
    source_id: int | None = None
    name: str
    color: str = Field(pattern=r"^#[0-9a-f]{6}$")

    @property
    def rgb(self) -> tuple[int, int, int]:
        red, green, blue = bytes.fromhex(self.color[1:])
        return red, green, blue
