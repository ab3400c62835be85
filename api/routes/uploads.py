"""Datasets sent as a zip file, for users with no mounted volume."""

import tempfile
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic_core import from_json
from starlette.concurrency import run_in_threadpool

from segcore.data import DatasetOptions
from segcore.data.archives import unpack_zip
from segcore.errors import InputError
from segserve.backend import Backend
from segserve.housekeeping import remove_path
from segserve.store import datasets
from segserve.store.base import new_id
from segserve.store.tables import Dataset

from ..dependencies import BackendDep, NamePath
from ..problems import validated
from ..schemas.datasets import DatasetOut

router = APIRouter(prefix="/v1", tags=["datasets"])

_ZIP_BODY = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}


@router.post("/datasets/{name}/upload", status_code=202, openapi_extra={"requestBody": _ZIP_BODY})
async def upload_dataset(
    name: NamePath,
    request: Request,
    backend: BackendDep,
    options: Annotated[str, Query(description="The options of `POST /v1/datasets`, as JSON.")] = "{}",
) -> DatasetOut:
    """Register the zip file in the body as a dataset. The scan runs in the background."""
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise InputError("send the zip file as the whole body, not in a form: curl -T FILE -X POST")
    try:
        stated = from_json(options, allow_inf_nan=False)
    except ValueError as error:
        raise InputError(f"options must be a JSON object: {error}") from error
    given = validated(DatasetOptions, stated).model_dump(mode="json", exclude_unset=True)
    await run_in_threadpool(_require_free, backend, name)
    with tempfile.NamedTemporaryFile(dir=backend.home.scratch, suffix=".zip") as archive:
        async for chunk in request.stream():
            await run_in_threadpool(archive.write, chunk)
        archive.flush()
        dataset = Dataset(id=new_id(), name=name, origin="upload", options=given)
        return await run_in_threadpool(_register, backend, dataset, Path(archive.name))


def _require_free(backend: Backend, name: str) -> None:
    with backend.read() as session:
        datasets.require_free(session, name)


def _register(backend: Backend, dataset: Dataset, archive: Path) -> DatasetOut:
    home = backend.home
    with tempfile.TemporaryDirectory(dir=home.scratch) as scratch:
        unpack_zip(archive, Path(scratch, "files"), max_bytes=backend.settings.max_upload_bytes)
        home.dataset_dir(dataset.id).mkdir()
        Path(scratch, "files").rename(home.upload_dir(dataset.id))
    try:
        with backend.write() as session:
            return DatasetOut.of(datasets.add(session, dataset))
    except Exception:
        remove_path(home.dataset_dir(dataset.id))
        raise
