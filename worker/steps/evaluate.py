"""Scoring a model on a dataset."""

from sqlalchemy.orm import Session

from segcore.inference.evaluation import evaluate
from segcore.inference.predictor import Predictor
from segcore.training.charts import write_scores
from segserve.artifacts import describe_artifacts
from segserve.job_requests import EvaluateRequest
from segserve.store import jobs, runs
from segserve.store.tables import Step

from ..attempt import Attempt
from ..inputs import Inputs, input_bundle


def perform(attempt: Attempt) -> None:
    home = attempt.home
    with attempt.backend.read() as session:
        job = jobs.get(session, attempt.job_id)
    request, inputs = EvaluateRequest.model_validate(job.request), Inputs.of(home, job)
    predictor = Predictor.load(
        input_bundle(home, job), device=attempt.settings.device, engine_dir=home.engines
    )
    names = inputs.splits.test
    evaluation = evaluate(
        predictor, inputs.dataset, names, progress=attempt.progress_or_stop, options=request.options
    )
    files = write_scores(attempt.folder, evaluation, "scores.csv", "confusion.png")
    artifacts = describe_artifacts(home, files, job.id)

    def store(session: Session, _step: Step) -> None:
        session.add_all(artifacts)
        runs.record_scores(session, job.id, None, "test", evaluation.metrics.model_dump())
        jobs.get(session, job.id).result = {
            "images": len(names),
            "precision": predictor.precision,
            "per_source": evaluation.per_source,
            "unknown_classes": evaluation.unknown_classes,
        }

    attempt.finish(store)
