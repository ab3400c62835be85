"""The service opens no outside connection, fetches no URL that a request names, and reads no pickle."""

import io
import json
import os
import pickle
import ssl
import subprocess
import sys
import zipfile

import kombu
import pytest

from segserve.queue import STEP_TASK, celery_app
from segserve.settings import Settings
from tests.data.trees import photo, write
from tests.programs import in_namespace
from tests.service.refusals import assert_refused
from tests.service.web import refusing_site
from tests.services import free_port, unique, wait_for


def test_scanning_training_compiling_and_serving_attempt_no_connection(tmp_path, pytestconfig):
    # Libraries hold their telemetry back when they see CI or pytest, which would hide a fault.
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "OMP_NUM_THREADS": "1"}
    command = [*in_namespace("net"), sys.executable, "-m", "tests.service.isolated_tour", tmp_path]
    tour = subprocess.run(command, env=environment, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert tour.returncode == 0, tour.stderr
    counts = json.loads(tour.stdout)
    assert counts["control"] == 2
    assert counts["engines"] > 0
    assert counts["attempts"] == 0


def test_a_url_in_a_request_or_an_annotation_is_never_fetched(embedded):
    name = unique("urls")
    with refusing_site() as (url, asked):
        images = [{"id": 0, "file_name": "0.png"}, {"id": 1, "file_name": f"{url}/1.png", "coco_url": url}]
        drawn = [{"image_id": 0, "category_id": 1, "segmentation": [[1, 1, 9, 1, 9, 9]]}]
        coco = {"images": images, "categories": [{"id": 1, "name": "a"}], "annotations": drawn}
        write(embedded.data_root / name, {"0.png": photo(0), "coco.json": coco})
        assert embedded.register(name)["samples"] == 1
        assert_refused(embedded.http.post("/v1/datasets", json={"name": "url", "path": url}), 404)
        job = {"kind": "train", "dataset": name, "model_name": name}
        for encoder in (url, "hf-hub:someone/model", "local-dir:/weights", "../weights"):
            reply = embedded.http.post("/v1/jobs", json=job | {"recipe": {"encoder": encoder}})
            assert_refused(reply, 422, "encoder")
        assert_refused(embedded.http.post("/v1/jobs", json=job | {"init_from": url}), 422, "init_from")
    assert not asked


class Marker:
    """Makes a folder if it is ever unpickled."""

    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (str(self.folder),)


def test_a_pickle_is_never_read_from_an_upload_or_a_message(distributed, tmp_path):
    marker = Marker(tmp_path / "unpickled")
    torch_file = io.BytesIO()
    with zipfile.ZipFile(torch_file, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(marker))
    for body in (pickle.dumps(marker), torch_file.getvalue()):
        assert_refused(distributed.http.post("/v1/models/pickled/versions", content=body), 422, "not a model")

    with kombu.Connection(distributed.settings["broker_url"]) as connection:
        headers = {"task": STEP_TASK, "id": "pickled"}
        body = ([marker], {}, {})
        connection.Producer().publish(body, routing_key="data", serializer="pickle", headers=headers)
    wait_for(lambda: "ContentDisallowed" in (distributed.folder / "data.log").read_text(), 60)
    assert not marker.folder.exists()


@pytest.mark.parametrize(
    ("query", "checks"), [("", ssl.CERT_REQUIRED), ("?ssl_cert_reqs=none", ssl.CERT_NONE)]
)
def test_the_broker_is_the_configured_one_and_its_certificate_is_checked(monkeypatch, query, checks):
    port = free_port()
    monkeypatch.setenv("CELERY_BROKER_URL", "memory://other")
    monkeypatch.setenv("CELERY_RESULT_BACKEND", "cache+memory://")
    app = celery_app(Settings(broker_url=f"rediss://127.0.0.1:{port}/0{query}"))
    for connection in (app.connection_for_read(), app.connection_for_write()):
        assert (connection.port, connection.ssl) == (port, {"ssl_cert_reqs": checks})
    assert type(app.backend).__name__ == "DisabledBackend"
