"""Registering datasets and reading their reports."""

import posixpath
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from segcore.data import DatasetOptions
from segcore.errors import InputError
from segserve.data_root import resolve_folder, subfolders
from segserve.errors import Conflict
from segserve.housekeeping import remove_path
from segserve.names import Text
from segserve.packing import pack_folder
from segserve.store import datasets
from segserve.store.base import new_id
from segserve.store.paging import page
from segserve.store.tables import Dataset

from ..dependencies import BackendDep, NamePath, PagingDep, SessionDep
from ..problems import validated
from ..schemas.common import Page, page_of
from ..schemas.datasets import DatasetChanges, DatasetOut, FolderOut, NewDataset

router = APIRouter(prefix="/v1", tags=["datasets"])

_ZIP = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}


@router.post("/datasets", status_code=202)
def create_dataset(body: NewDataset, backend: BackendDep) -> DatasetOut:
    """Register a folder, or merge datasets. The scan runs in the background."""
    if body.path is None:
        dataset = Dataset(name=body.name, origin="merged", sources=body.merge)
    else:
        data_root = backend.settings.data_root
        resolve_folder(data_root, body.path)
        dataset = Dataset(name=body.name, origin="mounted", data_root=str(data_root), path=body.path)
    _apply(body, dataset)
    with backend.write() as session:
        return DatasetOut.of(datasets.add(session, dataset))


@router.get("/datasets")
def list_datasets(session: SessionDep, paging: PagingDep) -> Page[DatasetOut]:
    rows, cursor = page(session, Dataset, paging)
    return Page(items=[DatasetOut.of(row) for row in rows], next=cursor)


@router.get("/datasets/{name}")
def get_dataset(name: NamePath, session: SessionDep) -> DatasetOut:
    """What the scan found, what it decided, and what looks wrong."""
    return DatasetOut.of(datasets.get(session, name))


@router.patch("/datasets/{name}", status_code=202)
def update_dataset(name: NamePath, backend: BackendDep, body: DatasetChanges | None = None) -> DatasetOut:
    """Set options, if any are given, and scan again. Classes keep their ids."""
    with backend.write() as session:
        dataset = datasets.get(session, name)
        _apply(body or DatasetChanges(), dataset)
        datasets.rescan(session, dataset)
        return DatasetOut.of(dataset)


@router.delete("/datasets/{name}", status_code=204)
def delete_dataset(name: NamePath, backend: BackendDep) -> None:
    """Forget a dataset. Files in the home go with it; mounted ones are never touched."""
    with backend.write() as session:
        dataset = datasets.get(session, name)
        datasets.remove(session, dataset)
    remove_path(backend.home.dataset_dir(dataset.id))


@router.get("/datasets/{name}/download", response_class=FileResponse, responses={200: _ZIP})
def download_dataset(name: NamePath, backend: BackendDep) -> FileResponse:
    """An uploaded or a model-labelled dataset as a zip file."""
    with backend.read() as session:
        dataset = datasets.get(session, name)
    if dataset.origin not in ("upload", "labelled"):
        raise Conflict(
            f"dataset {name!r} is {dataset.origin}, so the service holds no copy of its own to send"
        )
    archive = backend.home.scratch / new_id()
    try:
        pack_folder(backend.home.upload_dir(dataset.id), archive)
    except BaseException:
        archive.unlink(missing_ok=True)
        raise
    return FileResponse(
        archive,
        media_type="application/octet-stream",
        filename=f"{name}.zip",
        background=BackgroundTask(archive.unlink),
    )


@router.get("/folders")
def list_folders(
    backend: BackendDep, paging: PagingDep, path: Annotated[Text, Query()] = ""
) -> Page[FolderOut]:
    """The folders in one folder of the data root."""
    names = subfolders(backend.settings.data_root, path)
    return page_of(
        [FolderOut(name=name, path=posixpath.normpath(posixpath.join(path, name))) for name in names], paging
    )


def _apply(changes: DatasetChanges, dataset: Dataset) -> None:
    options = changes.options()
    if dataset.origin == "merged" and options:
        raise InputError(f"a merged dataset takes only class_map; set {', '.join(options)} on its sources")
    if "class_map" in changes.model_fields_set:
        if dataset.origin != "merged":
            raise InputError("class_map is for merged datasets; use rename and ignore on this one")
        dataset.class_map = changes.class_map
    dataset.options = (dataset.options or {}) | options
    validated(DatasetOptions, dataset.options)
