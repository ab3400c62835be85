"""Datasets, as requested and as reported."""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from segcore.data.options import ClassName
from segcore.data.schema import DatasetClass, DatasetOptions, Finding
from segserve.names import Name, Text
from segserve.store.base import Json
from segserve.store.tables import Dataset

from .common import ResponseBody


class DatasetChanges(DatasetOptions):
    """Options to set. Those that are not named keep their values."""

    model_config = ConfigDict(json_schema_extra={"examples": [{}, {"rename": {"class_1": "lesion"}}]})

    class_map: dict[str, ClassName | None] = {}
    """For a merged dataset: new class names by `name` or `source/name`. Null ignores the class."""

    def options(self) -> Json:
        return self.model_dump(mode="json", include=set(DatasetOptions.model_fields), exclude_unset=True)


class NewDataset(DatasetChanges):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"name": "football", "path": "football"},
                {
                    "name": "fundus",
                    "merge": ["idrid", "diaretdb1"],
                    "class_map": {"redsmalldots": "MA"},
                },
            ]
        }
    )

    name: Name
    path: Text | None = None
    """A folder, relative to the data root."""
    merge: list[Name] | None = Field(default=None, min_length=1, max_length=50)
    """In place of `path`: the datasets to join."""

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if (self.path is None) == (self.merge is None):
            raise ValueError("give either path, a folder under the data root, or merge, a list of datasets")
        if self.merge and len(set(self.merge)) < len(self.merge):
            raise ValueError("merge names a dataset twice")
        return self


class EncodingOut(ResponseBody):
    kind: str
    reason: str
    threshold: float | None


class DatasetOut(ResponseBody):
    name: str
    status: Literal["scanning", "ready", "failed"]
    progress: float
    error: str | None
    origin: Literal["mounted", "upload", "labelled", "merged"]
    """`labelled` is what a label job makes."""
    path: str | None
    sources: list[str]
    class_map: dict[str, Any]
    options: dict[str, Any]
    """The options that were given. The rest were detected."""
    created_at: datetime
    scanned_at: datetime | None

    kind: Literal["masks", "tags"] | None = None
    model_labelled: bool = False
    """A model made these masks, or some of them. Scores on them measure agreement with it, not truth."""
    layout: str | None = None
    encoding: EncodingOut | None = None
    overlapping: bool = False
    fingerprint: str | None = None
    samples: int = 0
    splits: dict[str, int] = {}
    classes: list[DatasetClass] = []
    findings: list[Finding] = []
    image_sizes: dict[str, int] = {}
    color_modes: dict[str, int] = {}

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        described = cls.model_validate(dataset).model_dump() | (dataset.report or {})
        if dataset.origin == "labelled":
            described["model_labelled"] = True
        if dataset.error:
            described["findings"] = [Finding(level="error", message=dataset.error)]
        return cls.model_validate(described)


class FolderOut(ResponseBody):
    name: str
    path: str
    """Relative to the data root: what a dataset or a predict job takes."""
