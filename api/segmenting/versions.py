"""Which version a reference means, asked of the database afresh for every request, but cheaply."""

from functools import lru_cache
from typing import NamedTuple

from sqlalchemy import Select

from segserve.backend import Backend
from segserve.store import models
from segserve.store.tables import Model, ModelVersion


class Version(NamedTuple):
    id: str
    name: str
    number: int


def find_version(backend: Backend, ref: str) -> Version:
    """From here on the request names a version, so an alias may move at any moment."""
    with backend.database.engine.connect() as connection:
        # A transaction would add two round trips to this one statement.
        connection.execution_options(isolation_level="AUTOCOMMIT")
        if row := connection.execute(_query(ref)).first():
            return Version(*row)
    with backend.read() as session:
        version = models.resolve(session, ref)  # Says what is missing.
        return Version(version.id, version.name, version.number)


@lru_cache(maxsize=256)
def _query(ref: str) -> Select[str, str, int]:
    # Building the query takes several times as long as running it.
    return models.version_query(ref).with_only_columns(ModelVersion.id, Model.name, ModelVersion.number)
