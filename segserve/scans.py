"""Scans as files. A scan never changes once SQL points at it, so readers may cache it."""

from functools import lru_cache
from pathlib import Path

from segcore.data import Dataset
from segcore.data.model_labels import marks_of

from .errors import Conflict
from .home import Home
from .relocation import relocated
from .store import tables
from .store.base import Json, new_id

_REPORTED = {
    "kind",
    "overlapping",
    "layout",
    "classes",
    "findings",
    "fingerprint",
    "image_sizes",
    "color_modes",
}


def write_scan(home: Home, dataset_id: str, scan: Dataset) -> str:
    path = home.dataset_dir(dataset_id) / f"scan-{new_id()}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(scan.model_dump_json(), encoding="utf-8")
    return home.relative(path)


def read_scan(path: Path) -> Dataset:
    return Dataset.model_validate_json(path.read_bytes())


_read_cached = lru_cache(maxsize=4)(read_scan)


def stored_scan(home: Home, dataset: tables.Dataset) -> Dataset:
    """The latest finished scan, which stays readable during a rescan."""
    if dataset.scan_file is None:
        state = (
            "is still being scanned; try again shortly" if dataset.status == "scanning" else "failed to scan"
        )
        raise Conflict(f"dataset {dataset.name!r} {state}")
    return relocated(_read_cached(home.root / dataset.scan_file), home)


def report_of(scan: Dataset) -> Json:
    return scan.model_dump(mode="json", include=_REPORTED) | {
        "samples": len(scan.samples),
        "splits": scan.splits,
        "model_labelled": bool(marks_of(scan)),
        "encoding": scan.encoding.model_dump(include={"kind", "reason", "threshold"}),
    }
