"""Bringing a database to the tables that this release expects."""

from importlib.resources import files

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from sqlalchemy import Connection, Engine

from segcore.errors import InputError

from .database import lock_for_writing


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files("segserve.migrations")).replace("%", "%%"))
    return config


def upgrade(engine: Engine) -> None:
    with engine.begin() as connection:
        lock_for_writing(connection)
        try:
            command.upgrade(alembic_config(connection), "head")
        except CommandError as error:
            raise InputError(f"the database is from a newer segserve; upgrade this one ({error})") from error


def require_current(engine: Engine) -> None:
    with engine.connect() as connection:
        expected = ScriptDirectory.from_config(alembic_config(connection)).get_current_head()
        if MigrationContext.configure(connection).get_current_revision() != expected:
            raise InputError("the database's tables do not match this release; run `segserve migrate`")
