"""What goes into one training run, what it reports on the way, and what comes out."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel

from segcore.data import Dataset, Fold
from segcore.data.measuring import with_object_counts
from segcore.metrics import Metrics
from segcore.training.recipe import Recipe

BATCH_TOO_LARGE = "A larger batch ran out of memory."


class RunTask(BaseModel):
    dataset: Annotated[Dataset, AfterValidator(with_object_counts)]
    fold: Fold
    recipe: Recipe = Recipe()
    seed: int = 0
    time_budget_s: float | None = None
    """This run's share of the job's budget."""
    init_from: Path | None = None
    """A bundle to fine-tune."""
    resume_from: Path | None = None
    """A checkpoint of this run."""
    batch_limit: int | None = None
    """An earlier attempt ran out of memory with a larger batch."""
    output_dir: Path
    cache_dir: Path
    device: str = "auto"
    weights_dir: Path | None = None


Choice = tuple[dict[str, Any], str]
"""Settings that a planner picks, and the reason for them."""


class Plan(BaseModel):
    """A recipe with every field settled, and why the planner chose what it did."""

    recipe: Recipe
    reasons: dict[str, str]
    time_budget_s: float | None


class EpochRecord(BaseModel):
    """Epochs count from 1. Their validation scores are taken at the network's working resolution."""

    epoch: int
    step: int
    seconds: float
    loss: float
    learning_rate: float
    val_loss: float | None = None
    miou: float | None = None
    dice: float | None = None


class Observer:
    """Follows a run. Each method does nothing unless overridden."""

    def planned(self, plan: Plan) -> None:
        """Called before training, and again if the plan changes."""

    def progress(self, fraction: float) -> None:
        """Called after every step. With a time budget, also while setting up, from any thread."""

    def epoch(self, record: EpochRecord) -> None:
        """After a resume, the epochs past the checkpoint come again. Raise to end the run."""

    def checkpoint(self, path: Path) -> None:
        """A complete checkpoint now lies at `path`."""

    def should_stop(self) -> bool:
        """When true, the run writes a checkpoint and raises `Interrupted`."""
        return False


class RunResult(BaseModel):
    plan: Plan
    bundle: Path
    val: Metrics | None
    """At the masks' own resolution."""
    parameters: int
    seconds: float
    steps: int
    artifacts: dict[str, Path] = {}
    image_scores: dict[str, float] = {}
    """Each validation image's mIoU."""
