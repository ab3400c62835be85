"""Removing files that nothing refers to, and keeping the caches within their bound."""

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from .backend import Backend
from .home import Home
from .store import steps
from .store.tables import ACTIVE, Dataset, Job, ModelVersion, Status, Step

logger = logging.getLogger(__name__)

EVERY_S = 600
GRACE_S = 3600
"""Files are written before their rows, so anything touched more recently is left alone."""


class _Usage(NamedTuple):
    touched: float
    size: int


def tidy(backend: Backend) -> None:
    home = backend.home
    with backend.read() as session:
        orphans = list(_unreferenced(home, session))
        is_training = any(step.queue == "train" for step in steps.with_status(session, Status.RUNNING))
    for path in orphans:
        if _usage(path).touched < time.time() - GRACE_S:
            logger.info("Removing %s, which nothing refers to", home.relative(path))
            remove_path(path)
    _trim(home.engines, backend.settings.max_cache_bytes)
    if not is_training:
        _trim(home.cache, backend.settings.max_cache_bytes)


def remove_path(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _unreferenced(home: Home, session: Session) -> Iterator[Path]:
    scans = dict(session.execute(select(Dataset.id, Dataset.scan_file)).all())
    job_states = dict(session.execute(select(Job.id, Job.status)).all())
    bundles = {home.bundle_file(version_id) for version_id in session.scalars(select(ModelVersion.id))}
    yield from home.scratch.iterdir()
    # A database with no rows at all is more likely the wrong one than a reason to empty the home.
    if not (scans or job_states or bundles):
        return
    yield from (path for path in home.models.iterdir() if path not in bundles)
    for folder in home.datasets.iterdir():
        if folder.name not in scans:
            yield folder
        else:
            latest = Path(scans[folder.name] or "").stem
            yield from (path for path in folder.glob("scan-*") if path.stem != latest)
            yield from folder.glob(".*.partial")
    yield from (folder for folder in home.jobs.iterdir() if folder.name not in job_states)
    repeated = select(Step).where(Step.job_id.is_not(None), Step.attempt > 1, Step.status == Status.SUCCEEDED)
    for step in session.scalars(repeated):
        if step.job and step.job.status not in ACTIVE:
            earlier = (home.attempt_dir(step.job.id, step.id, number) for number in range(1, step.attempt))
            yield from filter(Path.exists, earlier)


def _trim(cache: Path, max_bytes: int) -> None:
    """Remove the entries that were used longest ago until the rest fit."""
    usage = {entry: _usage(entry) for entry in cache.iterdir()}
    total = sum(entry.size for entry in usage.values())
    for entry in sorted(usage, key=usage.__getitem__):
        if total > max_bytes:
            remove_path(entry)
            total -= usage[entry].size


def _usage(path: Path) -> _Usage:
    touched, size = 0.0, 0
    for entry in (path, *path.rglob("*")):
        with suppress(FileNotFoundError):
            stat = entry.lstat()
            touched, size = max(touched, stat.st_mtime), size + stat.st_size
    return _Usage(touched, size)
