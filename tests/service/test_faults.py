"""Whatever dies, a job ends as if nothing had happened: one version, and each epoch recorded once."""

import signal
import time
from contextlib import closing

import kombu
import psutil
import pytest
import redis

from segcore.data.synthetic import write_shapes
from segserve.backend import Backend
from segserve.settings import Settings
from tests.service.harm import Training, wait_until_gone
from tests.service.refusals import assert_refused
from tests.services import TINY, Postgres, Redis, distributed_service, embedded_service, wait_for

LEASE_S = 6


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A service with servers of its own, since these tests restart them."""
    folder, roles = tmp_path_factory.mktemp("cluster"), ("api", "data", "train")
    with (
        Postgres() as database,
        Redis() as broker,
        distributed_service(folder, database.url, broker.url, roles, lease_s=LEASE_S) as service,
    ):
        yield service, database, broker


def test_a_job_survives_the_death_of_each_process_in_turn(cluster):
    service, _, _ = cluster
    training = Training(service, epochs=16)

    training.trainer("train", attempt=1).kill()
    trainer = training.trainer("train", attempt=2)
    assert training.run()["crashes"] == 1

    assert service.stop("train", signal.SIGTERM) == 0
    assert not trainer.is_running()
    assert (training.run()["status"], training.run()["crashes"]) == ("queued", 0)
    service.start("train")
    trainer = training.trainer("train", attempt=3)
    started_afresh = training.log().count("from step 0:")

    service.stop("train", signal.SIGKILL)
    wait_until_gone(trainer)
    service.stop("api", signal.SIGKILL)
    for role in ("api", "train"):
        service.start(role)
    service.wait_until_ready()
    training.assert_ends_whole(attempts=4)
    assert training.log().count("from step 0:") == started_afresh == 2


def test_a_worker_that_wakes_after_its_lease_cannot_disturb_its_successor(cluster):
    service, _, _ = cluster
    training = Training(service, epochs=12)
    frozen = [training.trainer("train", attempt=1), psutil.Process(service.processes["train"].pid)]
    service.start("train-2")
    try:
        for process in frozen:
            process.suspend()
        training.trainer("train-2", attempt=2)
    finally:
        for process in frozen:
            process.resume()
    wait_until_gone(frozen[0])
    training.assert_ends_whole(attempts=2)
    service.stop("train-2")


def test_a_job_survives_lost_and_repeated_messages_and_restarts_of_both_servers(cluster):
    service, database, broker = cluster
    service.stop("train")
    training = Training(service, epochs=16)
    with redis.Redis(port=broker.port) as client:
        wait_for(lambda: client.llen("train"))
        client.flushall()
    service.start("train")
    training.trainer("train", attempt=1)

    with closing(Backend(Settings(**service.settings))) as backend:
        backend.queue.publish([(training.run()["id"], "train")] * 3)
    database.stop()
    assert_refused(service.http.get("/readyz"), 503, "database")
    database.start()
    broker.stop()
    assert_refused(service.http.get("/readyz"), 503, "broker")
    write_shapes(service.data_root / "late", count=4, test=0)
    service.call("POST", "/v1/datasets", {"name": "late", "path": "late"})
    broker.start()

    training.assert_ends_whole(attempts=1)
    assert service.scanned("late")["status"] == "ready"
    assert_refused(service.http.get("/readyz"), 503, "infer worker")


def test_a_run_that_outlasts_its_lease_and_the_visibility_timeout_runs_once(cluster):
    service, _, broker = cluster
    training = Training(service, epochs=6)
    trainer = training.trainer("train", attempt=1)
    trainer.suspend()
    try:
        time.sleep(LEASE_S + 2)
        # What every worker does at intervals, but with a timeout that this run has passed.
        with kombu.Connection(broker.url, transport_options={"visibility_timeout": 1}) as connection:
            connection.default_channel.qos.restore_visible(interval=1)
            assert connection.default_channel.queue_declare("train").message_count == 0
    finally:
        trainer.resume()
    training.assert_ends_whole(attempts=1)


def test_a_worker_takes_its_messages_from_a_full_broker(cluster):
    service, _, broker = cluster
    name, worker = service.add_shapes(count=4, test=0), psutil.Process(service.processes["data"].pid)
    with redis.Redis(port=broker.port) as client:
        worker.suspend()
        try:
            service.call("PATCH", f"/v1/datasets/{name}", {})
            client.config_set("maxmemory", 1)
            worker.resume()
            assert service.scanned(name)["status"] == "ready"
        finally:
            worker.resume()
            client.config_set("maxmemory", 0)


def test_a_dataset_that_changes_while_its_job_waits_is_planned_again(cluster):
    service, _, _ = cluster
    service.stop("train")
    name = service.add_shapes(count=12)
    job_id = service.submit(dataset=name, model_name=name, recipe=TINY)
    planned = service.wait_until(f"/v1/jobs/{job_id}", lambda job: job["runs"])
    (service.data_root / name / "images" / "synthetic_000.png").unlink()
    service.start("train")
    job = service.finished(job_id)
    dataset = service.get(f"/v1/datasets/{name}")
    assert dataset["samples"] == 11
    assert job["dataset_fingerprint"] == dataset["fingerprint"] != planned["dataset_fingerprint"]


def test_the_embedded_service_resumes_after_sigterm_sigkill_and_a_corrupt_checkpoint(tmp_path):
    with embedded_service(tmp_path) as service:
        training = Training(service, epochs=12)
        trainer = training.trainer("serve", attempt=1)
        assert service.stop("serve", signal.SIGTERM) == 0
        assert not trainer.is_running()
        service.start("serve")
        service.wait_until_ready()
        trainer = training.trainer("serve", attempt=2)
        assert training.log().count("from step 0:") == 1

        service.stop("serve", signal.SIGKILL)
        wait_until_gone(trainer)
        for checkpoint in service.home.rglob("checkpoint*"):
            checkpoint.write_bytes(checkpoint.read_bytes()[:1000])
        service.start("serve")
        service.wait_until_ready()
        training.assert_ends_whole(attempts=3)
        assert "checkpoint cannot be read" in training.log()
