"""The FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware

from segserve import housekeeping
from segserve.backend import Backend
from segserve.periodic import repeating

from . import console, reconciler
from .access import Access, required_scope
from .gate import Gate
from .monitoring import Monitor
from .problems import MEDIA_TYPE, Problem, install_problem_handlers
from .routes import (
    access,
    bundles,
    comparison,
    datasets,
    events,
    jobs,
    models,
    runs,
    samples,
    segment,
    system,
    uploads,
)
from .watching import JobWatch

ROUTERS = [
    segment.router,  # Routes are tried in order, and this one is called most.
    datasets.router,
    samples.router,
    uploads.router,
    comparison.router,
    jobs.router,
    events.router,
    runs.router,
    models.router,
    bundles.router,
    access.router,
    system.router,
    console.router,
]


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds what the middleware does to every route: the key and the form of errors."""
        schema = super().openapi()
        schema["components"]["schemas"]["Problem"] = Problem.model_json_schema()
        schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for unused in ("HTTPValidationError", "ValidationError"):
            schema["components"]["schemas"].pop(unused, None)
        content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
        for path, operations in schema["paths"].items():
            for method, operation in operations.items():
                operation["responses"].pop("422", None)
                operation["responses"]["default"] = {
                    "description": "The cause and the mend",
                    "content": content,
                }
                operation["security"] = [{"key": []}] if required_scope(method.upper(), path) else []
        return schema


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    backend = app.state.backend
    with (
        repeating(partial(reconciler.reconcile, backend), reconciler.EVERY_S, "reconciler"),
        repeating(partial(housekeeping.tidy, backend), housekeeping.EVERY_S, "housekeeper"),
    ):
        yield


def create_app(backend: Backend) -> FastAPI:
    app = _Application(
        title="segserve",
        summary="A folder of labelled images in, masks over HTTP out.",
        version=version("segserve"),
        lifespan=_lifespan,
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    state = app.state
    state.backend, state.access, state.monitor, state.closing = (
        backend,
        Access(backend),
        Monitor(backend),
        False,
    )
    state.job_watch = JobWatch(backend)
    for router in ROUTERS:
        app.include_router(router)
    install_problem_handlers(app)
    app.add_middleware(Gate, state.access, state.monitor, backend.settings)
    if origins := backend.settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["*"],
        )
    return app
