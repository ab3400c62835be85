"""Opening ZIP files that others made."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError

_ENTRY_MARK = b"PK\x01\x02"
_BYTES_AN_ENTRY = 400
_TRAILER_BYTES = 2**17


class ArchiveTooLarge(InputError):
    """The archive has too many entries, or unpacks to too many bytes."""


@contextmanager
def open_zip(path: Path, max_entries: int) -> Iterator[zipfile.ZipFile]:
    with _Counted(io.FileIO(path)) as file:
        file.max_entries = max_entries
        with zipfile.ZipFile(file) as archive:
            file.max_entries = None
            yield archive


class _Counted(io.BufferedReader):
    """zipfile reads the whole directory at once, and makes an object of each entry before any is counted."""

    max_entries: int | None = None

    def read(self, size: int | None = -1) -> bytes:
        if self.max_entries is None:
            return super().read(size)
        if (size or 0) <= self.max_entries * _BYTES_AN_ENTRY + _TRAILER_BYTES:
            data = super().read(size)
            if not data.startswith(_ENTRY_MARK) or data.count(_ENTRY_MARK) <= self.max_entries:
                return data
        raise ArchiveTooLarge(f"the archive has more than {self.max_entries:,} entries")
