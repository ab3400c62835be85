"""Full disks and scarce memory. The service has mounts of its own, so nothing else on the host suffers."""

import os
import resource
import shutil
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.programs import in_namespace
from tests.service.harm import Training
from tests.service.refusals import assert_refused
from tests.services import Service, running, unique, wait_for

MOUNTS = """
mount -t tmpfs -o size=64m home "$0/home"
mount -t tmpfs -o size=32m database "$0/database"
mount --bind "$0/vmstat" /proc/vmstat
exec "$@"
"""


@pytest.fixture(scope="module")
def confined(tmp_path_factory):
    """Its home and its database are on small disks, and `vmstat` stands for the kernel's counters."""
    folder = tmp_path_factory.mktemp("confined")
    for disk in ("home", "database"):
        (folder / disk).mkdir()
    (folder / "vmstat").write_text("oom_kill 0\n")
    service = Service(folder, database_url=f"sqlite:///{folder}/database/segserve.db")
    service.wrapper = [*in_namespace("mount"), "sh", "-ec", MOUNTS, folder]
    with running(service):
        yield service


@contextmanager
def full(service, disk):
    filler = Path(f"/proc/{service.processes['serve'].pid}/root{service.folder}", disk, "filler")
    assert shutil.disk_usage(filler.parent).total <= 64 * 2**20
    try:
        with filler.open("wb", buffering=0) as file, pytest.raises(OSError, match="No space"):
            while True:
                os.write(file.fileno(), bytes(2**16))
        yield
    finally:
        filler.unlink()


def test_a_full_disk_fails_a_job_until_it_is_resumed_and_a_full_database_only_delays_it(confined):
    training = Training(confined, epochs=8)
    training.trainer("serve", attempt=1)
    with full(confined, "home"):
        training.assert_fails("disk", "is full", "free some space")
        for path in ("/v1/datasets/late/upload", "/v1/models/late/versions"):
            assert_refused(confined.http.post(path, content=bytes(2**20)), 507, "is full")

    training.resume()
    training.trainer("serve", attempt=2)
    with full(confined, "database"):
        wait_for(lambda: "Waiting for the database" in training.log(), explain=training.log)
        refusal = confined.http.post("/v1/keys", json={"name": unique("key"), "scope": "train"})
        assert_refused(refusal, 503, "full")
    training.assert_ends_whole(attempts=2)


def test_the_batch_is_halved_when_an_allocation_fails_and_when_the_kernel_kills_the_trainer(confined):
    training = Training(confined, epochs=2, steps=6, batch=512)

    def batch():
        run = training.run()
        return "id" in run and (confined.get(f"/v1/runs/{run['id']}")["recipe"] or {}).get("batch")

    wait_for(batch, explain=training.log)
    [trainer] = psutil.Process(confined.processes["serve"].pid).children()
    assert Path(f"/proc/{trainer.pid}/oom_score_adj").read_text() == "1000\n"
    trainer.rlimit(resource.RLIMIT_DATA, (trainer.memory_info().data + 100 * 2**20, resource.RLIM_INFINITY))
    wait_for(lambda: batch() < 512, explain=training.log)
    assert training.run()["attempt"] == 1

    trainer.suspend()
    before = batch()
    # The kernel counts the kill, and sends the signal.
    (confined.folder / "vmstat").write_text("oom_kill 1\n")
    trainer.kill()
    run = training.assert_ends_whole(attempts=2)
    assert (run["recipe"]["batch"], run["crashes"]) == (before // 2, 0)
    assert "memory" in run["reasons"]["batch"]
    assert confined.get(f"/v1/models/{training.name}")["recipe"]["batch"] == before // 2
