"""Runs, and the files that jobs and runs leave."""

from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

from segserve.errors import NotFound
from segserve.store import jobs, runs

from ..dependencies import BackendDep, IdPath, SessionDep
from ..schemas.runs import RunOut

router = APIRouter(prefix="/v1", tags=["runs"])


@router.get("/runs/{id}")
def get_run(id: IdPath, session: SessionDep) -> RunOut:
    """The resolved recipe with its reasons, each epoch's scores, and the artifacts."""
    return RunOut.of(runs.get(session, id))


@router.get("/runs/{id}/preview", response_class=Response, responses={200: {"content": {"image/png": {}}}})
def get_run_preview(id: IdPath, backend: BackendDep, session: SessionDep) -> Response:
    """A sample prediction, refreshed as the run trains."""
    run = runs.get(session, id)
    for attempt in range(run.step.attempt, 0, -1):
        preview = backend.home.attempt_dir(run.job_id, run.id, attempt) / "preview.png"
        if preview.exists():
            # Read whole, because the trainer may replace it between a look at its size and its bytes.
            return Response(
                preview.read_bytes(), media_type="image/png", headers={"Cache-Control": "no-store"}
            )
    raise NotFound(f"run {id} has no preview yet; it gets one after its first epoch")


@router.get(
    "/artifacts/{id}",
    response_class=FileResponse,
    responses={200: {"content": {"application/octet-stream": {}}}},
)
def download_artifact(id: IdPath, backend: BackendDep, session: SessionDep) -> FileResponse:
    """A file that a job or a run lists. Its ETag is its SHA-256."""
    artifact = jobs.get_artifact(session, id)
    path: Path = backend.home.root / artifact.path
    if not path.is_file():
        raise NotFound(f"the file of artifact {artifact.name!r} is missing from SEGSERVE_HOME")
    return FileResponse(
        path,
        filename=artifact.name,
        content_disposition_type="inline" if path.suffix == ".png" else "attachment",
        headers={"ETag": f'"{artifact.sha256}"'},
    )
