"""Finished files. Each is flushed to disk and checksummed before SQL points at it."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from segcore.inference.manifest import read_manifest

from .home import Home
from .store.base import new_id
from .store.tables import Artifact, ModelVersion


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        return hashlib.file_digest(file, "sha256").hexdigest()


def describe_artifacts(
    home: Home, files: Mapping[str, Path], job_id: str, run_id: str | None = None
) -> list[Artifact]:
    return [
        Artifact(
            job_id=job_id,
            run_id=run_id,
            name=name,
            path=home.relative(path),
            size=path.stat().st_size,
            sha256=checksum(path),
        )
        for name, path in files.items()
    ]


def keep_bundle(home: Home, bundle: Path) -> ModelVersion:
    """Move a bundle among the models. Until its row is added, it is an orphan that will be collected."""
    version = ModelVersion(
        id=new_id(),
        manifest=read_manifest(bundle).model_dump(mode="json"),
        size=bundle.stat().st_size,
        sha256=checksum(bundle),
    )
    bundle.replace(home.bundle_file(version.id))
    return version
