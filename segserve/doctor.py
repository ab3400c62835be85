"""Checks of what the service needs from its host, each with the mend if it fails."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import NamedTuple

from sqlalchemy.exc import DBAPIError

from segcore.errors import InputError

from .backend import Backend
from .backup import damaged_files
from .settings import GIBIBYTE, Settings
from .store import schema

_MIN_FREE_DISK = 2 * GIBIBYTE
_MIN_SHARED_MEMORY = GIBIBYTE // 4


class Check(NamedTuple):
    name: str
    ok: bool
    detail: str


def run_checks(settings: Settings) -> Iterator[Check]:
    with closing(Backend(settings)) as backend:
        for name, check in _CHECKS.items():
            try:
                yield Check(name, True, check(backend))
            except DBAPIError as error:
                cause = str(error.orig).partition("\n")[0]
                yield Check(name, False, f"{cause}; check SEGSERVE_DATABASE_URL")
            except (InputError, OSError) as error:
                yield Check(name, False, str(error))


def _is_unused(backend: Backend) -> bool:
    return not backend.settings.database_url and not backend.home.database_file.exists()


def _database(backend: Backend) -> str:
    if _is_unused(backend):
        return "SQLite, to be created at the first start"
    schema.require_current(backend.database.engine)
    return f"{backend.database.engine.dialect.name}, with current tables"


def _broker(backend: Backend) -> str:
    backend.queue.depth("train")
    return "in memory, for `segserve serve`" if backend.queue.is_memory else "Redis answers"


def _stored_files(backend: Backend) -> str:
    if not _is_unused(backend):
        schema.require_current(backend.database.engine)
        if damaged := damaged_files(backend.database, backend.home):
            raise InputError(f"{len(damaged)} missing or altered, such as {damaged[0]}; restore a backup")
    return "all bundles and artifacts match their checksums"


def _data_root(backend: Backend) -> str:
    root = backend.settings.data_root
    if not root.is_dir() or not os.access(root, os.R_OK | os.X_OK):
        raise InputError(f"{root} is not a folder that this user can read; check SEGSERVE_DATA_ROOT")
    return str(root)


def _disk(backend: Backend) -> str:
    return _free_space(str(backend.home.root), _MIN_FREE_DISK, "free some, or move SEGSERVE_HOME")


def _shared_memory(_backend: Backend) -> str:
    if not os.path.ismount("/dev/shm"):
        return "not a separate mount on this host"
    return _free_space("/dev/shm", _MIN_SHARED_MEMORY, "raise the container's shm_size")


def _free_space(folder: str, needed: int, mend: str) -> str:
    free = shutil.disk_usage(folder).free
    found = f"{free / GIBIBYTE:.1f} GiB free in {folder}"
    if free < needed:
        raise InputError(f"only {found}; {mend}")
    return found


def _gpu(backend: Backend) -> str:
    device = backend.settings.device
    if device == "cpu":
        return "not used, as SEGSERVE_DEVICE is cpu"
    import torch

    if torch.cuda.is_available():
        return f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}, CUDA {torch.version.cuda}"
    if device != "auto" or shutil.which("nvidia-smi"):
        raise InputError(
            f"torch {torch.__version__} finds no usable GPU; install an NVIDIA driver for CUDA "
            f"{torch.version.cuda}, or set SEGSERVE_DEVICE=cpu"
        )
    return "none found, so the CPU is used"


_CHECKS: dict[str, Callable[[Backend], str]] = {
    "database": _database,
    "broker": _broker,
    "stored files": _stored_files,
    "data root": _data_root,
    "disk": _disk,
    "shared memory": _shared_memory,
    "GPU": _gpu,
}
