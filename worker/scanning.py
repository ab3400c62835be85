"""Getting a scan that is true to a dataset's folder as it is now."""

import logging
from collections.abc import Callable
from pathlib import Path

from segcore.data import Dataset, DatasetOptions, has_changed, merge_datasets, scan_dataset
from segserve.backend import Backend
from segserve.data_root import resolve_folder
from segserve.scans import read_scan, report_of, write_scan
from segserve.store import datasets, jobs, tables

from .attempt import Attempt

logger = logging.getLogger(__name__)

Progress = Callable[[float], None]


def scan(backend: Backend, row: tables.Dataset, progress: Progress) -> Dataset:
    previous = read_scan(backend.home.root / row.scan_file).classes if row.scan_file else None
    if row.origin == "merged":
        with backend.read() as session:
            sources = [datasets.get_usable(session, name) for name in row.sources]
        return merge_datasets(
            {one.name: current_scan(backend, one, progress) for one in sources},
            row.class_map,
            previous_classes=previous,
        )
    folder, boundary = _locate(backend, row)
    options = DatasetOptions.model_validate(row.options)
    return scan_dataset(folder, options, previous_classes=previous, progress=progress, boundary=boundary)


def current_scan(backend: Backend, row: tables.Dataset, progress: Progress) -> Dataset:
    """The stored scan if nothing has changed since; else a new one, which takes its place."""
    stored = read_scan(backend.home.root / row.scan_file) if row.scan_file and row.status == "ready" else None
    if stored and row.origin != "merged" and not stored.lacks_object_counts:
        if stored.root == _locate(backend, row)[0] and not has_changed(stored):
            return stored
        logger.info("Dataset %s has changed since its scan, and is scanned again", row.name)
    fresh = scan(backend, row, progress)
    if stored and fresh != stored:
        _replace_scan(backend, row, fresh)
    return fresh


def job_scans(attempt: Attempt) -> tuple[Dataset | None, Dataset | None]:
    """The current scans of the job's dataset and of its test dataset."""
    with attempt.backend.read() as session:
        job = jobs.get(session, attempt.job_id)
        rows = job.dataset, job.test_dataset
    dataset, test_dataset = (
        current_scan(attempt.backend, row, attempt.progress_or_stop) if row else None for row in rows
    )
    return dataset, test_dataset


def _replace_scan(backend: Backend, row: tables.Dataset, fresh: Dataset) -> None:
    scan_file = write_scan(backend.home, row.id, fresh)
    with backend.write() as session:
        latest = session.get(tables.Dataset, row.id)
        if latest and latest.status == "ready" and latest.scan_file == row.scan_file:
            datasets.store_scan(latest, scan_file, report_of(fresh))


def _locate(backend: Backend, row: tables.Dataset) -> tuple[Path, Path]:
    """A dataset's folder, and the one that its files may not leave."""
    if row.data_root is None:
        uploaded = backend.home.upload_dir(row.id)
        return uploaded, uploaded
    # The root that it was registered under, unless the data has moved along with the service.
    registered = Path(row.data_root)
    root = registered if (registered / (row.path or "")).exists() else backend.settings.data_root
    return resolve_folder(root, row.path or ""), root
