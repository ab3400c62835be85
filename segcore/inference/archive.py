"""A bundle's container: an uncompressed ZIP file, whose checksums reveal damage."""

import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from segcore.errors import InputError
from segcore.inference.files import replacing

MANIFEST = "manifest.json"
RANGES = "int8-ranges.json"


def weights_entry(member: int) -> str:
    return f"weights-{member}.safetensors"


@contextmanager
def _opened(bundle: Path) -> Iterator[zipfile.ZipFile]:
    with bundle.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                # Stored entries cannot unpack to more than the file's own size.
                if any(entry.compress_type != zipfile.ZIP_STORED for entry in archive.infolist()):
                    raise zipfile.BadZipFile("its entries are compressed")
                yield archive
        except (zipfile.BadZipFile, KeyError, ValueError, EOFError, OSError, RuntimeError) as error:
            raise InputError(
                f"This is not a model bundle, or it is damaged ({error}). Download or train the model again."
            ) from error


def entry_names(bundle: Path) -> list[str]:
    with _opened(bundle) as archive:
        return archive.namelist()


def read_entry(bundle: Path, name: str) -> bytes:
    with _opened(bundle) as archive:
        return archive.read(name)


def write_entries(bundle: Path, entries: Iterable[tuple[str, bytes]]) -> None:
    with replacing(bundle) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, content in entries:
            # ZipInfo's fixed date makes equal models equal files.
            archive.writestr(zipfile.ZipInfo(name), content)
