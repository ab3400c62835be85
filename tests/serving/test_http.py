import io
import json
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import psutil
import pytest

from segcore.inference.formats import FORMATS, formats_of
from segcore.inference.options import PredictOptions
from segcore.inference.rendering import render
from tests.services import TINY, unique, wait_for
from tests.serving.models import CLASSES, IMAGE, as_array, as_file, scene, segment, write_model


def test_every_format_is_what_the_library_gives(service, install, bundle, predictor):
    name = install(service, bundle)
    for format in formats_of(predictor.manifest):
        reply = segment(service, name, format=format)
        assert reply.headers["content-type"] == FORMATS[format].media_type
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


def test_the_embedded_trainer_yields_to_requests(embedded, install):
    name, server = install(embedded), psutil.Process(embedded.processes["serve"].pid)
    recipe = TINY | {"steps": 1_000_000}
    job = embedded.submit(kind="train", dataset=embedded.add_shapes(), model_name=name, recipe=recipe)
    try:
        wait_for(lambda: any(child.nice() > server.nice() for child in server.children()), 120, embedded.logs)
        assert segment(embedded, name).status_code == 200
    finally:
        embedded.call("POST", f"/v1/jobs/{job}/cancel")
        embedded.finished(job, "cancelled")
