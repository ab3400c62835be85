"""Saving a model's masks for a dataset's images as a new dataset."""

import os
import shutil

from sqlalchemy.orm import Session

from segcore.inference.labelling import samples_to_label, write_labelled
from segcore.inference.predictor import Predictor
from segserve.housekeeping import remove_path
from segserve.job_requests import LabelRequest
from segserve.store import datasets, jobs
from segserve.store.base import new_id
from segserve.store.tables import Dataset, ModelVersion, Step

from ..attempt import Attempt
from ..inputs import input_bundle
from ..scanning import job_scans


def perform(attempt: Attempt) -> None:
    home = attempt.home
    with attempt.backend.read() as session:
        job = jobs.get(session, attempt.job_id)
        request = LabelRequest.model_validate(job.request)
        version = session.get_one(ModelVersion, job.input_version_id)
        datasets.require_free(session, request.name)
    source, held_out = job_scans(attempt)
    assert source is not None
    samples = samples_to_label(source, held_out)
    predictor = Predictor.load(
        input_bundle(home, job), device=attempt.settings.device, engine_dir=home.engines
    )
    # Attempts on the same data share the folder, so that each skips what is done.
    drafts = home.job_dir(job.id) / "labelled"
    draft = drafts / "-".join(scan.fingerprint[:16] for scan in (source, held_out) if scan)
    options = write_labelled(
        predictor,
        source,
        samples,
        draft,
        provenance={"model": f"{version.name}:{version.number}", "dataset": request.dataset},
        options=request.options,
        progress=attempt.progress_or_stop,
    )
    dataset_id = new_id()
    # Links, not a move: a stale attempt must not take the files from under the live one.
    shutil.copytree(
        draft, home.upload_dir(dataset_id), copy_function=os.link, ignore=shutil.ignore_patterns(".*")
    )
    notes = []
    if left_out := len(source.samples) - len(samples):
        notes.append(f"{left_out} test images and copies of them are left out.")
    if predictor.manifest.overlapping:
        notes.append("A mask holds one class for each pixel. Where classes overlap, it shows the smallest.")

    def store(session: Session, _step: Step) -> None:
        given = options.model_dump(mode="json", exclude_defaults=True)
        datasets.add(session, Dataset(id=dataset_id, name=request.name, origin="labelled", options=given))
        stored = jobs.get(session, job.id)
        stored.dataset_fingerprint, stored.notes = source.fingerprint, notes
        stored.result = {"dataset": request.name, "images": len(samples), "precision": predictor.precision}

    attempt.finish(store)
    remove_path(drafts)
