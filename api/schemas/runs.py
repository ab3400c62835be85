"""Runs, with their epochs and files."""

from typing import Any, Self

from pydantic import computed_field

from segcore.metrics import Metrics
from segserve.store import runs
from segserve.store.tables import FoldMetrics, Run, Status

from .common import ResponseBody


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
            metrics=metrics_of(runs.scores_of(run.job, "val", run.id), brief),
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


def metrics_of(scores: FoldMetrics | None, brief: bool) -> Metrics | None:
    return Metrics.model_validate(scores.summary if brief else scores.document) if scores else None
