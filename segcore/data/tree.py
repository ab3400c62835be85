"""A dataset's files: listed once, confined to a boundary, and read within limits."""

import hashlib
import json
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic_core import from_json

from ..errors import InputError
from ..images import SUFFIXES, image_size
from .options import DatasetOptions
from .schema import Finding

MAX_FILES = 2_000_000
MAX_ANNOTATION_BYTES = 512 * 2**20
MAX_YAML_BYTES = 2**20
MAX_NAMED_FILES = 1000
_LARGE_FILE_BYTES = 32 * 2**20
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "__pycache__"}


def is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _CLUTTER


def confined(path: Path, boundary: Path) -> Path:
    if not Path(os.path.realpath(path)).is_relative_to(boundary):
        raise InputError(f"{path.name} leads outside the data root: copy the file in instead of linking it")
    return path


def fold(text: str) -> str:
    """The form in which names are compared: macOS decomposes accents, and Windows ignores case."""
    return unicodedata.normalize("NFC", text).casefold()


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def suffix_of(path: str) -> str:
    _, dot, suffix = name_of(path).rpartition(".")
    return f".{suffix.lower()}" if dot else ""


def stem_of(path: str) -> str:
    return name_of(path).rsplit(".", 1)[0]


def matches(path: str, patterns: Iterable[str]) -> bool:
    """Whether a pattern names the file or a folder above it, from the root or from any level below."""
    parts = f"/{fold(path)}/"
    for pattern in patterns:
        pattern = fold(pattern).replace("\\", "/").replace("**/", "").removeprefix("./").strip("/")
        if f"/{pattern}/" in parts or fnmatchcase(parts, f"*/{pattern}/*"):
            return True
    return False


def finding(
    level: Literal["info", "warning", "error"], code: str, message: str, files: Iterable[str] = ()
) -> Finding:
    names = list(files)
    if len(names) > MAX_NAMED_FILES:
        message += f" The first {MAX_NAMED_FILES} of {len(names)} files are named."
    return Finding(level=level, code=code, message=message, files=names[:MAX_NAMED_FILES])


