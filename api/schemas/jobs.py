"""Jobs and runs, as reported."""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import computed_field

from segcore.metrics import Metrics
from segserve.job_requests import JobKind
from segserve.store import runs
from segserve.store.tables import FoldMetrics, Job, Run, Status

from .common import ResponseBody

JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]

_RUNS_SHARE = 0.95
_LONG_RESULTS: dict[str, Any] = {"suspect_labels": (), "per_source": {}, "failed": {}}


class ArtifactOut(ResponseBody):
    id: str
    name: str
    size: int
    sha256: str

    @computed_field  # type: ignore[prop-decorator]
    @property
    def url(self) -> str:
        return f"/v1/artifacts/{self.id}"


class EpochOut(ResponseBody):
    """Validation scores here are at the network's working resolution."""

    run_id: str
    epoch: int
    step: int
    seconds: float
    loss: float | None
    learning_rate: float
    val_loss: float | None
    miou: float | None
    dice: float | None


class RunSummary(ResponseBody):
    id: str
    fold: int | None
    """From 0. A job without folds has the one fold 0; a trial has none."""
    trial: int | None
    params: dict[str, Any] | None
    """The settings that a trial tries."""
    status: Status
    progress: float
    error: str | None
    attempt: int
    crashes: int
    """Attempts that died since the last checkpoint. The third fails the run."""
    metrics: Metrics | None
    """On the run's validation images, at their own size."""
    parameters: int | None
    seconds: float | None
    steps: int | None

    @classmethod
    def of(cls, run: Run, *, brief: bool = False) -> Self:
        state = {
            name: getattr(run.step, name) for name in ("status", "progress", "error", "attempt", "crashes")
        }
        return cls(
            id=run.id,
            fold=run.fold,
            trial=run.trial,
            params=run.params,
            metrics=_metrics(runs.scores_of(run.job, "val", run.id), brief),
            parameters=run.parameters,
            seconds=run.seconds,
            steps=run.steps,
            **state,
        )


class RunOut(RunSummary):
    job_id: str = ""
    recipe: dict[str, Any] | None = None
    """With every automatic choice resolved, once the run has started."""
    reasons: dict[str, str] = {}
    time_budget_s: float | None = None
    history: list[EpochOut] = []
    artifacts: list[ArtifactOut] = []

    @classmethod
    def of(cls, run: Run, *, brief: bool = False) -> Self:
        details = (run.plan or {}) | {
            "job_id": run.job_id,
            "history": run.history,
            "artifacts": [artifact for artifact in run.job.artifacts if artifact.run_id == run.id],
        }
        return cls.model_validate(dict(RunSummary.of(run, brief=brief)) | details)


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
            "metrics": {split: _metrics(runs.scores_of(job, split), brief) for split in ("val", "test")},
            "model": job.version and {"name": job.version.name, "version": job.version.number},
            "result": job.result | _LONG_RESULTS if brief and job.result else job.result,
            "artifacts": [] if brief else [one for one in job.artifacts if one.run_id is None],
            "time_budget_s": _time_budget(job),
            "seconds": sum(run.seconds or 0 for run in job.runs),
        }
        stored = {name: getattr(job, name) for name in cls.model_fields.keys() - derived.keys()}
        return cls.model_validate(stored | derived)


class ComparisonRow(ResponseBody):
    job: str
    kind: JobKind
    status: JobStatus
    description: str | None
    dataset: str | None
    model: str | None
    preset: str | None
    encoder: str | None
    decoder: str | None
    runs: int
    parameters: int | None
    training_s: float | None
    precision: str | None
    latency_ms: float | None
    val_miou: float | None
    val_miou_std: float | None
    val_dice: float | None
    val_dice_std: float | None
    test_miou: float | None
    test_dice: float | None
    test_aupr: float | None
    val_tag_aupr: float | None
    """Of a model that learned from tags: how well it ranks them."""
    note: str | None
    """What to know before trusting the scores."""

    @classmethod
    def of(cls, job: Job) -> Self:
        summary = JobOut.of(job, brief=True)
        result = summary.result or JobResult()
        best = next((run for run in job.runs if run.id == result.best_run), None)
        recipe = best.plan["recipe"] if best and best.plan else job.request.get("recipe", {})
        val, test = summary.metrics.val or Metrics(), summary.metrics.test or Metrics()
        return cls(
            job=job.id,
            kind=summary.kind,
            status=summary.status,
            description=job.description,
            dataset=summary.dataset,
            model=f"{job.version.name}:{job.version.number}" if job.version else job.request.get("model"),
            preset=recipe.get("preset"),
            encoder=recipe.get("encoder"),
            decoder=recipe.get("decoder"),
            runs=len(job.runs),
            parameters=best.parameters if best else None,
            training_s=summary.seconds if job.runs else None,
            precision=result.precision,
            latency_ms=result.latency_ms,
            val_miou=val.miou,
            val_miou_std=(val.std or {}).get("miou"),
            val_dice=val.dice,
            val_dice_std=(val.std or {}).get("dice"),
            test_miou=test.miou,
            test_dice=test.dice,
            test_aupr=test.aupr,
            val_tag_aupr=val.tags and val.tags.aupr,
            note=" ".join(summary.metrics.notes) or None,
        )


def _metrics(scores: FoldMetrics | None, brief: bool) -> Metrics | None:
    return Metrics.model_validate(scores.summary if brief else scores.document) if scores else None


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
