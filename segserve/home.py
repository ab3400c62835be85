"""Where state lives under `SEGSERVE_HOME`. SQL stores paths relative to it, so a home can move."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Home:
    root: Path

    def create(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in (self.datasets, self.jobs, self.models, self.cache, self.engines, self.scratch):
            folder.mkdir(exist_ok=True)

    @property
    def datasets(self) -> Path:
        return self.root / "datasets"

    @property
    def jobs(self) -> Path:
        return self.root / "jobs"

    @property
    def models(self) -> Path:
        return self.root / "models"

    @property
    def cache(self) -> Path:
        """Decoded training data. Safe to delete while no job runs."""
        return self.root / "cache"

    @property
    def engines(self) -> Path:
        """Compiled engines, which are rebuilt from their bundles when missing."""
        return self.root / "engines"

    @property
    def scratch(self) -> Path:
        """Files on their way in or out, on the same file system as their final place."""
        return self.root / "scratch"

    @property
    def database_file(self) -> Path:
        return self.root / "segserve.db"

    @property
    def key_file(self) -> Path:
        return self.root / "owner.key"

    @property
    def lock_file(self) -> Path:
        return self.root / "serve.lock"

    @property
    def guests_file(self) -> Path:
        return self.root / "guests.lock"

    @property
    def address_file(self) -> Path:
        return self.root / "address"

    def dataset_dir(self, dataset_id: str) -> Path:
        return self.datasets / dataset_id

    def upload_dir(self, dataset_id: str) -> Path:
        return self.dataset_dir(dataset_id) / "files"

    def job_dir(self, job_id: str) -> Path:
        return self.jobs / job_id

    def job_log(self, job_id: str) -> Path:
        return self.job_dir(job_id) / "log.txt"

    def attempt_dir(self, job_id: str, step_id: str, attempt: int) -> Path:
        return self.job_dir(job_id) / f"{step_id}.{attempt}"

    def bundle_file(self, version_id: str) -> Path:
        return self.models / f"{version_id}.segserve"

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()
