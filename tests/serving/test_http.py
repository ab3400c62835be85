import io
import json
import shutil
import signal
import socket
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import onnx
import pytest
import redis

from segcore.inference.formats import FORMATS
from segcore.inference.options import PredictOptions
from segcore.inference.rendering import render
from segserve.artifacts import keep_bundle
from segserve.backend import Backend
from segserve.settings import Settings
from segserve.store import models
from tests.services import Redis, distributed_service, unique, wait_for
from tests.serving.models import CLASSES, as_array, as_file, scene, write_model

IMAGE = as_file(scene((120, 80))[0])


@pytest.fixture
def install(predictor, engine_dir, tmp_path):
    """Adds a version as a job would, which is seconds quicker than an upload's checks."""

    def install(service, bundle=None, name=None, **fields):
        name, copy = name or unique("model"), service.home / "scratch" / unique("bundle")
        shutil.copy(bundle or write_model(tmp_path / "bundle", **fields), copy)
        shutil.copytree(engine_dir, service.home / "engines", dirs_exist_ok=True)
        with closing(Backend(Settings(**service.settings))) as backend, backend.write() as session:
            models.add_version(session, name, keep_bundle(backend.home, copy))
        return name

    return install


def segment(service, ref, image=IMAGE, **query):
    return service.http.post(f"/v1/models/{ref}/segment", content=image, params=query)


def test_every_format_is_what_the_library_gives(service, install, bundle, predictor):
    name = install(service, bundle)
    for format, described in FORMATS.items():
        reply = segment(service, name, format=format)
        assert reply.headers["content-type"] == described.media_type
        assert reply.content == render(predictor, IMAGE, format).content
    assert (reply.headers["x-model"], reply.headers["x-precision"]) == (f"{name}:1", "float")
    stages = dict(part.split(";dur=") for part in reply.headers["server-timing"].split(", "))
    assert list(stages) == ["receive", "queue", "decode", "resize", "network", "upsample", "encode", "total"]
    assert sum(map(float, stages.values())) == pytest.approx(2 * float(stages["total"]), abs=0.1)


def test_a_form_and_options_reach_the_predictor(service, install, bundle, predictor):
    options = {"flip": True, "ensemble": True, "min_area": 500}
    expected = predictor.predict(IMAGE, PredictOptions(**options))
    reply = service.http.post(
        f"/v1/models/{install(service, bundle)}/segment",
        files={"image": ("사진.png", IMAGE)},
        params=options | {"format": "probabilities"},
    )
    assert np.array_equal(np.load(io.BytesIO(reply.content))["probabilities"], expected.probabilities)


def test_thresholds_apply_to_overlapping_classes(embedded, install):
    extra = CLASSES[0].model_copy(update={"id": 9, "name": "nothing"})
    name = install(embedded, classes=[extra, *CLASSES], overlapping=True)

    def areas(*thresholds):
        return [
            entry["area"]
            for entry in segment(embedded, name, format="json", threshold=thresholds).json()["classes"]
        ]

    usual, changed = areas(), areas("disc:0.001", "5:0.999")
    assert changed[0] == usual[0] and changed[1] > usual[1] and changed[2] < usual[2]


def test_a_test_image_gets_the_mask_that_was_scored(service, trained_job):
    folder, name = service.data_root / trained_job["dataset"], trained_job["model"]["name"]
    joint = np.zeros((3, 3), int)
    for file in (folder / "test.txt").read_text().split():
        mask = as_array(segment(service, name, (folder / "images" / file).read_bytes()).content)
        np.add.at(joint, (as_array((folder / "masks" / file).read_bytes()), mask), 1)
    assert joint.tolist() == trained_job["metrics"]["test"]["confusion"]


HUGE_HEADER = b"P5 20000 20000 255 "


@pytest.mark.parametrize(
    ("request_parts", "status", "message"),
    [
        ({"content": b""}, 422, "no image"),
        ({"content": b"hello"}, 422, "not a readable image"),
        ({"content": IMAGE[:300]}, 422, "truncated"),
        ({"content": HUGE_HEADER}, 413, "150 megapixels"),
        ({"files": {"file": IMAGE}}, 422, "no file named 'image'"),
        ({"files": [("image", IMAGE), ("image", IMAGE)]}, 422, "send one file"),
        ({"files": {"image": IMAGE}, "data": {"format": "json"}}, 422, "query string"),
        ({"content": IMAGE, "headers": {"content-type": "multipart/form-data; boundary=x"}}, 422, "form"),
        ({"content": IMAGE, "params": {"format": "gif"}}, 422, "Choose from: png"),
        ({"content": IMAGE, "params": {"formt": "json"}}, 422, "formt"),
        ({"content": IMAGE, "params": {"min_area": -1}}, 422, "min_area"),
        ({"content": IMAGE, "params": {"ensemble": True}}, 422, "single network"),
        ({"content": IMAGE, "params": {"threshold": "disc:nan"}}, 422, "not a threshold"),
        ({"content": IMAGE, "params": {"threshold": "disc:0.4"}}, 422, "overlapping"),
    ],
)
def test_a_bad_request_is_told_why(embedded, install, request_parts, status, message):
    reply = embedded.http.post(f"/v1/models/{install(embedded)}/segment", **request_parts)
    assert (reply.status_code, message in reply.json()["detail"]) == (status, True), reply.text


