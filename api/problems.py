"""Errors as RFC 9457 problem details, whose `detail` names the cause and the mend."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, TypeVar

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json
from sqlalchemy.exc import DBAPIError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout
from starlette.exceptions import HTTPException

from segcore.errors import InputError
from segcore.images import ImageTooLarge
from segcore.zips import ArchiveTooLarge
from segserve import errors

logger = logging.getLogger(__name__)

_Model = TypeVar("_Model", bound=BaseModel)

MEDIA_TYPE = "application/problem+json"
_MAX_FAULTS = 5
_STATUSES: dict[type[InputError], tuple[int, dict[str, str]]] = {
    errors.Unauthorized: (401, {"WWW-Authenticate": "Bearer"}),
    errors.Forbidden: (403, {}),
    errors.NotFound: (404, {}),
    errors.Conflict: (409, {}),
    errors.TooLarge: (413, {}),
    ImageTooLarge: (413, {}),
    ArchiveTooLarge: (413, {}),
    errors.Busy: (429, {"Retry-After": "1"}),
    errors.Unavailable: (503, {"Retry-After": "5"}),
    InputError: (422, {}),
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    printable = detail.encode(errors="backslashreplace").decode()
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=printable)
    return Response(to_json(body), status, headers, MEDIA_TYPE)


def problem_for(error: Exception) -> Response:
    for kind, (status, headers) in _STATUSES.items():
        if isinstance(error, kind):
            return problem(status, str(error), headers)
    if isinstance(error, RequestValidationError):
        return problem(422, "; ".join(_describe(fault) for fault in error.errors()[:_MAX_FAULTS]))
    if isinstance(error, HTTPException):
        if isinstance(error.__cause__, InputError):
            # FastAPI wraps whatever is raised while it reads a body.
            return problem_for(error.__cause__)
        mend = "; /docs lists the calls" if error.status_code in (404, 405) else ""
        return problem(error.status_code, f"{error.detail}{mend}", error.headers)
    was_cut_off = isinstance(error, DBAPIError) and error.connection_invalidated
    if was_cut_off or isinstance(error, OperationalError | PoolTimeout):
        logger.warning("The database refused a request: %s", getattr(error, "orig", error))
        return problem_for(errors.Unavailable("the database is unreachable or full; see the service's log"))
    if errors.is_disk_full(error):
        return problem(507, errors.DISK_FULL)
    logger.error("A request failed", exc_info=error)
    return problem(500, "the service met a fault of its own; its log has the cause under this X-Request-Id")


def validated(model: type[_Model], values: object) -> _Model:
    """Validation outside FastAPI's own, with the same answer when it fails."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        faults = [{**fault, "loc": ("body", *fault["loc"])} for fault in error.errors()]
        raise RequestValidationError(faults) from error


def install_problem_handlers(app: FastAPI) -> None:
    """FastAPI answers these two kinds itself. All others reach `Gate`."""

    async def handle(_request: Request, error: Exception) -> Response:
        return problem_for(error)

    for kind in (RequestValidationError, HTTPException):
        app.add_exception_handler(kind, handle)


def _describe(fault: Mapping[str, Any]) -> str:
    source, *location = fault["loc"]
    if fault["type"] == "json_invalid":
        return f"the body is not valid JSON: {fault['ctx']['error']} at character {location[0]}"
    if source == "body" and not location and isinstance(fault.get("input"), bytes):
        return "the body must be JSON, sent with the header Content-Type: application/json"
    message = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "extra_forbidden":
        message = "unknown field; check its spelling against /docs"
    place = ".".join(str(part)[:80] for part in location) or source
    return f"{place}: {message}"
