"""Segmenting a mounted folder into an archive."""

from itertools import islice

from sqlalchemy.orm import Session

from segcore.inference.folder import predict_folder
from segcore.inference.predictor import Predictor
from segserve.artifacts import describe_artifacts
from segserve.data_root import resolve_folder
from segserve.job_requests import PredictRequest
from segserve.store import jobs
from segserve.store.tables import Step

from ..attempt import Attempt
from ..inputs import input_bundle

_FAILURES_SHOWN = 100


def perform(attempt: Attempt) -> None:
    home, settings = attempt.home, attempt.settings
    with attempt.backend.read() as session:
        job = jobs.get(session, attempt.job_id)
    request = PredictRequest.model_validate(job.request)
    predictor = Predictor.load(input_bundle(home, job), device=settings.device, engine_dir=home.engines)
    result = predict_folder(
        predictor,
        resolve_folder(settings.data_root, request.path),
        home.job_dir(job.id) / "predictions",  # Attempts share it, so that each skips what is done.
        format=request.format,
        options=request.options,
        boundary=settings.data_root,
        progress=attempt.progress_or_stop,
    )
    archive = result.archive.replace(attempt.folder / result.archive.name)
    artifacts = describe_artifacts(home, {archive.name: archive}, job.id)

    def store(session: Session, _step: Step) -> None:
        session.add_all(artifacts)
        jobs.get(session, job.id).result = {
            "images": result.segmented,
            "precision": predictor.precision,
            "failed_count": len(result.failed),
            "failed": dict(islice(result.failed.items(), _FAILURES_SHOWN)),
        }

    attempt.finish(store)
