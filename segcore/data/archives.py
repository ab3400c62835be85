"""Unpacking an uploaded zip file, within limits and only into its own folder."""

import errno
import shutil
import stat
import zipfile
import zlib
from pathlib import Path, PurePosixPath, PureWindowsPath

from ..errors import InputError
from ..zips import ArchiveTooLarge, open_zip
from .tree import is_clutter

MAX_ENTRIES = 500_000
_SPARE_DISK_BYTES = 256 * 2**20
_UTF8_FLAG = 0x800


def unpack_zip(archive: Path, folder: Path, *, max_bytes: int, max_entries: int = MAX_ENTRIES) -> None:
    """Every entry is checked before any is written. After a failure, the caller removes `folder`."""
    try:
        with open_zip(archive, max_entries) as packed:
            entries = _entries(packed)
            folder.mkdir(parents=True, exist_ok=True)
            _check_size(sum(entry.file_size for entry in entries.values()), max_bytes, folder)
            for path, entry in entries.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                # zipfile stops at an entry's declared size, so the sum above holds.
                with packed.open(entry) as source, (folder / path).open("xb") as target:
                    shutil.copyfileobj(source, target, 2**20)
    except ArchiveTooLarge as error:
        raise ArchiveTooLarge(f"{error}: mount the folder instead") from error
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise InputError(f"the upload is not a whole zip file ({error}): pack the folder as a zip") from error
    except NotImplementedError as error:
        raise InputError(f"the archive cannot be read ({error}): pack it with plain Deflate") from error
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise InputError(
            f"the archive cannot be unpacked ({error.strerror or error}): check its names"
        ) from error


def _entries(packed: zipfile.ZipFile) -> dict[PurePosixPath, zipfile.ZipInfo]:
    entries = {}
    for entry in packed.infolist():
        name = entry.filename.replace("\\", "/")
        if not entry.flag_bits & _UTF8_FLAG:  # macOS and Linux write UTF-8 names without saying so.
            name = name.encode("cp437", "replace").decode(errors="backslashreplace").replace("\\", "%")
        path = PurePosixPath(name)
        if path.is_absolute() or PureWindowsPath(name).drive or ".." in path.parts:
            raise InputError(f"the archive's entry {name!r} leads outside its folder: pack relative paths")
        if name.endswith("/") or not path.parts or any(map(is_clutter, path.parts)):
            continue
        if stat.S_ISLNK(entry.external_attr >> 16):
            raise InputError(f"the archive's entry {name!r} is a link: pack the file itself")
        if entry.flag_bits & 1:
            raise InputError("the archive is encrypted: pack it without a password")
        # The other methods expand a whole block at once, with no bound on memory.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise NotImplementedError(f"{name} uses another compression method")
        if path in entries:
            raise InputError(f"the archive holds {name!r} twice: pack it again")
        entries[path] = entry
    if not entries:
        raise InputError("the archive holds no files: pack the dataset's folder")
    return entries


def _check_size(size: int, max_bytes: int, folder: Path) -> None:
    if size > max_bytes:
        raise ArchiveTooLarge(f"the archive unpacks to over {max_bytes:,} bytes")
    if size > shutil.disk_usage(folder).free - _SPARE_DISK_BYTES:
        raise ArchiveTooLarge(f"the archive unpacks to {size:,} bytes, more than the server's disk has free")
