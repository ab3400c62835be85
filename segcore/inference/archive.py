"""A bundle's container: an uncompressed ZIP file, whose checksums reveal damage."""

import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from segcore.errors import InputError
from segcore.inference.files import replacing
from segcore.zips import open_zip

MANIFEST = "manifest.json"
RANGES = "int8-ranges.json"
MAX_JSON_BYTES = 64 * 2**20
_MAX_ENTRIES = 100


def weights_entry(member: int) -> str:
    return f"weights-{member}.safetensors"


@contextmanager
def _opened(bundle: Path) -> Iterator[zipfile.ZipFile]:
    size = bundle.stat().st_size
    try:
        with open_zip(bundle, _MAX_ENTRIES) as archive:
            for entry in archive.infolist():
                # Stored entries cannot unpack to more than the file's own size.
                if entry.compress_type != zipfile.ZIP_STORED:
                    raise zipfile.BadZipFile("its entries are compressed")
                most = min(size, MAX_JSON_BYTES) if entry.filename in (MANIFEST, RANGES) else size
                if entry.compress_size > most:
                    raise zipfile.BadZipFile(f"{entry.filename!r} is over {most:,} bytes")
            yield archive
    except (FileNotFoundError, PermissionError):
        raise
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
