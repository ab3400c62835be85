"""Moving models in and out: a bundle's download and upload, and its export to ONNX."""

import asyncio
import signal
import subprocess
import sys
import threading
from pathlib import Path

import anyio
from fastapi import APIRouter, Request
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from segcore.errors import InputError
from segcore.inference import tools
from segcore.inference.bundle import BUNDLE_SUFFIX
from segcore.inference.manifest import read_manifest
from segserve.artifacts import keep_bundle
from segserve.backend import Backend
from segserve.errors import Busy, NotFound, TooLarge
from segserve.store import models
from segserve.store.base import new_id

from ..dependencies import BackendDep, NamePath, RefPath
from ..schemas.models import VersionOut

router = APIRouter(prefix="/v1/models", tags=["models"])

_BINARY = "application/octet-stream"
_FILE = {"content": {_BINARY: {"schema": {"type": "string", "format": "binary"}}}}
_TOOL_TIMEOUT_S = 300
_tool_slots = threading.Semaphore(4)


@router.get("/{ref}/bundle", response_class=FileResponse, responses={200: _FILE})
def download_bundle(ref: RefPath, backend: BackendDep) -> FileResponse:
    """The version as one file, for another server or for `segcore.load`."""
    bundle, stem = _find_bundle(backend, ref)
    return FileResponse(bundle, media_type=_BINARY, filename=stem + BUNDLE_SUFFIX)


@router.get("/{ref}/onnx", response_class=FileResponse, responses={200: _FILE})
def export_onnx(ref: RefPath, backend: BackendDep) -> FileResponse:
    """The float network as ONNX, with normalisation, upsampling and the class table inside."""
    bundle, stem = _find_bundle(backend, ref)
    exported = backend.home.scratch / new_id()
    _run_tool("onnx", bundle, exported)
    return FileResponse(
        exported, media_type=_BINARY, filename=f"{stem}.onnx", background=BackgroundTask(exported.unlink)
    )


@router.post("/{name}/versions", status_code=201, openapi_extra={"requestBody": {"required": True, **_FILE}})
async def upload_bundle(name: NamePath, request: Request, backend: BackendDep) -> VersionOut:
    """Add a bundle, sent as the whole body, as the model's next version."""
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise InputError("send the bundle as the whole body, not in a form: curl --data-binary @FILE")
    received = backend.home.scratch / new_id()
    try:
        async with await anyio.open_file(received, "wb") as file:
            async for chunk in request.stream():
                await file.write(chunk)
        return await asyncio.to_thread(_add_version, backend, name, received)
    finally:
        received.unlink(missing_ok=True)


def _find_bundle(backend: Backend, ref: str) -> tuple[Path, str]:
    """The file, and a name to save it under."""
    with backend.read() as session:
        version = models.resolve(session, ref)
        bundle = backend.home.bundle_file(version.id)
        if not bundle.exists():
            raise NotFound(f"the bundle of {ref} is missing from SEGSERVE_HOME; restore it or train again")
        return bundle, f"{version.name}-{version.number}"


def _add_version(backend: Backend, name: str, bundle: Path) -> VersionOut:
    read_manifest(bundle)  # Most wrong files are refused here, in a millisecond.
    _run_tool("check", bundle, backend.home.engines)
    version = keep_bundle(backend.home, bundle)
    with backend.write() as session:
        return VersionOut.of(models.add_version(session, name, version))


def _run_tool(operation: str, bundle: Path, target: Path) -> None:
    """In a process of its own, which keeps PyTorch's memory and any crash out of the API."""
    if not _tool_slots.acquire(blocking=False):
        raise Busy("other models are being checked or exported; retry shortly")
    try:
        command = [sys.executable, "-P", "-m", tools.__name__, operation, str(bundle), str(target)]
        finished = subprocess.run(command, capture_output=True, text=True, timeout=_TOOL_TIMEOUT_S)
    except subprocess.TimeoutExpired as error:
        raise TooLarge(f"the model takes over {_TOOL_TIMEOUT_S} s to load here; use a smaller one") from error
    finally:
        _tool_slots.release()
    if finished.returncode == tools.REFUSED:
        raise InputError(finished.stdout.strip().splitlines()[-1])
    if finished.returncode == -signal.SIGKILL:
        raise TooLarge("loading the model was killed, most likely for want of memory; give the API more")
    if finished.returncode:
        raise RuntimeError(f"{operation} ended with status {finished.returncode}: {finished.stderr[-2000:]}")
