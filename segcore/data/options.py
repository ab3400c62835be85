"""The request fields that override what a scan would detect."""

import re
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

Split = Literal["train", "val", "test"]
ClassName = Annotated[str, Field(min_length=1, max_length=200)]
Patterns = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class DeclaredClass(BaseModel):
    """A class as a class file or a request declares it."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    name: ClassName
    value: int | None = Field(default=None, ge=0)
    """The number that marks it in masks or annotations. Default: its position in the list."""
    color: str | None = Field(default=None, pattern=r"^#[0-9a-fA-F]{6}$")
    """The colour that marks it in masks."""


class DatasetOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    layout: str | None = None
    """How the folder is read, such as `pairs`, `class_masks`, `coco` or `tag_table`."""
    images: Patterns = []
    """Folders or glob patterns that hold the images."""
    masks: Patterns = []
    """Folders or glob patterns that hold the masks."""
    annotations: Patterns = []
    """Folders or glob patterns that hold the polygon or tag files."""
    exclude: Patterns = []
    """Folders or glob patterns to pass over."""
    missing_masks: Literal["skip", "background"] | None = None
    """What an image with no labels is: left out, or all background."""
    mask_frame: Literal["upright", "stored"] | None = None
    """Whether labels were drawn after or before an image's EXIF rotation, where both would fit."""

    class_file: str | None = None
    """The file that lists the classes."""
    classes: list[DeclaredClass] | None = None
    """The classes, in place of a class file."""
    encoding: Literal["index", "color", "binary"] | None = None
    """What a mask's pixels hold."""
    threshold: float | None = Field(default=None, gt=0, le=1)
    """Read graded masks as foreground from this fraction of the highest level."""
    merge_instances: bool = False
    """Read every value but 0 as one class."""
    overlapping: bool | None = None
    """Keep overlap between classes, with one output for each."""
    rename: dict[str, ClassName] = {}
    """New names by old name, mask value or `#rrggbb`. Classes given one name are merged."""
    ignore: list[str | int] = []
    """Names, mask values or colours whose pixels count in neither training nor scores."""
    keep: list[str | int] = []
    """Names, mask values or colours to keep as classes, though they would be ignored."""
    intensity: tuple[float, float] | None = None
    """The range of 16-bit or float images that maps to 0-255."""

    ignore_splits: bool | list[Split] = False
    """Treat the images of all declared splits, or of the listed ones, as undeclared."""
    group_duplicates: bool = True
    """Keep near duplicates on one side of every split."""
    group_regex: str | None = Field(default=None, max_length=200)
    """Images whose paths give the same match (its first group, if it has one) form a group."""
    group_by_folder: bool = False
    """Images in one folder form a group."""
    group_file: str | None = None
    """A CSV file with an image column and a group column."""

    @field_validator("layout")
    @classmethod
    def _is_known_layout(cls, layout: str | None) -> str | None:
        if layout is not None:
            from .layouts import LAYOUTS  # The layouts import this module.

            if layout not in LAYOUTS:
                raise ValueError(f"unknown layout {layout!r}: use one of {', '.join(LAYOUTS)}")
        return layout

    @field_validator("group_regex")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except (re.error, OverflowError) as error:
            raise ValueError(f"not a regular expression: {error}") from error
        return pattern

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.intensity and not self.intensity[0] < self.intensity[1]:
            raise ValueError("intensity is [low, high], with low below high")
        if self.classes is not None and self.class_file:
            raise ValueError("give classes or class_file, not both")
        return self
