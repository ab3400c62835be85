"""A small service of its own, whose worker and broker the tests may stop."""

import asyncio
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import redis

from segcore.inference.options import PredictOptions
from segserve.backend import Backend
from segserve.errors import Busy
from segserve.exchange import Outcome, Reply, SegmentRequest, open_exchange
from segserve.settings import Settings
from tests.services import Redis, distributed_service, wait_for
from tests.serving.models import IMAGE, as_file, segment


@pytest.fixture(scope="module")
def broker():
    with Redis() as server:
        yield server


@pytest.fixture(scope="module")
def strained(tmp_path_factory, postgres, broker):
    limits = {"max_queued_requests": 2, "max_queued_bytes": 100_000, "segment_timeout_s": 6}
    folder, database = tmp_path_factory.mktemp("strained"), postgres.new_database()
    with distributed_service(folder, database, broker.url, ("api", "infer"), **limits) as service:
        yield service


@pytest.fixture
def keys(broker):
    with redis.Redis.from_url(broker.url) as client:
        yield lambda: client.keys("segserve:*")


@pytest.fixture
def frozen(strained):
    """Holds the worker still, so that requests pile up. Calling it lets the worker go on."""
    worker = strained.processes["infer"]
    worker.send_signal(signal.SIGSTOP)
    yield lambda: worker.send_signal(signal.SIGCONT)
    worker.send_signal(signal.SIGCONT)


@pytest.mark.parametrize(
    ("waiting", "image"), [(2, IMAGE), (1, IMAGE + bytes(90_000))], ids=["count", "bytes"]
)
def test_a_full_queue_answers_429(strained, install, keys, frozen, waiting, image):
    name = install(strained)
    with ThreadPoolExecutor(2) as pool:
        queued = [pool.submit(segment, strained, name) for _ in range(waiting)]
        wait_for(lambda: len(keys()) == waiting)
        refused = segment(strained, name, image)
        frozen()
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
    assert [reply.result().status_code for reply in queued] == [200] * waiting
    assert segment(strained, name, image).status_code == 200
    assert keys() == []


def test_an_abandoned_request_is_not_computed(strained, install, keys, frozen):
    head = (
        f"POST /v1/models/{install(strained)}/segment HTTP/1.1\r\nHost: localhost\r\n"
        f"Authorization: Bearer {strained.key}\r\nContent-Length: {len(IMAGE)}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", strained.port)) as client:
        client.sendall(head.encode() + IMAGE)
        request_id = wait_for(keys)[0].decode().rpartition(":")[2]
    wait_for(lambda: not keys(), timeout=4)
    frozen()
    wait_for(lambda: f"{request_id} was abandoned" in strained.logs(), 20, strained.logs)
    assert keys() == []


def test_an_image_that_would_time_out_is_pointed_to_a_job(strained, install):
    name = install(strained, preprocessing={"scale": 1, "window": 32})
    assert segment(strained, name).status_code == 200
    reply = segment(strained, name, as_file(np.zeros((7000, 7000), np.uint8)), flip=True)
    assert (reply.status_code, "kind 'predict'" in reply.json()["detail"]) == (413, True)


def test_a_full_broker_answers_429(strained, install, broker):
    name = install(strained)
    with redis.Redis.from_url(broker.url) as client:
        client.config_set("maxmemory", 1)
        refused = segment(strained, name)
        client.config_set("maxmemory", 0)
    assert refused.status_code == 429
    assert segment(strained, name).status_code == 200


def test_a_refusal_names_no_command_so_that_no_image_is_turned_into_text(strained, broker):
    async def refusals(exchange):
        request = SegmentRequest(id="full", version_id="none", format="png", options=PredictOptions())
        with pytest.raises(Busy) as of_image:
            await exchange.submit(request, IMAGE)
        with pytest.raises(Busy) as of_reply:
            exchange.answer(request.id, Reply(Outcome(), IMAGE))
        await exchange.close()
        return [str(one.value.__cause__) for one in (of_image, of_reply)]

    with (
        redis.Redis.from_url(broker.url) as client,
        closing(Backend(Settings(**strained.settings))) as backend,
    ):
        client.config_set("maxmemory", 1)
        try:
            # On a thread of its own, since a browser's event loop may be running on this one.
            with ThreadPoolExecutor(1) as pool:
                causes = pool.submit(asyncio.run, refusals(open_exchange(backend))).result()
        finally:
            client.config_set("maxmemory", 0)
    assert all("maxmemory" in cause and "segserve:" not in cause for cause in causes), causes


def test_serving_resumes_after_the_broker_restarts(strained, install, broker):
    name = install(strained)
    broker.stop()
    refused = segment(strained, name)
    broker.start()
    assert (refused.status_code, "unreachable" in refused.json()["detail"]) == (503, True)
    wait_for(lambda: segment(strained, name).status_code == 200, 40, strained.logs)


def test_with_no_worker_the_answer_is_503(strained, install):
    name = install(strained)
    strained.stop("infer")
    reply = segment(strained, name)
    assert (reply.status_code, "no infer worker" in reply.json()["detail"]) == (503, True)
