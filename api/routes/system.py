"""Health, metrics and workers."""

from datetime import datetime
from typing import Literal

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from segserve.errors import Unavailable
from segserve.queue import QUEUES, QueueName
from segserve.store import workers

from ..dependencies import BackendDep, PagingDep, SessionDep
from ..schemas.common import Page, ResponseBody, page_of

router = APIRouter(tags=["system"])


class Health(ResponseBody):
    status: Literal["ok"] = "ok"


class Readiness(Health):
    workers: dict[str, int]
    """Live workers by queue. Jobs and scans wait for theirs; segment requests cannot."""


class WorkerOut(ResponseBody):
    id: str
    queue: QueueName
    host: str
    pid: int
    device: str
    created_at: datetime
    seen_at: datetime


@router.get("/healthz")
async def get_health() -> Health:
    """The API is running."""
    return Health()


@router.get("/readyz")
def get_readiness(backend: BackendDep, session: SessionDep) -> Readiness:
    """The database and the broker answer, and an infer worker is alive. Otherwise 503."""
    live = [worker.queue for worker in workers.live(session)]
    backend.queue.depth("infer")
    if "infer" not in live:
        raise Unavailable("no infer worker is alive; start one with `segserve worker --queue infer`")
    return Readiness(workers={queue: live.count(queue) for queue in QUEUES})


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(request: Request) -> PlainTextResponse:
    """Prometheus metrics."""
    return PlainTextResponse(request.app.state.monitor.render(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/v1/workers")
def list_workers(session: SessionDep, paging: PagingDep) -> Page[WorkerOut]:
    """The workers heard from in the last ten seconds."""
    return page_of([WorkerOut.model_validate(worker) for worker in workers.live(session)], paging)
