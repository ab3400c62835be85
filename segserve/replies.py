"""What the client returns. The most used fields are typed, and the others are kept as they came."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from segcore.classes import ClassInfo
from segcore.data.schema import DatasetClass, Finding
from segcore.metrics import Metrics


class Reply(BaseModel):
    model_config = ConfigDict(extra="allow")


class Dataset(Reply):
    name: str
    status: Literal["scanning", "ready", "failed"]
    progress: float
    error: str | None
    origin: str
    path: str | None
    options: dict[str, Any]
    kind: Literal["masks", "tags"] | None
    model_labelled: bool = False
    layout: str | None
    samples: int
    splits: dict[str, int]
    classes: list[DatasetClass]
    findings: list[Finding]
    image_sizes: dict[str, int]


class Scores(Reply):
    val: Metrics | None
    test: Metrics | None
    notes: list[str]


class Run(Reply):
    id: str
    fold: int | None
    trial: int | None
    status: str
    metrics: Metrics | None
    seconds: float | None


class VersionName(Reply):
    name: str
    version: int

    @property
    def ref(self) -> str:
        return f"{self.name}:{self.version}"


class Job(Reply):
    id: str
    kind: Literal["train", "tune", "evaluate", "predict", "label"]
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    stage: str | None
    progress: float
    error: str | None
    dataset: str | None
    notes: list[str]
    runs: list[Run]
    metrics: Scores
    model: VersionName | None
    result: dict[str, Any] | None
    seconds: float
    created_at: datetime
    finished_at: datetime | None


class Comparison(Reply):
    job: str
    model: str | None
    preset: str | None
    parameters: int | None
    training_s: float | None
    latency_ms: float | None
    val_miou: float | None
    val_dice: float | None
    test_miou: float | None
    test_dice: float | None
    val_tag_aupr: float | None = None
    note: str | None = None


class VersionSummary(VersionName):
    aliases: list[str]
    class_count: int
    precision: str
    metrics: Scores
    created_at: datetime


class Version(VersionSummary):
    classes: list[ClassInfo]
    formats: list[str]


class Model(Reply):
    name: str
    latest: int
    aliases: dict[str, int]
    versions: list[VersionSummary]


class Key(Reply):
    name: str
    scope: Literal["predict", "train", "admin"]
    created_at: datetime


class NewKey(Key):
    key: str
