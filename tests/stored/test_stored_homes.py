"""Every release opens, migrates and serves the homes of those before it, wherever they now lie."""

import hashlib
import io

import numpy as np
import pytest
from PIL import Image

from segcore.data import Fold
from segcore.data.measuring import class_totals
from segcore.training.task import RunTask
from segserve.doctor import run_checks
from segserve.home import Home
from segserve.scans import read_scan
from segserve.settings import Settings
from tests.services import TINY, embedded_service
from tests.stored.homes import RELEASES, unpack


@pytest.fixture(scope="module", params=RELEASES)
def opened(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    answers = unpack(request.param, folder)
    with embedded_service(folder, segment_timeout_s=120) as service:
        yield service, answers


def assert_holds(found, expected, place):
    """A later release may add fields, and entries at the end of a list."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value, f"{place}.{key}")
    elif isinstance(expected, list):
        for at, value in enumerate(expected):
            assert_holds(found[at], value, f"{place}[{at}]")
    else:
        assert found == expected, place


def test_its_records_and_files_are_whole(opened):
    service, answers = opened
    for path, reply in answers["replies"].items():
        assert_holds(service.get(path), reply, path)
        for artifact in reply.get("artifacts", ()):
            assert hashlib.sha256(service.http.get(artifact["url"]).content).hexdigest() == artifact["sha256"]
    checks = {check.name: check.ok for check in run_checks(Settings(**service.settings, device="cpu"))}
    assert checks["database"] and checks["stored files"]
    assert service.http.get("/v1/datasets/shapes/samples/0/overlay").is_success


def test_its_model_gives_the_same_mask_to_the_same_key(opened):
    service, answers = opened
    reply = service.http.post(
        "/v1/models/shapes/segment",
        content=(service.folder / "image.png").read_bytes(),
        headers={"Authorization": f"Bearer {answers['key']}"},
    )
    mask = np.asarray(Image.open(io.BytesIO(reply.raise_for_status().content)))
    expected = np.asarray(Image.open(service.folder / "mask.png"))
    assert len(np.unique(expected)) == 3
    assert (mask == expected).mean() > 0.998  # Processors round differently.


def test_its_cancelled_job_goes_on_from_its_checkpoint(opened):
    service, answers = opened
    path = f"/v1/jobs/{answers['paused_job']}"
    service.call("POST", f"{path}/resume")
    job = service.finished(answers["paused_job"])
    history = service.get(f"/v1/runs/{job['runs'][0]['id']}")["history"]
    assert [epoch["epoch"] for epoch in history] == [1, 2, 3, 4, 5, 6]
    assert service.http.get(f"{path}/logs").text.count("from step 0:") == 1
    assert job["model"]["version"] == 2
    assert job["metrics"]["test"]["miou"] > 0.7


def test_its_jobs_old_and_new_are_planned_on_object_counts(opened):
    service, answers = opened
    home = Home(service.home)
    (old,) = home.job_dir(answers["paused_job"]).rglob("dataset.json")
    begun = RunTask(
        dataset=read_scan(old), fold=Fold(train=[], val=[]), output_dir=".", cache_dir="."
    ).dataset
    job = service.train("shapes", model_name="again", recipe=TINY | {"steps": 1})
    (new,) = map(read_scan, home.job_dir(job["id"]).rglob("dataset.json"))
    counts = {info.id: info.object_sizes.count for info in new.classes}
    assert class_totals(new.samples).objects == counts
    assert class_totals(begun.samples).objects == pytest.approx(counts, rel=0.3)
