"""One tar file that holds a home's files and its database, as SQLite whichever kind the service uses."""

import os
import shutil
import tarfile
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import Connection, select

from segcore.errors import InputError

from .artifacts import checksum
from .backend import Backend
from .home import Home
from .settings import Settings
from .store import schema
from .store.database import Database, lock_for_writing
from .store.tables import Artifact, Login, ModelVersion, Record, Worker

_TABLES = [
    t for t in Record.metadata.sorted_tables if t.name not in (Login.__tablename__, Worker.__tablename__)
]


def write_backup(settings: Settings, archive: Path) -> None:
    """Safe while the service runs. Caches and mounted datasets are left out; the owner's key is not."""
    if archive.exists():
        raise InputError(f"{archive} exists already; choose another name")
    if not settings.database_url and not Home(settings.home).database_file.exists():
        raise InputError(f"there is nothing to back up in {settings.home}; check SEGSERVE_HOME")
    with (
        closing(Backend(settings)) as backend,
        tempfile.TemporaryDirectory(dir=backend.home.scratch) as scratch,
    ):
        home, snapshot = backend.home, Home(Path(scratch))
        _snapshot(backend.database, snapshot)
        # A temporary file is private to its owner, and a backup cut short never gets the final name.
        with tempfile.NamedTemporaryFile(dir=archive.parent, delete=False) as draft:
            try:
                with tarfile.open(fileobj=draft, mode="w", dereference=True) as tar:
                    _add(tar, snapshot, snapshot.database_file)
                    # Rows were copied first, and files are written before their rows, so none is missed.
                    for folder in (home.datasets, home.jobs, home.models):
                        for path in sorted(folder.rglob("*")):
                            _add(tar, home, path)
                    _add(tar, home, home.key_file)
                draft.flush()
                os.fsync(draft.fileno())
                Path(draft.name).replace(archive)
            finally:
                Path(draft.name).unlink(missing_ok=True)


def restore_backup(settings: Settings, archive: Path) -> None:
    """Fill an empty home and database from a backup. A damaged one changes nothing."""
    with (
        closing(Backend(settings)) as backend,
        tempfile.TemporaryDirectory(dir=backend.home.scratch) as scratch,
    ):
        home, unpacked = backend.home, Home(Path(scratch).resolve())
        schema.upgrade(backend.database.engine)
        with backend.database.engine.connect() as connection:
            has_rows = any(connection.execute(select(table).limit(1)).first() for table in _TABLES)
        if has_rows or any(any(folder.iterdir()) for folder in (home.datasets, home.jobs, home.models)):
            raise InputError("this home or its database holds data already; restore into a new SEGSERVE_HOME")
        try:
            _unpack(archive, unpacked.root)
        except tarfile.TarError as error:
            raise InputError(f"{archive} is damaged, or is not a segserve backup") from error
        if not unpacked.database_file.exists():
            raise InputError(f"{archive} is not a segserve backup: it holds no database")
        with closing(Database(unpacked.database_file)) as saved:
            schema.upgrade(saved.engine)
            if damaged := damaged_files(saved, unpacked):
                raise InputError(f"{archive} is damaged: {damaged[0]} is missing or fails its checksum")
            with saved.engine.connect() as source, backend.database.engine.begin() as target:
                lock_for_writing(target)
                _copy_rows(source, target)
                for path in (unpacked.datasets, unpacked.jobs, unpacked.models, unpacked.key_file):
                    if path.exists():
                        path.replace(home.root / path.name)


def damaged_files(database: Database, home: Home) -> list[str]:
    """The bundles and artifacts that are missing, or differ from their checksums."""
    with database.read() as session:
        expected = {home.bundle_file(row.id): row.sha256 for row in session.scalars(select(ModelVersion))}
        expected |= {home.root / row.path: row.sha256 for row in session.scalars(select(Artifact))}
    return [
        home.relative(path)
        for path, sha256 in expected.items()
        if not path.is_file() or checksum(path) != sha256
    ]


def _unpack(archive: Path, folder: Path) -> None:
    """Plain files only, and only into the folder. tarfile's own filter is missing from Debian 12's Python."""
    with tarfile.open(archive) as tar:
        for entry in tar:
            path = (folder / entry.name).resolve()
            if not path.is_relative_to(folder):
                raise tarfile.ExtractError(entry.name)
            if entry.isfile() and (source := tar.extractfile(entry)):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch(entry.mode & 0o644 | 0o600)
                with path.open("wb") as target:
                    shutil.copyfileobj(source, target)


def _snapshot(database: Database, into: Home) -> None:
    schema.require_current(database.engine)
    with closing(Database(into.database_file)) as copy:
        schema.upgrade(copy.engine)
        with database.snapshot() as source, copy.engine.begin() as target:
            _copy_rows(source, target)


def _copy_rows(source: Connection, target: Connection) -> None:
    for table in _TABLES:
        # Few at a time, since PostgreSQL ends a writer's transaction that stays idle for seconds.
        for rows in source.execute(select(table)).mappings().partitions(100):
            target.execute(table.insert(), [dict(row) for row in rows])


def _add(tar: tarfile.TarFile, home: Home, path: Path) -> None:
    # Sized from the open file, because a trainer may replace its checkpoint at any moment.
    with suppress(FileNotFoundError, IsADirectoryError), path.open("rb") as file:
        tar.addfile(tar.gettarinfo(arcname=home.relative(path), fileobj=file), file)
