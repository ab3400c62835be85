"""Jobs, as reported."""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import computed_field

from segcore.metrics import Metrics
from segserve.job_requests import JobKind
from segserve.store import runs
from segserve.store.tables import Job, Status

from .common import ResponseBody
from .runs import ArtifactOut, RunSummary, metrics_of

JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]

_RUNS_SHARE = 0.95
_LONG_RESULTS: dict[str, Any] = {"suspect_labels": (), "per_source": {}, "failed": {}}


class JobMetrics(ResponseBody):
    val: Metrics | None
    """With folds, their mean, and `std`. For tuning, the best trial's."""
    test: Metrics | None
    """Null without a test split. An evaluation's score is here, whichever split it read."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def notes(self) -> list[str]:
        """What to know before trusting these scores."""
        splits = {name: one for name, one in (("Validation", self.val), ("Test", self.test)) if one}
        # That mask quality is unmeasured on one split gives way to a measurement on the other.
        shown = {name: one for name, one in splits.items() if one.miou is not None} or splits
        notes = {one.note for one in shown.values()}
        if len(notes) == 1:
            return [note for note in notes if note]
        return [f"{name} only: {one.note}" for name, one in shown.items() if one.note]


class VersionName(ResponseBody):
    name: str
    version: int


class SuspectLabel(ResponseBody):
    sample: str
    miou: float
    fold: int


class JobResult(ResponseBody):
    """What a finished job found. Each kind fills its own fields."""

    best_run: str | None = None
    best_recipe: dict[str, Any] | None = None
    """Of a tuning job: a `recipe` that a training job takes as it is."""
    best_params: dict[str, Any] | None = None
    precision: str | None = None
    latency_ms: float | None = None
    seconds: dict[str, float] = {}
    """Time spent outside the budget, on building the engine and testing."""
    suspect_labels: list[SuspectLabel] = []
    """The validation images that agree least with their labels, worst first."""
    dataset: str | None = None
    """The dataset that a label job made."""
    images: int | None = None
    per_source: dict[str, Metrics] = {}
    unknown_classes: list[str] = []
    failed_count: int | None = None
    failed: dict[str, str] = {}
    """Why images could not be segmented. The archive's report lists them all."""


class JobOut(ResponseBody):
    id: str
    kind: JobKind
    status: JobStatus
    stage: str | None
    """While it is active: scan, prepare, train, publish, choose, evaluate, predict, label or stop."""
    progress: float
    error: str | None
    description: str | None
    request: dict[str, Any]
    dataset: str | None
    dataset_fingerprint: str | None
    notes: list[str]
    runs: list[RunSummary]
    metrics: JobMetrics
    model: VersionName | None
    """The version that a training job made."""
    result: JobResult | None
    artifacts: list[ArtifactOut]
    time_budget_s: float | None
    seconds: float
    """Training time so far, summed over the runs."""
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @classmethod
    def of(cls, job: Job, *, brief: bool = False) -> Self:
        derived = {
            "stage": _stage(job),
            "progress": _progress(job),
            "dataset": job.request.get("dataset") or (job.dataset and job.dataset.name),
            "runs": [RunSummary.of(run, brief=brief) for run in job.runs],
            "metrics": {split: metrics_of(runs.scores_of(job, split), brief) for split in ("val", "test")},
            "model": job.version and {"name": job.version.name, "version": job.version.number},
            "result": job.result | _LONG_RESULTS if brief and job.result else job.result,
            "artifacts": [] if brief else [one for one in job.artifacts if one.run_id is None],
            "time_budget_s": _time_budget(job),
            "seconds": sum(run.seconds or 0 for run in job.runs),
        }
        stored = {name: getattr(job, name) for name in cls.model_fields.keys() - derived.keys()}
        return cls.model_validate(stored | derived)


def _stage(job: Job) -> str | None:
    if job.finished_at:
        return None
    if job.stop_requested_at:
        return "stop"
    return job.steps[-1].kind if job.steps else "scan"


def _progress(job: Job) -> float:
    if job.status == Status.SUCCEEDED:
        return 1.0
    work = [step.progress for step in job.steps if step.kind in ("train", "evaluate", "predict", "label")]
    return round(_RUNS_SHARE * sum(work) / len(work), 4) if work else 0.0


def _time_budget(job: Job) -> float | None:
    """The budget that was given, or else the one that the planner chose."""
    planned = (run.plan["time_budget_s"] for run in job.runs if run.plan and run.plan["time_budget_s"])
    budget: float = job.request.get("time_budget_s") or next(planned, 0) * len(job.runs)
    return budget or None
