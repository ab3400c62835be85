"""A folder as one zip file."""

import zipfile
from pathlib import Path


def files_under(folder: Path) -> list[Path]:
    return sorted(file for file in folder.rglob("*") if file.is_file())


def pack_folder(folder: Path, target: Path) -> None:
    """Nothing is compressed, because images already are."""
    with zipfile.ZipFile(target, "w", strict_timestamps=False) as archive:
        for file in files_under(folder):
            archive.write(file, file.relative_to(folder))
