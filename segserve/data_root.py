"""Paths that requests name, kept inside the data root."""

import os
from pathlib import Path

from segcore.errors import InputError

from .errors import NotFound


def resolve_folder(data_root: Path, path: str) -> Path:
    """The real folder behind `path`. What lies outside is refused before anything is said about it."""
    folder = Path(os.path.realpath(data_root / path))
    if not folder.is_relative_to(data_root):
        raise InputError(
            f"path {path!r} leads outside the data root; give a folder inside it, relative to it, "
            "or start the service with another SEGSERVE_DATA_ROOT"
        )
    # Unlike Path.is_dir, this is false for a name that is too long or cannot be reached.
    if not os.path.isdir(folder):  # noqa: PTH112
        raise NotFound(f"path {path!r} is not a folder under the data root; GET /v1/folders lists them")
    return folder


def subfolders(data_root: Path, path: str) -> list[str]:
    """The names of the folders in `path` that a request could use."""
    try:
        entries = list(os.scandir(resolve_folder(data_root, path)))
    except PermissionError as error:
        raise InputError(f"the service may not read {path!r}; give its user access") from error
    return sorted(
        (
            entry.name
            for entry in entries
            if not entry.name.startswith(".")
            and entry.name.isprintable()
            and Path(os.path.realpath(entry)).is_relative_to(data_root)
            and os.path.isdir(entry)  # noqa: PTH112
        ),
        key=str.casefold,
    )
