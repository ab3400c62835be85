"""The one middleware: it names, admits, limits and times each request, and turns errors into problems."""

import logging
import time

from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from segserve.logs import log_ids
from segserve.settings import Settings
from segserve.store.base import new_id

from .access import Access
from .limits import limit_body
from .monitoring import Monitor
from .problems import problem_for

logger = logging.getLogger(__name__)


class Gate:
    def __init__(self, app: ASGIApp, access: Access, monitor: Monitor, settings: Settings) -> None:
        self._app, self._access, self._monitor, self._settings = app, access, monitor, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, request_id, status = time.perf_counter(), new_id(), 0
        log_ids.set({"request_id": request_id})

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                marks = [(b"x-request-id", request_id.encode()), (b"x-content-type-options", b"nosniff")]
                message["headers"] = [*message.get("headers", ()), *marks]
            await send(message)

        try:
            connection = HTTPConnection(scope)
            connection.state.caller = await self._access.admit(connection)
            declared = connection.headers.get("content-length")
            await self._app(scope, limit_body(receive, scope["path"], declared, self._settings), send_marked)
        except ClientDisconnect:
            return
        except Exception as error:
            if status:
                raise
            await problem_for(error)(scope, receive, send_marked)
        finally:
            self._record(scope, status, time.perf_counter() - started)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        operation = getattr(scope.get("route"), "name", "none")
        self._monitor.observe(operation, status, seconds)
        # Polling and segmenting would drown the log; the metrics count them.
        is_routine = status < 400 and (scope["method"] == "GET" or scope["path"].endswith("/segment"))
        if not is_routine:
            logger.info("%s %r %d in %.0f ms", scope["method"], scope["path"][:200], status, seconds * 1000)
