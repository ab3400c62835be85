"""The description of a model that travels with its weights."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, PositiveInt, ValidationError, model_validator

from segcore.classes import ClassInfo
from segcore.errors import InputError
from segcore.inference.archive import MANIFEST, read_entry
from segcore.metrics import Metrics
from segcore.networks.spec import NetworkSpec
from segcore.preprocessing import Preprocessing

FORMAT_VERSION = 1

Precision = Literal["float", "int8"]
Flips = Literal["none", "horizontal", "all"]
Threshold = Annotated[float, Field(gt=0, lt=1)]


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    network: NetworkSpec
    preprocessing: Preprocessing
    classes: list[ClassInfo] = Field(min_length=1)
    overlapping: bool = False
    thresholds: list[Threshold] | None = None
    """For overlapping classes, the probability above which each output counts. The default is 0.5."""
    temperature: float = Field(default=1, ge=0.1, le=10)
    """Logits are divided by this to give probabilities."""
    averaged_flips: Flips = "none"
    """Predictions are averaged over these flips of the image, unless a caller says otherwise."""
    recipe: dict[str, Any] = {}
    dataset_fingerprint: str = ""
    precision: Precision = "float"
    """The precision that is served on a CPU."""
    precision_reason: str = ""
    metrics: dict[Precision, dict[Literal["val", "test"], Metrics]] = {}
    members: PositiveInt = 1
    """Networks in the bundle, one for each fold. The first is served unless the ensemble is asked for."""
    typical_size: tuple[PositiveInt, PositiveInt] | None = None
    """The commonest image size in training: the engine is specialised for it."""

    @property
    def output_classes(self) -> list[ClassInfo]:
        """The class of each network output. Background has no sigmoid."""
        return self.classes[1:] if self.overlapping else self.classes

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.format_version > FORMAT_VERSION:
            raise ValueError(f"its format {self.format_version} is from a later release; upgrade segserve")
        if len({info.id for info in self.classes}) != len(self.classes):
            raise ValueError("two classes share an id")
        if not self.output_classes:
            raise ValueError("there is no class but background")
        if self.thresholds is not None and len(self.thresholds) != len(self.output_classes):
            raise ValueError("there must be one threshold for each output")
        return self


def read_manifest(bundle: Path) -> Manifest:
    try:
        return Manifest.model_validate_json(read_entry(bundle, MANIFEST))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or MANIFEST
        raise InputError(f"The bundle's manifest is not valid. {place}: {first['msg']}") from error
