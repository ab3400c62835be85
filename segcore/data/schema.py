"""What a scan finds. A `Dataset` round-trips through JSON and is all that is needed to load its labels."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from ..classes import ClassInfo
from ..errors import InputError
from .options import DatasetOptions, Split

__all__ = [
    "Dataset",
    "DatasetClass",
    "DatasetOptions",
    "Encoding",
    "Finding",
    "Fold",
    "Labels",
    "MaskFile",
    "MergedSource",
    "ObjectSizes",
    "Sample",
    "Shape",
    "Split",
    "SplitPlan",
]

Labels = NDArray[np.uint8]
"""[H, W] of class ids, or [C-1, H, W] of 0 and 1 where classes overlap. 255 is ignored in both."""


class Finding(BaseModel):
    level: Literal["info", "warning", "error"]
    message: str
    files: list[str] = []
    code: str = ""
    """The kind of finding, for scripts."""


class ObjectSizes(BaseModel):
    """Square roots of the areas of a class's connected regions, in full-size pixels."""

    count: int
    p10: float
    median: float
    p90: float


class DatasetClass(ClassInfo):
    pixels: int = 0
    images: int = 0
    share: float = 0.0
    """Of all pixels in the dataset."""
    object_sizes: ObjectSizes | None = None


class MaskFile(BaseModel):
    path: str
    value: int | None = None
    """In a per-class layout, the source value of the class that the file marks."""


class Shape(BaseModel):
    """A drawn region, in pixels of the frame that it was drawn in."""

    value: int
    kind: Literal["polygon", "coco_polygon", "rle", "circle", "line", "points", "bitmap"]
    points: list[float] = []
    """x, y, x, y, ..."""
    data: str = ""
    """Compressed COCO run lengths, or a base64 PNG whose corner is the first point."""


class Encoding(BaseModel):
    """How stored labels become class ids. It is decided once for a whole dataset."""

    kind: Literal["palette", "grey", "color", "binary", "class_masks", "shapes", "tags"] = "grey"
    reason: str = ""
    ids: dict[int, int] = {}
    """Class id by source value: an index, a grey level, 0xRRGGBB or a category's number."""
    snap: bool = False
    """Values outside `ids` take the class of a similar value nearby, instead of being an error."""
    threshold: float | None = None
    cut: int = 1
    """Binary and per-class masks are foreground from this level."""


class Sample(BaseModel):
    name: str
    """Unique in its dataset: the image's path, after `source/` in a merged one."""
    size: tuple[int, int]
    split: Split | None = None
    group: str = ""
    source: str | None = None
    class_pixels: dict[int, int] = Field(default_factory=dict)
    class_objects: dict[int, int] = Field(default_factory=dict)
    """Counts of connected regions, by class id."""
    tags: list[int] = Field(default_factory=list)
    """The classes in the image, whether it is labelled by masks or by tags."""
    masks: list[MaskFile] = Field(default_factory=list)
    shapes: list[Shape] = Field(default_factory=list)
    label_orientation: int = 1
    """The EXIF orientation that turns the stored labels upright."""
    digest: str = ""
    """Of the image's pixels: equal for exact copies."""
    signature: str = ""
    """A tiny picture, in base64, by which near duplicates are found."""

    @property
    def image(self) -> str:
        """The image's path from the root of its own dataset."""
        return self.name.removeprefix(f"{self.source}/") if self.source else self.name

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from error


class MergedSource(BaseModel):
    dataset: "Dataset"
    """The source as scanned, without its samples."""
    ids: dict[int, int]
    """Merged class id by the source's class id."""


class Dataset(BaseModel):
    root: Path
    kind: Literal["masks", "tags"] = "masks"
    overlapping: bool = False
    classes: list[DatasetClass]
    samples: list[Sample]
    findings: list[Finding] = []
    intensity: tuple[float, float] | None = None
    fingerprint: str = ""
    """Changes with any image, label, class, split or group; not with the folder's place or dates."""
    options: DatasetOptions = DatasetOptions()
    layout: str = ""
    encoding: Encoding = Encoding()
    image_sizes: dict[str, int] = {}
    """Image counts by `WxH`, for the commonest sizes."""
    color_modes: dict[str, int] = {}
    boundary: Path | None = None
    listing_digest: str = ""
    """Of the files' names, sizes and dates at the time of the scan."""
    sources: dict[str, MergedSource] = {}

    @property
    def splits(self) -> dict[str, int]:
        """Sample counts by split. Undeclared samples count as training ones."""
        return dict(Counter(sample.split or "train" for sample in self.samples))

    @property
    def lacks_object_counts(self) -> bool:
        """Scans stored by 0.3.0 and earlier count objects only for the whole dataset."""
        has_objects = any(info.object_sizes for info in self.classes)
        return has_objects and not any(sample.class_objects for sample in self.samples)

    def origin(self, sample: Sample) -> "Dataset":
        """The scanned dataset that holds a sample's files."""
        return self.sources[sample.source].dataset if sample.source else self

    def image_path(self, sample: Sample) -> Path:
        return self.origin(sample).file_path(sample.image)

    def file_path(self, name: str) -> Path:
        """Checked at each use, because a file may have been swapped for a link since the scan."""
        from .tree import confined  # The tree reports findings, so it imports this module.

        return confined(self.root / name, self.boundary or self.root)

    def select(self, names: list[str]) -> list[Sample]:
        by_name = {sample.name: sample for sample in self.samples}
        return [by_name[name] for name in names]


class Fold(BaseModel):
    train: list[str]
    val: list[str]


class SplitPlan(BaseModel):
    folds: list[Fold]
    test: list[str] = []
    left_out: list[str] = []
    notes: list[str] = []
