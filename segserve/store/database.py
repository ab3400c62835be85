"""Connections and transactions, with the same meaning on SQLite and PostgreSQL."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError
from sqlalchemy.orm import Session

from segcore.errors import InputError

_WRITER_LOCK = 0x5E65E27E


class Database:
    def __init__(self, place: str | Path) -> None:
        """A URL, or the path of an SQLite file, in which `%` and `?` are then plain letters."""
        self.engine = _create_engine(_file_url(place) if isinstance(place, Path) else place)

    @contextmanager
    def read(self) -> Iterator[Session]:
        with Session(self.engine) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        with Session(self.engine, expire_on_commit=False) as session, session.begin():
            lock_for_writing(session.connection())
            yield session

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Reads that all see the same moment, while writers go on."""
        is_sqlite = self.engine.dialect.name == "sqlite"
        with self.engine.connect() as connection:
            connection.exec_driver_sql(
                "BEGIN" if is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            )
            yield connection

    def close(self) -> None:
        self.engine.dispose()


def lock_for_writing(connection: Connection) -> None:
    """Make writers take turns. Writes are few and short, and none then needs a lock order or a retry."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        # The timeout keeps a frozen process from holding up the others.
        connection.exec_driver_sql(
            "SELECT set_config('idle_in_transaction_session_timeout', '5s', true), "
            f"pg_advisory_xact_lock({_WRITER_LOCK})"
        )


def _file_url(file: Path) -> URL:
    # Up to 0.3.0 the path was read as a URL. Beside a new database, the old one's files would be tidied away.
    misread = Path(make_url(f"sqlite:///{file}").database or file)
    if misread.is_file() and not file.exists():
        raise InputError(f"an earlier release kept this home's database at {misread}; move it to {file}")
    return URL.create("sqlite", database=str(file))


def _create_engine(address: str | URL) -> Engine:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        url = None
    options: dict[str, Any] = {
        "json_serializer": _to_json,
        "json_deserializer": from_json,
        "max_overflow": 40,
        "hide_parameters": True,
    }
    if url and url.get_backend_name() in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
        return create_engine(url, pool_pre_ping=True, connect_args={"connect_timeout": 5}, **options)
    if url and url.get_backend_name() == "sqlite" and url.database:
        engine = create_engine(url, connect_args={"timeout": 30}, **options)
        event.listen(engine, "connect", _configure_sqlite)
        return engine
    raise InputError("SEGSERVE_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE")


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA foreign_keys=ON")


def _to_json(value: object) -> str:
    return to_json(value, inf_nan_mode="null").decode()
