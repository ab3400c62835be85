"""Models, their immutable versions, and aliases."""

from sqlalchemy import Select, select
from sqlalchemy.orm import Session, selectinload, undefer

from segcore.errors import InputError

from ..errors import Conflict, NotFound
from ..names import parse_ref
from .paging import Paging, length_of, page
from .tables import ACTIVE, Alias, Job, Model, ModelVersion

LATEST = "latest"
PRODUCTION = "production"


def get(session: Session, name: str) -> Model:
    model = session.scalar(select(Model).where(Model.name == name, Model.versions.any()))
    if model is None:
        raise NotFound(f"there is no model {name!r}; GET /v1/models lists them")
    return model


def find(session: Session, paging: Paging) -> tuple[list[Model], str | None]:
    loading = [selectinload(Model.versions).selectinload(ModelVersion.aliases)]
    return page(session, Model, paging, Model.versions.any(), loading=loading)


def find_versions(session: Session, name: str, paging: Paging) -> tuple[list[ModelVersion], str | None]:
    loading = [undefer(ModelVersion.manifest), selectinload(ModelVersion.aliases)]
    of_model, size = ModelVersion.model_id == get(session, name).id, length_of(ModelVersion.manifest)
    return page(session, ModelVersion, paging, of_model, loading=loading, size=size)


def version_query(ref: str) -> Select[ModelVersion]:
    """Selects the version that a reference means. One query, since every segment request asks."""
    name, number, alias = parse_ref(ref)
    query = select(ModelVersion).join(Model).where(Model.name == name).limit(1)
    if number is not None:
        query = query.where(ModelVersion.number == number)
    elif alias is None:
        query = query.order_by(ModelVersion.aliases.any(Alias.name == PRODUCTION).desc())
    elif alias != LATEST:
        query = query.where(ModelVersion.aliases.any(Alias.name == alias))
    return query.order_by(ModelVersion.number.desc())


def resolve(session: Session, ref: str) -> ModelVersion:
    version = session.scalar(version_query(ref))
    if version is None:
        name, number, alias = parse_ref(ref)
        get(session, name)
        missing = f"alias {alias!r}" if alias else f"version {number}"
        raise NotFound(f"model {name!r} has no {missing}; GET /v1/models/{name}/versions lists what it has")
    return version


def add_version(session: Session, name: str, version: ModelVersion) -> ModelVersion:
    model = session.scalar(select(Model).where(Model.name == name)) or Model(name=name, last_number=0)
    model.last_number += 1
    version.model, version.number = model, model.last_number
    session.add(version)
    session.flush()
    return version


def set_alias(session: Session, name: str, alias: str, number: int) -> ModelVersion:
    if alias == LATEST:
        raise InputError(f"{LATEST!r} always means the newest version; choose another alias")
    version = resolve(session, f"{name}:{number}")
    session.merge(Alias(model_id=version.model_id, name=alias, version_id=version.id))
    session.flush()
    return version


def remove_alias(session: Session, name: str, alias: str) -> None:
    row = session.get(Alias, (get(session, name).id, alias))
    if row is None:
        raise NotFound(f"model {name!r} has no alias {alias!r}")
    session.delete(row)


def remove_version(session: Session, version: ModelVersion) -> None:
    label = f"{version.name}:{version.number}"
    if version.aliases:
        raise Conflict(f"{label} has the alias {version.aliases[0].name!r}; move or delete that first")
    user = session.scalar(select(Job.id).where(Job.input_version_id == version.id, Job.status.in_(ACTIVE)))
    if user:
        raise Conflict(f"{label} is in use by job {user}; cancel it or let it finish")
    session.delete(version)
