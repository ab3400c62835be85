from contextlib import closing

import pytest

from segserve.backend import Backend
from segserve.settings import Settings
from segserve.store import schema


@pytest.fixture(params=["sqlite", "postgresql"])
def backend(request, tmp_path):
    """A migrated database of each kind, with no API or worker."""
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
    with closing(Backend(Settings(home=tmp_path / "home", database_url=url))) as backend:
        schema.upgrade(backend.database.engine)
        yield backend
