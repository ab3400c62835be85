"""The scans and splits that a job was planned on. They are files, so later rescans cannot alter them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from segcore.data import Dataset, SplitPlan
from segcore.errors import InputError
from segserve.home import Home
from segserve.relocation import relocated
from segserve.scans import read_scan
from segserve.store.tables import Job

SPLITS_FILE = "splits.json"


@dataclass
class Inputs:
    dataset: Dataset
    splits: SplitPlan
    test_dataset: Dataset | None = None

    def save(self, folder: Path) -> None:
        files = {
            "dataset.json": self.dataset,
            SPLITS_FILE: self.splits,
            "test_dataset.json": self.test_dataset,
        }
        for name, content in files.items():
            if content:
                (folder / name).write_text(content.model_dump_json(), encoding="utf-8")

    @classmethod
    def of(cls, home: Home, job: Job) -> Self:
        assert job.inputs_dir is not None
        folder = home.root / job.inputs_dir
        test_file = folder / "test_dataset.json"
        return cls(
            relocated(read_scan(folder / "dataset.json"), home),
            SplitPlan.model_validate_json((folder / SPLITS_FILE).read_bytes()),
            relocated(read_scan(test_file), home) if test_file.exists() else None,
        )


def input_bundle(home: Home, job: Job) -> Path:
    """The model that a job evaluates, predicts with or fine-tunes."""
    assert job.input_version_id is not None
    bundle = home.bundle_file(job.input_version_id)
    if not bundle.is_file():
        raise InputError("the model's bundle is missing from SEGSERVE_HOME; restore it from a backup")
    return bundle
