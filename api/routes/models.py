"""Models, versions and aliases."""

from fastapi import APIRouter

from segcore.errors import InputError
from segserve.housekeeping import remove_path
from segserve.names import parse_ref
from segserve.store import models

from ..dependencies import BackendDep, NamePath, PagingDep, RefPath, SessionDep
from ..schemas.common import Description, Page
from ..schemas.models import AliasTarget, ModelOut, VersionOut

router = APIRouter(prefix="/v1/models", tags=["models"])


@router.get("")
def list_models(session: SessionDep, paging: PagingDep) -> Page[ModelOut]:
    rows, cursor = models.find(session, paging)
    return Page(items=[ModelOut.of(row) for row in rows], next=cursor)


@router.get("/{ref}")
def get_model(ref: RefPath, session: SessionDep) -> VersionOut:
    """The version that a reference means now: its classes, formats, scores and recipe."""
    return VersionOut.of(models.resolve(session, ref))


@router.get("/{name}/versions")
def list_versions(name: NamePath, session: SessionDep, paging: PagingDep) -> Page[VersionOut]:
    rows, cursor = models.find_versions(session, name, paging)
    return Page(items=[VersionOut.of(row) for row in rows], next=cursor)


@router.patch("/{ref}")
def update_model(ref: RefPath, body: Description, backend: BackendDep) -> VersionOut:
    """Describe a model. Its versions share the description, and never change."""
    with backend.write() as session:
        version = models.resolve(session, ref)
        version.model.description = body.description
        return VersionOut.of(version)


@router.delete("/{ref}", status_code=204)
def delete_model(ref: RefPath, backend: BackendDep) -> None:
    """Delete the version `name:3`, or every version of `name`. Refused while one is aliased or in use."""
    name, number, alias = parse_ref(ref)
    if alias:
        raise InputError(f"an alias can move, so name the version to delete by its number: {name}:N")
    with backend.write() as session:
        doomed = (
            list(models.get(session, name).versions) if number is None else [models.resolve(session, ref)]
        )
        for version in doomed:
            models.remove_version(session, version)
    for version in doomed:
        remove_path(backend.home.bundle_file(version.id))


@router.put("/{name}/aliases/{alias}")
def set_alias(name: NamePath, alias: NamePath, body: AliasTarget, backend: BackendDep) -> VersionOut:
    """Point an alias at a version. A bare model name means its `production` alias."""
    with backend.write() as session:
        return VersionOut.of(models.set_alias(session, name, alias, body.version))


@router.delete("/{name}/aliases/{alias}", status_code=204)
def delete_alias(name: NamePath, alias: NamePath, backend: BackendDep) -> None:
    with backend.write() as session:
        models.remove_alias(session, name, alias)
