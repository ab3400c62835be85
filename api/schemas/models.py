"""Models and their versions."""

from datetime import datetime
from typing import Any, Self

from pydantic import ConfigDict, Field

from segcore.classes import ClassInfo
from segcore.inference.formats import formats_of
from segcore.inference.manifest import Manifest
from segcore.metrics import Metrics
from segcore.preprocessing import Preprocessing
from segserve.store.tables import Model, ModelVersion

from .common import RequestBody, ResponseBody
from .jobs import JobMetrics


class AliasTarget(RequestBody):
    model_config = ConfigDict(json_schema_extra={"examples": [{"version": 3}]})

    version: int = Field(ge=1, lt=10**9)


class VersionSummary(ResponseBody):
    name: str
    version: int
    aliases: list[str]
    job_id: str | None
    """Null for an uploaded bundle, or once the job is deleted."""
    size: int
    sha256: str
    created_at: datetime
    encoder: str
    class_count: int
    precision: str
    metrics: JobMetrics
    """Of the network and precision that are served. A list of models gives only the means."""

    @classmethod
    def of(cls, version: ModelVersion) -> "VersionSummary":
        return VersionSummary(
            **version.summary,
            name=version.name,
            version=version.number,
            aliases=[alias.name for alias in version.aliases],
            job_id=version.job_id,
            size=version.size,
            sha256=version.sha256,
            created_at=version.created_at,
        )


class VersionOut(VersionSummary):
    description: str | None
    classes: list[ClassInfo]
    overlapping: bool
    thresholds: list[float] | None
    formats: list[str]
    precision_reason: str
    members: int
    """Networks in the bundle. With more than one, `ensemble=true` averages them."""
    metrics_by_precision: dict[str, dict[str, Metrics]]
    network: dict[str, Any]
    preprocessing: Preprocessing
    recipe: dict[str, Any]
    dataset_fingerprint: str

    @classmethod
    def of(cls, version: ModelVersion) -> Self:
        manifest = Manifest.model_validate(version.manifest)
        served = manifest.metrics.get(manifest.precision, {})
        derived = {
            "description": version.model.description,
            "network": manifest.network.model_dump(),
            "formats": formats_of(manifest),
            "metrics": JobMetrics(val=served.get("val"), test=served.get("test")),
            "metrics_by_precision": manifest.metrics,
        }
        return cls.model_validate(dict(manifest) | dict(VersionSummary.of(version)) | derived)


class ModelOut(ResponseBody):
    name: str
    description: str | None
    latest: int
    aliases: dict[str, int]
    versions: list[VersionSummary]

    @classmethod
    def of(cls, model: Model) -> Self:
        versions = [VersionSummary.of(version) for version in reversed(model.versions)]
        return cls(
            name=model.name,
            description=model.description,
            latest=versions[0].version,
            aliases={alias: version.version for version in versions for alias in version.aliases},
            versions=versions,
        )
