"""Training one fold or one trial."""

import logging
import math
from pathlib import Path

from sqlalchemy.orm import Session

from segcore.data import has_changed
from segcore.training import tuning
from segcore.training.recipe import Recipe
from segcore.training.task import EpochRecord, Observer, Plan, RunResult, RunTask
from segserve.artifacts import describe_artifacts
from segserve.job_requests import TrainRequest, TuneRequest, parse_request
from segserve.store import jobs, runs
from segserve.store.tables import Run, Status, Step

from ..attempt import Attempt
from ..batch_limit import batch_limit
from ..devices import leave_memory_for_serving
from ..inputs import Inputs, input_bundle
from ..results import dump_result

logger = logging.getLogger(__name__)


class _Pruned(Exception):
    """The trial is doing worse than earlier ones."""


def perform(attempt: Attempt) -> None:
    task = _describe_task(attempt)
    if has_changed(task.dataset):
        if attempt.write(jobs.plan_again):
            logger.info("The dataset changed while the job waited, so the job is planned again")
            return
        logger.warning("The dataset has changed since the job began; the job keeps the samples that it had")
    # Loading torch takes seconds, so the checks come first.
    from segcore.training.checkpoint import spare_of
    from segcore.training.run import train_run

    leave_memory_for_serving(attempt.settings.device)
    attempt.saves_before_stopping = True
    try:
        result = train_run(task, _Recorder(attempt))
    except _Pruned:
        logger.info("Pruned: this trial is behind the median of the earlier ones")
        attempt.finish(status=Status.PRUNED)
    else:
        _store(attempt, result)
    for checkpoint in attempt.folder.glob("checkpoint.*"):
        spare_of(checkpoint).unlink(missing_ok=True)


def _describe_task(attempt: Attempt) -> RunTask:
    home, settings = attempt.home, attempt.settings
    with attempt.backend.read() as session:
        run = runs.get(session, attempt.claim.step_id)
        job, run_count, earlier = run.job, len(run.job.runs), _other_trials(run)
    request = parse_request(job.request)
    assert isinstance(request, TrainRequest | TuneRequest)
    inputs = Inputs.of(home, job)
    return RunTask(
        dataset=inputs.dataset,
        fold=inputs.splits.folds[run.fold or 0],
        recipe=_trial_recipe(attempt, request, run, earlier) if request.kind == "tune" else request.recipe,
        seed=request.seed,
        time_budget_s=request.time_budget_s and request.time_budget_s / run_count,
        init_from=input_bundle(home, job) if job.input_version_id else None,
        resume_from=home.root / run.checkpoint if run.checkpoint else None,
        batch_limit=batch_limit(run),
        output_dir=attempt.folder,
        cache_dir=home.cache,
        device=settings.device,
        weights_dir=settings.weights_dir,
    )


def _trial_recipe(attempt: Attempt, request: TuneRequest, run: Run, earlier: list[tuning.Trial]) -> Recipe:
    """Chosen when the trial first starts, in the light of those before it, and kept if it resumes."""
    if run.recipe:
        return Recipe.model_validate(run.recipe)
    params, recipe = tuning.suggest(
        request.recipe, request.space, earlier, seed=request.seed, number=run.trial or 0
    )

    def store(session: Session, step: Step) -> None:
        row = runs.get(session, step.id)
        row.params, row.recipe = params, recipe.model_dump(mode="json")

    attempt.write(store)
    return recipe


def _other_trials(run: Run) -> list[tuning.Trial]:
    ended = (other for other in run.job.runs if other.step.status in (Status.SUCCEEDED, Status.PRUNED))
    return [
        tuning.Trial(params=other.params, curve=_curve(other), score=runs.val_miou(other))
        for other in ended
        if other.params is not None
    ]


def _curve(run: Run) -> list[float]:
    return [epoch.miou for epoch in run.history if epoch.miou is not None]


def _store(attempt: Attempt, result: RunResult) -> None:
    artifacts = describe_artifacts(attempt.home, result.artifacts, attempt.job_id, attempt.claim.step_id)

    def store(session: Session, step: Step) -> None:
        run = runs.get(session, step.id)
        run.result, run.plan = dump_result(attempt.home, result), result.plan.model_dump(mode="json")
        run.parameters, run.seconds, run.steps = result.parameters, result.seconds, result.steps
        session.add_all(artifacts)
        if result.val:
            runs.record_scores(session, run.job_id, run.id, "val", result.val.model_dump())

    attempt.finish(store)


class _Recorder(Observer):
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    def planned(self, plan: Plan) -> None:
        def store(session: Session, step: Step) -> None:
            run = runs.get(session, step.id)
            # A retry first plans its old batch, which must not erase the limit.
            if plan.recipe.batch <= (batch_limit(run) or math.inf):
                run.plan = plan.model_dump(mode="json")

        self._attempt.write(store)

    def progress(self, fraction: float) -> None:
        self._attempt.progress(fraction)

    def epoch(self, record: EpochRecord) -> None:
        def store(session: Session, step: Step) -> tuple[list[float], list[tuning.Trial]]:
            run = runs.get(session, step.id)
            runs.record_epoch(session, run.id, record.model_dump())
            run.seconds, run.steps = record.seconds, record.step
            return (_curve(run), _other_trials(run)) if run.trial is not None else ([], [])

        curve, earlier = self._attempt.write(store)
        if earlier and tuning.should_prune(curve, earlier):
            raise _Pruned

    def checkpoint(self, path: Path) -> None:
        def store(session: Session, step: Step) -> None:
            runs.get(session, step.id).checkpoint, step.crashes = self._attempt.home.relative(path), 0

        self._attempt.write(store)

    def should_stop(self) -> bool:
        return self._attempt.stop.is_set()
