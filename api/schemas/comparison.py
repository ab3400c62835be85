"""Jobs side by side."""

from typing import Self

from segcore.metrics import Metrics
from segserve.job_requests import JobKind
from segserve.store.tables import Job

from .common import ResponseBody
from .jobs import JobOut, JobResult, JobStatus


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
