"""A job's first step: fix the data and the splits that it will use, and queue its runs."""

from sqlalchemy.orm import Session

from segcore.data import Dataset, SplitPlan
from segcore.errors import InputError
from segcore.training.recipe import split_for
from segserve.artifacts import describe_artifacts
from segserve.job_requests import EvaluateRequest, JobRequest, TrainRequest, TuneRequest, parse_request
from segserve.store import jobs, runs
from segserve.store.tables import Step

from ..attempt import Attempt
from ..inputs import SPLITS_FILE, Inputs
from ..scanning import job_scans


def perform(attempt: Attempt) -> None:
    with attempt.backend.read() as session:
        job = jobs.get(session, attempt.job_id)
    request, (dataset, test_dataset) = parse_request(job.request), job_scans(attempt)
    if dataset is None or request.kind == "label":
        attempt.finish()
        return
    splits = _plan(request, dataset, test_dataset)
    folder = attempt.folder
    Inputs(dataset, splits, test_dataset).save(folder)
    artifacts = describe_artifacts(attempt.home, {SPLITS_FILE: folder / SPLITS_FILE}, job.id)

    def store(session: Session, _step: Step) -> None:
        job = jobs.get(session, attempt.job_id)
        job.inputs_dir, job.dataset_fingerprint = attempt.home.relative(folder), dataset.fingerprint
        job.notes = splits.notes
        session.add_all(artifacts)
        if isinstance(request, TuneRequest):
            for trial in range(request.trials):
                runs.add(session, job, trial=trial)
        else:
            for fold in range(len(splits.folds)):
                runs.add(session, job, fold=fold)

    attempt.finish(store)


def _plan(request: JobRequest, dataset: Dataset, test_dataset: Dataset | None) -> SplitPlan:
    if isinstance(request, TrainRequest):
        return split_for(
            request.recipe, dataset, folds=request.folds, seed=request.seed, test_dataset=test_dataset
        )
    if isinstance(request, TuneRequest):
        if dataset.kind == "tags":
            raise InputError("tuning compares trials on masks, and this dataset has tags but no masks")
        splits = split_for(request.recipe, dataset, folds=None, seed=request.seed)
        if not splits.folds[0].val:
            raise InputError(
                "tuning compares trials on validation images, and there are none; raise val_fraction"
            )
        return splits
    assert isinstance(request, EvaluateRequest)
    return _samples_to_score(dataset, request.split)


def _samples_to_score(dataset: Dataset, split: str | None) -> SplitPlan:
    split = split or next((name for name in ("test", "val") if name in dataset.splits), "all")
    names = [sample.name for sample in dataset.samples if split in ("all", sample.split or "train")]
    if not names:
        raise InputError(f"the dataset declares no {split} split; use one of {[*dataset.splits, 'all']}")
    return SplitPlan(folds=[], test=names, notes=[f"The {len(names)} samples of split {split!r} are scored."])
