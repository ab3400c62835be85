"""Segmenting one image."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Coroutine
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field
from starlette.requests import ClientDisconnect

from segcore.errors import InputError
from segcore.inference.formats import FORMATS, find_format
from segcore.inference.options import PredictOptions
from segserve.exchange import Reply, SegmentRequest

from ..dependencies import BackendDep, RefPath
from ..segmenting.body import read_image
from ..segmenting.dispatcher import Dispatcher
from ..segmenting.versions import find_version

_CLIENT_CLOSED_REQUEST = 499
_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"image": _FILE}, "required": ["image"]}
_BODY = {"multipart/form-data": {"schema": _FORM}, "application/octet-stream": {"schema": _FILE}}


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with aclosing(Dispatcher(app.state.backend)) as app.state.dispatcher:
        yield


router = APIRouter(tags=["models"], lifespan=_lifespan)


class SegmentQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: str = Field(default="png", json_schema_extra={"enum": list(FORMATS)})
    flip: bool | None = Field(default=None, description="Average over flips; by default, as the recipe says")
    ensemble: bool = Field(default=False, description="Average the networks of all folds")
    min_area: int = Field(default=0, ge=0, le=2**31, description="Remove regions of fewer pixels than this")
    threshold: list[str] = Field(
        default=[], max_length=255, description="For overlapping classes, `CLASS:0.4`; may be repeated"
    )

    def options(self) -> PredictOptions:
        thresholds = dict(map(_parse_threshold, self.threshold))
        return PredictOptions(
            flip=self.flip, ensemble=self.ensemble, min_area=self.min_area, thresholds=thresholds
        )


@router.post(
    "/v1/models/{ref}/segment",
    response_class=Response,
    responses={200: {"content": {format.media_type: {} for format in FORMATS.values()}}},
    openapi_extra={"requestBody": {"required": True, "content": _BODY}},
)
async def segment(
    ref: RefPath, query: Annotated[SegmentQuery, Query()], request: Request, backend: BackendDep
) -> Response:
    """Segment an image. By default the reply is a palette PNG of class ids, the size of the upright image."""
    started = time.perf_counter()
    media_type, options = find_format(query.format).media_type, query.options()
    dispatcher: Dispatcher = request.app.state.dispatcher
    with dispatcher.admission.admit(int(request.headers.get("content-length", 0))) as place:
        version = await asyncio.to_thread(find_version, backend, ref)
        await dispatcher.live_workers()
        work = SegmentRequest(
            id=uuid.uuid4().hex, version_id=version.id, format=query.format, options=options
        )
        try:
            image = await read_image(request.headers, place.counted(request.stream()))
            queued = time.perf_counter()
            reply = await _while_connected(request, dispatcher.segment(work, image))
        except ClientDisconnect:
            return Response(status_code=_CLIENT_CLOSED_REQUEST)

    finished, stages = time.perf_counter(), reply.outcome.milliseconds
    timings = {
        "receive": (queued - started) * 1000,
        "queue": (finished - queued) * 1000 - sum(stages.values()),
        **stages,
        "total": (finished - started) * 1000,
    }
    headers = {
        "X-Model": f"{version.name}:{version.number}",
        "X-Precision": reply.outcome.precision,
        "Server-Timing": ", ".join(f"{stage};dur={value:.2f}" for stage, value in timings.items()),
    }
    return Response(reply.content, media_type=media_type, headers=headers)


def _parse_threshold(text: str) -> tuple[str, float]:
    name, _, level = text.rpartition(":")
    with suppress(ValueError):
        if name and 0 < float(level) < 1:
            return name, float(level)
    raise InputError(f"{text[:120]!r} is not a threshold; write a class and a probability, as in lesion:0.4")


async def _while_connected(request: Request, work: Coroutine[Any, Any, Reply]) -> Reply:
    # Once the body is read, the only message left to receive is that the client has gone.
    working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()
