"""Following a job: its events and its log."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request
from fastapi.responses import PlainTextResponse, StreamingResponse
from fastapi.sse import format_sse_event
from starlette.concurrency import run_in_threadpool

from segserve.backend import Backend
from segserve.errors import NotFound
from segserve.store import jobs, runs

from ..dependencies import ID_PATTERN, BackendDep, IdPath, SessionDep
from ..schemas.jobs import EpochOut, JobOut

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

_POLL_S = 0.5
_KEEP_ALIVE_S = 15
_LOG_PAGE_BYTES = 4 * 1024**2


class _EventStream(StreamingResponse):
    media_type = "text/event-stream"


@router.get("/{id}/events", response_class=_EventStream)
def stream_job_events(
    id: IdPath,
    request: Request,
    backend: BackendDep,
    session: SessionDep,
    last_event_id: Annotated[str | None, Header(pattern=ID_PATTERN)] = None,
) -> StreamingResponse:
    """Server-sent events: `epoch` for each epoch so far and to come, and `job` whenever the job changes.

    The stream ends after the `job` event of a finished job.
    """
    jobs.get(session, id)
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return _EventStream(_events(request, backend, id, last_event_id or ""), headers=headers)


@router.get("/{id}/logs", response_class=PlainTextResponse)
def get_job_logs(
    id: IdPath,
    backend: BackendDep,
    session: SessionDep,
    offset: Annotated[int, Query(ge=0, lt=2**40, description="The last reply's `X-Next-Offset`.")] = 0,
) -> PlainTextResponse:
    """What the job's steps have logged, up to 4 MiB from `offset`."""
    jobs.get(session, id)
    log, text = backend.home.job_log(id), b""
    if log.exists():
        with log.open("rb") as file:
            file.seek(offset)
            text = file.read(_LOG_PAGE_BYTES)
    return PlainTextResponse(text, headers={"X-Next-Offset": str(offset + len(text))})


async def _events(request: Request, backend: Backend, job_id: str, last_epoch: str) -> AsyncIterator[bytes]:
    last_job, last_sent = "", time.monotonic()
    while not request.app.state.closing:
        try:
            job, epochs = await run_in_threadpool(_look, backend, job_id, last_epoch)
        except NotFound:
            return
        for last_epoch, epoch in epochs.items():
            yield format_sse_event(event="epoch", id=last_epoch, data_str=epoch.model_dump_json())
        current = job.model_dump_json()
        if current != last_job or time.monotonic() - last_sent > _KEEP_ALIVE_S:
            last_job, last_sent = current, time.monotonic()
            yield format_sse_event(event="job", data_str=current)
        if job.finished_at:
            return
        await asyncio.sleep(_POLL_S)


def _look(backend: Backend, job_id: str, after: str) -> tuple[JobOut, dict[str, EpochOut]]:
    with backend.read() as session:
        # The job is read first, so that no epoch can follow a finished one unseen.
        job = JobOut.of(jobs.get(session, job_id))
        return job, {
            row.id: EpochOut.model_validate(row) for row in runs.epochs_after(session, job_id, after)
        }
