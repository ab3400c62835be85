"""Registering, rescanning and deleting datasets."""

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from segcore.errors import InputError

from ..errors import Conflict, NotFound
from . import flow, steps
from .base import Json, now
from .tables import Dataset, Step


def get(session: Session, name: str) -> Dataset:
    dataset = session.scalar(select(Dataset).where(Dataset.name == name))
    if dataset is None:
        raise NotFound(f"there is no dataset {name!r}; register it with POST /v1/datasets")
    return dataset


def get_usable(session: Session, name: str) -> Dataset:
    """A dataset that is ready or may become so."""
    dataset = get(session, name)
    if dataset.status == "failed":
        raise Conflict(
            f"the scan of dataset {name!r} failed: {dataset.error}. "
            f"Once that is mended, scan it again with PATCH /v1/datasets/{name}"
        )
    return dataset


def require_masks(dataset: Dataset) -> None:
    if dataset.status == "ready" and dataset.report and dataset.report["kind"] == "tags":
        raise InputError(f"dataset {dataset.name!r} has tags but no masks; tuning needs masks or polygons")


def require_free(session: Session, name: str) -> None:
    if session.scalar(select(Dataset.id).where(Dataset.name == name)):
        raise Conflict(
            f"dataset {name!r} already exists; choose another name, or rescan with PATCH /v1/datasets/{name}"
        )


def add(session: Session, dataset: Dataset) -> Dataset:
    require_free(session, dataset.name)
    for source in dataset.sources or ():
        get_usable(session, source)
    session.add(dataset)
    session.flush()
    rescan(session, dataset)
    return dataset


def rescan(session: Session, dataset: Dataset) -> None:
    """Queue a scan. One that is under way loses its step, and so can store nothing."""
    session.execute(delete(Step).where(Step.dataset_id == dataset.id))
    dataset.status, dataset.progress, dataset.error = "scanning", 0.0, None
    steps.add(session, "scan", dataset=dataset)


def store_scan(dataset: Dataset, scan_file: str, report: Json) -> None:
    dataset.status, dataset.progress, dataset.error = "ready", 1.0, None
    dataset.scan_file, dataset.report, dataset.scanned_at = scan_file, report, now()


def remove(session: Session, dataset: Dataset) -> None:
    if jobs := flow.active_jobs_on(session, dataset):
        raise Conflict(f"dataset {dataset.name!r} is in use by job {jobs[0].id}; cancel it or let it finish")
    for merged in session.scalars(select(Dataset).where(Dataset.origin == "merged")):
        if dataset.name in merged.sources:
            raise Conflict(f"dataset {dataset.name!r} is part of {merged.name!r}; delete that one first")
    session.delete(dataset)
