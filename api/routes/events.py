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
from segserve.store import jobs, runs

from ..dependencies import ID_PATTERN, BackendDep, IdPath, SessionDep
from ..schemas.runs import EpochOut
from ..watching import POLL_S, JobWatch

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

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
    watch: JobWatch = request.app.state.job_watch
    last_job, last_sent, since = "", time.monotonic(), time.monotonic()
    with watch.following(job_id):
        while not request.app.state.closing and (seen := await watch.look(job_id, since=since)):
            if seen.last_epoch > last_epoch:
                epochs = await run_in_threadpool(_epochs_after, backend, job_id, last_epoch)
                last_epoch = max(epochs, default=last_epoch)
                yield b"".join(
                    format_sse_event(event="epoch", id=key, data_str=data) for key, data in epochs.items()
                )
            if seen.job != last_job or time.monotonic() - last_sent > _KEEP_ALIVE_S:
                last_job, last_sent = seen.job, time.monotonic()
                yield format_sse_event(event="job", data_str=seen.job)
            if seen.is_finished:
                return
            # All streams wake on the same beat, and the first of them polls for the rest.
            since = time.monotonic()
            await asyncio.sleep(POLL_S - since % POLL_S)


def _epochs_after(backend: Backend, job_id: str, after: str) -> dict[str, str]:
    with backend.read() as session:
        rows = runs.epochs_after(session, job_id, after)
        return {row.id: EpochOut.model_validate(row).model_dump_json() for row in rows}
