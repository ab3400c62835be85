"""Scans as files. A scan never changes once SQL points at it."""

import threading
from pathlib import Path

from segcore.data import Dataset
from segcore.data.model_labels import marks_of

from .errors import Conflict
from .home import Home
from .relocation import relocated
from .sample_index import SampleIndex, index_of, write_index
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
_indexing = threading.Lock()


def write_scan(home: Home, dataset_id: str, scan: Dataset) -> str:
    path = home.dataset_dir(dataset_id) / f"scan-{new_id()}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(scan.model_dump_json(), encoding="utf-8")
    write_index(index_of(path), scan)
    return home.relative(path)


def read_scan(path: Path) -> Dataset:
    return Dataset.model_validate_json(path.read_bytes())


def stored_samples(home: Home, dataset: tables.Dataset) -> SampleIndex:
    """Those of the latest finished scan, which stays readable during a rescan."""
    if dataset.scan_file is None:
        state = (
            "is still being scanned; try again shortly" if dataset.status == "scanning" else "failed to scan"
        )
        raise Conflict(f"dataset {dataset.name!r} {state}")
    scan_file = home.root / dataset.scan_file
    if not (path := index_of(scan_file)).exists():  # Releases up to 0.4.0 wrote none.
        with _indexing:
            if not path.exists():
                write_index(path, read_scan(scan_file))
    index = SampleIndex(path)
    relocated(index.scan, home)
    return index


def report_of(scan: Dataset) -> Json:
    return scan.model_dump(mode="json", include=_REPORTED) | {
        "samples": len(scan.samples),
        "splits": scan.splits,
        "model_labelled": bool(marks_of(scan)),
        "encoding": scan.encoding.model_dump(include={"kind", "reason", "threshold"}),
    }
