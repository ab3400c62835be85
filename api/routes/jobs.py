"""Submitting and steering jobs."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Header, Query
from pydantic import Discriminator, Tag

from segcore.inference.formats import find_format
from segcore.inference.manifest import Manifest
from segserve.backend import Backend
from segserve.data_root import resolve_folder
from segserve.errors import Conflict
from segserve.housekeeping import remove_path
from segserve.job_requests import (
    EvaluateRequest,
    JobKind,
    JobRequest,
    LabelRequest,
    PredictRequest,
    TrainChoices,
    TrainRequest,
    TuneRequest,
)
from segserve.names import Name
from segserve.store import datasets, jobs, models

from ..dependencies import BackendDep, IdPath, PagingDep, SessionDep
from ..schemas.common import Description, Page
from ..schemas.jobs import JobOut, JobStatus

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

_EXAMPLES = [
    {"kind": "train", "dataset": "football", "model_name": "football", "time_budget_s": 180},
    {"kind": "train", "dataset": "idrid", "model_name": "lesions", "recipe": "unet-vgg16", "folds": 5},
    {"kind": "tune", "dataset": "football", "trials": 12, "time_budget_s": 1200},
    {"kind": "evaluate", "model": "football", "dataset": "football", "split": "test"},
    {"kind": "predict", "model": "football@production", "path": "matches/final", "format": "overlay"},
    {"kind": "label", "model": "football", "name": "football-drafts"},
]


def _kind_of(body: Any) -> str:
    return str(body.get("kind", "train")) if isinstance(body, dict) else "train"


JobBody = Annotated[
    Annotated[
        Annotated[TrainRequest, Tag("train")]
        | Annotated[TuneRequest, Tag("tune")]
        | Annotated[EvaluateRequest, Tag("evaluate")]
        | Annotated[PredictRequest, Tag("predict")]
        | Annotated[LabelRequest, Tag("label")],
        Discriminator(
            _kind_of,
            custom_error_type="kind",
            custom_error_message="kind must be train, tune, evaluate, predict or label",
        ),
    ],
    Body(examples=_EXAMPLES),
]
IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1, max_length=255, description="Sent again with the same request, it gives the same job."
    ),
]


@router.post("", status_code=202)
def create_job(body: JobBody, backend: BackendDep, idempotency_key: IdempotencyKey = None) -> JobOut:
    """Queue a job. It waits while its dataset is scanned."""
    return _submit(backend, body, idempotency_key)


@router.get("")
def list_jobs(
    session: SessionDep,
    paging: PagingDep,
    status: JobStatus | None = None,
    kind: JobKind | None = None,
    dataset: Annotated[Name | None, Query()] = None,
    brief: Annotated[bool, Query(description="Only mean scores, and no lists of files or images.")] = False,
) -> Page[JobOut]:
    rows, cursor = jobs.find(session, paging, status=status, kind=kind, dataset=dataset, brief=brief)
    return Page(items=[JobOut.of(row, brief=brief) for row in rows], next=cursor)


@router.get("/{id}")
def get_job(id: IdPath, session: SessionDep) -> JobOut:
    return JobOut.of(jobs.get(session, id))


@router.patch("/{id}")
def update_job(id: IdPath, body: Description, backend: BackendDep) -> JobOut:
    with backend.write() as session:
        job = jobs.get(session, id)
        job.description = body.description
        return JobOut.of(job)


@router.delete("/{id}", status_code=204)
def delete_job(id: IdPath, backend: BackendDep) -> None:
    """Delete a finished job with its checkpoints, logs and artifacts. Its model version stays."""
    with backend.write() as session:
        jobs.remove(session, jobs.get(session, id))
    remove_path(backend.home.job_dir(id))


@router.post("/{id}/cancel", status_code=202)
def cancel_job(id: IdPath, backend: BackendDep) -> JobOut:
    """Stop a job within five seconds. It can be resumed."""
    with backend.write() as session:
        job = jobs.get(session, id)
        jobs.cancel(session, job)
        return JobOut.of(job)


@router.post("/{id}/resume", status_code=202)
def resume_job(id: IdPath, backend: BackendDep) -> JobOut:
    """Continue a failed or cancelled job from its checkpoints."""
    with backend.write() as session:
        job = jobs.get(session, id)
        jobs.resume(session, job)
        return JobOut.of(job)


@router.post("/{id}/train", status_code=202)
def train_best_recipe(
    id: IdPath,
    body: Annotated[TrainChoices, Body(examples=[{"model_name": "football", "time_budget_s": 900}])],
    backend: BackendDep,
    idempotency_key: IdempotencyKey = None,
) -> JobOut:
    """Train a model with the best recipe that a tuning job found."""
    with backend.read() as session:
        job = jobs.get(session, id)
        recipe = (job.result or {}).get("best_recipe")
        if recipe is None:
            raise Conflict(f"job {id} has no best recipe; only a tuning job that has succeeded has one")
        tuned = TuneRequest.model_validate(job.request)
    choices = {"seed": tuned.seed} | body.model_dump(exclude_unset=True)
    request = TrainRequest(dataset=tuned.dataset, recipe=recipe, init_from=tuned.init_from, **choices)
    return _submit(backend, request, idempotency_key)


def _submit(backend: Backend, request: JobRequest, idempotency_key: str | None) -> JobOut:
    stored = request.model_dump(mode="json")
    with backend.write() as session:
        if earlier := jobs.earlier_submission(session, stored, idempotency_key):
            return JobOut.of(earlier)
        if isinstance(request, PredictRequest):
            resolve_folder(backend.settings.data_root, request.path)
        elif isinstance(request, TuneRequest):
            datasets.require_masks(datasets.get(session, request.dataset))
        if isinstance(request, PredictRequest | EvaluateRequest | LabelRequest):
            manifest = Manifest.model_validate(models.resolve(session, request.model).manifest)
            request.options.check(manifest)
            if isinstance(request, PredictRequest):
                find_format(request.format, manifest)
        limit = backend.settings.max_queued_jobs
        return JobOut.of(jobs.submit(session, stored, idempotency_key=idempotency_key, max_queued=limit))