def test_each_reply_is_its_own_while_an_alias_moves(service, install, predictor):
    name = install(service)
    install(service, name=name, classes=[info.model_copy(update={"id": info.id + 10}) for info in CLASSES])
    moved_enough = threading.Event()

    def client(seed):
        image, versions = as_file(scene((60 + seed, 50), seed)[0]), set()
        while not moved_enough.is_set() or len(versions) < 2:
            reply = segment(service, name, image)
            assert reply.status_code == 200, reply.text
            version = int(reply.headers["x-model"].partition(":")[2])
            assert np.array_equal(as_array(reply.content), predictor.predict(image).mask + 10 * (version - 1))
            versions.add(version)

    with ThreadPoolExecutor(8) as pool:
        clients, moves = [pool.submit(client, seed) for seed in range(8)], 0
        while not all(running.done() for running in clients):
            moves += 1
            service.call("PUT", f"/v1/models/{name}/aliases/production", {"version": 1 + moves % 2})
            if moves == 20:
                moved_enough.set()
        for running in clients:
            running.result()


def test_a_bundle_moves_to_another_server(embedded, distributed, install):
    name = install(embedded)
    download = embedded.http.get(f"/v1/models/{name}/bundle")
    assert f"{name}-1.segserve" in download.headers["content-disposition"]
    refused = distributed.http.post(f"/v1/models/{name}/versions", content=download.content[:-100])
    assert (refused.status_code, "damaged" in refused.json()["detail"]) == (422, True)
    assert segment(distributed, name).status_code == 404

    uploaded = distributed.call("POST", f"/v1/models/{name}/versions", content=download.content)
    assert (uploaded["version"], uploaded["sha256"]) == (1, embedded.get(f"/v1/models/{name}")["sha256"])
    assert segment(distributed, name).content == segment(embedded, name).content


def test_an_upload_whose_weights_do_not_fit_changes_nothing(embedded, tmp_path):
    content = write_model(tmp_path / "bundle", classes=CLASSES[:2]).read_bytes()
    reply = embedded.http.post("/v1/models/misfit/versions", content=content)
    assert (reply.status_code, "do not fit" in reply.json()["detail"]) == (422, True)
    assert embedded.http.get("/v1/models/misfit").status_code == 404


def test_onnx_is_exported_over_http(embedded, install):
    exported = onnx.load_from_string(embedded.http.get(f"/v1/models/{install(embedded)}/onnx").content)
    assert [value.name for value in exported.graph.output] == ["mask", "logits"]


def test_a_folder_is_segmented_as_a_job(embedded, install):
    name, folder = install(embedded), embedded.data_root / unique("photos")
    folder.mkdir()
    (folder / "good.png").write_bytes(IMAGE)
    (folder / "bad.png").write_bytes(IMAGE[:200])
    job = embedded.finished(embedded.submit(kind="predict", model=name, path=folder.name, format="json"))
    (artifact,) = [entry for entry in job["artifacts"] if entry["name"] == "predictions.zip"]
    archive = zipfile.ZipFile(io.BytesIO(embedded.http.get(artifact["url"]).content))
    assert json.loads(archive.read("good.json")) == segment(embedded, name, format="json").json()
    assert "bad.png" in archive.read("report.csv").decode()


class TestUnderStrain:
    """A small service of its own, whose worker and broker the tests may stop."""

    @pytest.fixture(scope="class")
    def broker(self):
        with Redis() as server:
            yield server

    @pytest.fixture(scope="class")
    def strained(self, tmp_path_factory, postgres, broker):
        limits = {"max_queued_requests": 2, "max_queued_bytes": 100_000, "segment_timeout_s": 6}
        folder, database = tmp_path_factory.mktemp("strained"), postgres.new_database()
        with distributed_service(folder, database, broker.url, ("api", "infer"), **limits) as service:
            yield service

    @pytest.fixture
    def keys(self, broker):
        with redis.Redis.from_url(broker.url) as client:
            yield lambda: client.keys("segserve:*")

    @pytest.fixture
    def frozen(self, strained):
        """Holds the worker still, so that requests pile up. Calling it lets the worker go on."""
        worker = strained.processes["infer"]
        worker.send_signal(signal.SIGSTOP)
        yield lambda: worker.send_signal(signal.SIGCONT)
        worker.send_signal(signal.SIGCONT)

    @pytest.mark.parametrize(
        ("waiting", "image"), [(2, IMAGE), (1, IMAGE + bytes(90_000))], ids=["count", "bytes"]
    )
    def test_a_full_queue_answers_429(self, strained, install, keys, frozen, waiting, image):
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

    def test_an_abandoned_request_is_not_computed(self, strained, install, keys, frozen):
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

    def test_an_image_that_would_time_out_is_pointed_to_a_job(self, strained, install):
        name = install(strained, preprocessing={"scale": 1, "window": 32})
        assert segment(strained, name).status_code == 200
        reply = segment(strained, name, as_file(np.zeros((7000, 7000), np.uint8)), flip=True)
        assert (reply.status_code, "kind 'predict'" in reply.json()["detail"]) == (413, True)

    def test_a_full_broker_answers_429(self, strained, install, broker):
        name = install(strained)
        with redis.Redis.from_url(broker.url) as client:
            client.config_set("maxmemory", 1)
            refused = segment(strained, name)
            client.config_set("maxmemory", 0)
        assert refused.status_code == 429
        assert segment(strained, name).status_code == 200

    def test_serving_resumes_after_the_broker_restarts(self, strained, install, broker):
        name = install(strained)
        broker.stop()
        refused = segment(strained, name)
        broker.start()
        assert (refused.status_code, "unreachable" in refused.json()["detail"]) == (503, True)
        wait_for(lambda: segment(strained, name).status_code == 200, 40, strained.logs)

    def test_with_no_worker_the_answer_is_503(self, strained, install):
        name = install(strained)
        strained.stop("infer")
        reply = segment(strained, name)
        assert (reply.status_code, "no infer worker" in reply.json()["detail"]) == (503, True)
