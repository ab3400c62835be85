"""A training job's last step: build, test and register the model version."""

import csv
from pathlib import Path

from sqlalchemy.orm import Session

from segcore.inference.evaluation import as_text_cell
from segcore.training.publish import publish_model
from segcore.training.task import RunResult
from segserve.artifacts import describe_artifacts, keep_bundle
from segserve.store import jobs, models, runs
from segserve.store.base import Json
from segserve.store.tables import Step

from ..attempt import Attempt
from ..inputs import Inputs
from ..results import load_result

_SUSPECTS_SHOWN = 20


def perform(attempt: Attempt) -> None:
    home = attempt.home
    with attempt.backend.read() as session:
        job = jobs.get(session, attempt.job_id)
        folds = sorted(job.runs, key=lambda run: run.fold or 0)
        results = [load_result(home, run) for run in folds]
    inputs = Inputs.of(home, job)
    published = publish_model(
        results,
        inputs.dataset,
        inputs.splits,
        test_dataset=inputs.test_dataset,
        output_dir=attempt.folder,
        device=attempt.settings.device,
        engine_dir=home.engines,
    )
    files = dict(published.artifacts)
    if suspects := _rank_suspects(results):
        _write_suspects(
            files.setdefault("suspect_labels.csv", attempt.folder / "suspect_labels.csv"), suspects
        )
    artifacts = describe_artifacts(home, files, job.id)
    version = keep_bundle(home, published.bundle)
    version.job_id = job.id

    def store(session: Session, _step: Step) -> None:
        models.add_version(session, job.request["model_name"], version)
        session.add_all(artifacts)
        for split, metrics in (("val", published.val), ("test", published.test)):
            if metrics:
                runs.record_scores(session, job.id, None, split, metrics.model_dump())
        jobs.get(session, job.id).result = {
            "best_run": folds[published.best].id,
            "precision": published.manifest.precision,
            "latency_ms": published.latency_ms,
            "seconds": published.seconds,
            "per_source": published.test_per_source,
            "suspect_labels": suspects[:_SUSPECTS_SHOWN],
        }

    attempt.finish(store)


def _rank_suspects(results: list[RunResult]) -> list[Json]:
    """An image that a network never trained on, and disagrees with, is the likeliest to be mislabelled."""
    scores = [
        (miou, name, fold)
        for fold, result in enumerate(results)
        for name, miou in result.image_scores.items()
    ]
    return [{"sample": name, "miou": miou, "fold": fold} for miou, name, fold in sorted(scores)]


def _write_suspects(path: Path, suspects: list[Json]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["sample", "miou", "fold"])
        writer.writeheader()
        writer.writerows(row | {"sample": as_text_cell(row["sample"])} for row in suspects)