def natural_order(path: str) -> list[str]:
    """Sorts frame 2 before frame 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", fold(path))]


class Tree:
    """Only listed files are ever read, so a path inside an annotation file cannot lead anywhere else."""

    def __init__(self, root: Path, options: DatasetOptions, boundary: Path | None = None) -> None:
        self.root = root.resolve()
        self.boundary = boundary.resolve() if boundary else self.root
        self.options = options
        self.findings: list[Finding] = []
        if not self.root.is_relative_to(self.boundary):
            raise InputError("the dataset's folder is outside the data root: give a path inside it")
        if not self.root.is_dir():
            raise InputError(f"{root.name} is not a folder: give the folder that holds the images and labels")
        self.stamps = self._walk()
        self.files = sorted(self.stamps)

    def report(
        self, level: Literal["info", "warning", "error"], code: str, message: str, files: Iterable[str] = ()
    ) -> None:
        self.findings.append(finding(level, code, message, files))

    def report_files(
        self, level: Literal["info", "warning", "error"], code: str, message: str, files: Iterable[str]
    ) -> None:
        """Report a finding about these files, if there are any."""
        if names := sorted(files):
            self.report(level, code, f"{message} ({len(names)} file{'s' * (len(names) > 1)}).", names)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(repr(sorted(self.stamps.items())).encode()).hexdigest()

    @cached_property
    def rasters(self) -> list[str]:
        return [path for path in self.files if suffix_of(path) in SUFFIXES]

    @cached_property
    def images(self) -> list[str]:
        """The rasters that the request allows as images."""
        return self.narrow(self.rasters, "images")

    def rasters_with(self, text: str) -> list[str]:
        """The rasters whose paths, in lower case, hold this text."""
        return [path for path in self.rasters if text in f"/{path.lower()}"]

    def with_suffix(self, *suffixes: str) -> list[str]:
        return [path for path in self.files if path.lower().endswith(suffixes)]

    def annotations(self, *suffixes: str) -> list[str]:
        patterns = self.options.annotations
        return [path for path in self.with_suffix(*suffixes) if not patterns or matches(path, patterns)]

    def narrow(self, paths: list[str], field: Literal["images", "masks", "annotations"]) -> list[str]:
        """The paths that a request field selects, or all of them without it."""
        patterns = getattr(self.options, field)
        chosen = [path for path in paths if matches(path, patterns)] if patterns else paths
        if patterns and not chosen:
            raise InputError(f'"{field}": {json.dumps(patterns)} matches no file: give a folder or a pattern')
        return chosen

    def named(self, path: str, field: str) -> str:
        """The file that a request field names."""
        wanted = fold(path).replace("\\", "/").removeprefix("./")
        for candidate in self.files:
            if fold(candidate) == wanted:
                return candidate
        raise InputError(f'"{field}": there is no {path} in the dataset: give a path from its folder')

    def read(self, path: str) -> bytes:
        if self.stamps[path][0] > _LARGE_FILE_BYTES and suffix_of(path) in SUFFIXES:
            image_size(self.root / path)  # Refuses a whole slide before its gigabytes are read.
        try:
            return (self.root / path).read_bytes()
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}") from error

    def head(self, path: str, size: int = 4096) -> bytes:
        try:
            with (self.root / path).open("rb") as file:
                return file.read(size)
        except OSError:
            return b""

    def annotation_bytes(self, path: str) -> bytes:
        limit = MAX_YAML_BYTES if suffix_of(path) in (".yaml", ".yml") else MAX_ANNOTATION_BYTES
        if self.stamps[path][0] > limit:
            raise InputError(f"{path} is larger than {limit >> 20} MB: split it into parts")
        return self.read(path)

    def text(self, path: str) -> str:
        try:
            return unicodedata.normalize("NFC", self.annotation_bytes(path).decode("utf-8-sig"))
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from error

    def json(self, path: str) -> Any:
        text = self.text(path)
        try:
            # Unlike the standard parser, this bounds nesting, and refuses text that cannot be stored.
            return from_json(text)
        except ValueError as error:
            raise InputError(f"{path} is not valid JSON ({error}): export it again") from error

    def _walk(self) -> dict[str, tuple[int, int]]:
        stamps: dict[str, tuple[int, int]] = {}
        skipped: dict[str, list[str]] = defaultdict(list)
        pending: list[tuple[str, tuple[Path, ...]]] = [("", (self.root,))]
        while pending:
            prefix, ancestors = pending.pop()
            try:
                entries = list(os.scandir(ancestors[-1]))
            except OSError:
                skipped["Folders that cannot be read were passed over"].append(prefix or ".")
                continue
            for entry in entries:
                path = prefix + entry.name
                if is_clutter(entry.name) or (self.options.exclude and matches(path, self.options.exclude)):
                    continue
                if fault := self._fault(entry, ancestors):
                    skipped[fault].append(path.encode(errors="replace").decode())
                elif entry.is_dir():
                    pending.append((f"{path}/", (*ancestors, Path(entry.path).resolve())))
                elif entry.is_file():
                    stat = entry.stat()
                    stamps[path] = (stat.st_size, stat.st_mtime_ns)
            if len(stamps) + len(pending) > MAX_FILES:
                raise InputError(f"the folder holds more than {MAX_FILES:,} files: register a part of it")
        for message, paths in skipped.items():
            self.report_files("warning", "passed_over", message, paths)
        return stamps

    def _fault(self, entry: os.DirEntry[str], ancestors: tuple[Path, ...]) -> str | None:
        if not entry.name.isascii() and entry.name.encode(errors="replace").decode() != entry.name:
            return "Files whose names are not UTF-8 were passed over: rename them"
        if not entry.is_symlink():
            return None
        target = Path(os.path.realpath(entry.path))
        if not target.is_relative_to(self.boundary):
            return "Links that lead outside the data root were not followed: copy the files in"
        if not target.exists() or any(ancestor.is_relative_to(target) for ancestor in ancestors):
            return "Links that lead nowhere, or in a circle, were not followed"
        return None
