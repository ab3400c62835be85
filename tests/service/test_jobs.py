"""A training job from submission to model, in both set-ups."""

import csv
import hashlib
import json
import shutil

import psutil
import pytest

from segcore.data.synthetic import write_shapes
from tests.service.refusals import assert_refused
from tests.services import TINY, unique, wait_for


def events_of(service, job_id, **headers):
    blocks = service.http.get(f"/v1/jobs/{job_id}/events", headers=headers).text.strip().split("\n\n")
    return [dict(line.split(": ", 1) for line in block.splitlines()) for block in blocks]


def trainers(service):
    worker = service.processes.get("train") or service.processes["serve"]
    return psutil.Process(worker.pid).children()


def test_a_finished_job_reports_its_scores_and_its_model(service, trained_job):
    assert (trained_job["progress"], trained_job["error"], trained_job["model"]["version"]) == (1, None, 1)
    assert (
        trained_job["dataset_fingerprint"]
        == service.get(f"/v1/datasets/{trained_job['dataset']}")["fingerprint"]
    )
    test = trained_job["metrics"]["test"]
    assert test["miou"] > 0.6
    model = service.get(f"/v1/models/{trained_job['model']['name']}")
    assert model["metrics"]["test"] == test
    assert [entry["name"] for entry in model["classes"]] == [entry["name"] for entry in test["per_class"]]
    assert "overlay" in model["formats"]


def test_a_run_has_its_recipe_history_and_checksummed_artifacts(service, trained_job):
    run = service.get(f"/v1/runs/{trained_job['runs'][0]['id']}")
    assert run["recipe"]["encoder"]
    assert [epoch["epoch"] for epoch in run["history"]] == [1, 2, 3]
    assert service.http.get(f"/v1/runs/{run['id']}/preview").content.startswith(b"\x89PNG")
    files = {}
    for artifact in run["artifacts"] + trained_job["artifacts"]:
        files[artifact["name"]] = service.http.get(artifact["url"]).content
        assert hashlib.sha256(files[artifact["name"]]).hexdigest() == artifact["sha256"]
    assert {"curves.png", "test_scores.csv", "suspect_labels.csv"} <= set(files)
    splits = json.loads(files["splits.json"])
    assert len(splits["test"]) == 4
    assert len({*splits["test"], *splits["folds"][0]["train"], *splits["folds"][0]["val"]}) == 24


def test_events_replay_the_epochs_and_end_with_the_job(service, trained_job):
    events = events_of(service, trained_job["id"])
    assert [event["event"] for event in events] == ["epoch"] * 3 + ["job"]
    assert json.loads(events[-1]["data"])["status"] == "succeeded"
    assert events_of(service, trained_job["id"], **{"Last-Event-ID": events[1]["id"]}) == events[2:]


def test_the_log_can_be_followed(service, trained_job):
    path = f"/v1/jobs/{trained_job['id']}/logs"
    log = service.http.get(path)
    assert f"job_id={trained_job['id']}" in log.text
    assert service.http.get(path, params={"offset": log.headers["x-next-offset"]}).text == ""


def test_a_finished_job_can_be_neither_cancelled_nor_resumed(service, trained_job):
    for action in ("cancel", "resume"):
        assert_refused(service.http.post(f"/v1/jobs/{trained_job['id']}/{action}"), 409, "succeeded")


def test_jobs_are_compared_as_json_and_as_csv(service, trained_job):
    service.call("PATCH", f"/v1/jobs/{trained_job['id']}", {"description": "=1+1"})
    [row] = service.get("/v1/comparison", jobs=trained_job["id"])["items"]
    assert row["test_miou"] == trained_job["metrics"]["test"]["miou"]
    assert min(row["parameters"], row["training_s"], row["latency_ms"]) > 0
    text = service.http.get("/v1/comparison", params={"jobs": trained_job["id"], "format": "csv"}).text
    [cells] = csv.DictReader(text.splitlines())
    assert (float(cells["test_miou"]), cells["description"]) == (row["test_miou"], "'=1+1")


def test_an_alias_protects_its_version(service, trained_model):
    path, alias = f"/v1/models/{trained_model}", unique("alias")
    assert alias in service.call("PUT", f"{path}/aliases/{alias}", {"version": 1})["aliases"]
    assert service.get(f"{path}@{alias}")["version"] == 1
    assert_refused(service.http.delete(f"{path}:1"), 409, "alias")
    assert_refused(service.http.put(f"{path}/aliases/{alias}", json={"version": 99}), 404, "version 99")
    assert_refused(service.http.put(f"{path}/aliases/latest", json={"version": 1}), 422, "newest")
    service.call("DELETE", f"{path}/aliases/{alias}")
    assert_refused(service.http.get(f"{path}@{alias}"), 404, alias)


@pytest.mark.parametrize(
    ("changes", "status", "cause"),
    [
        ({"kind": "paint"}, 422, "train, tune, evaluate, predict or label"),
        ({"dataset": "absent"}, 404, "no dataset 'absent'"),
        ({"test_dataset": "absent"}, 404, "no dataset 'absent'"),
        ({"init_from": "absent:1"}, 404, "no model 'absent'"),
        ({"init_from": "a:b"}, 422, "name:3"),
        ({"model_name": "a/b"}, 422, "model_name"),
        ({"recipe": "best"}, 422, "unet-vgg16"),
        ({"recipe": {"batch": 0}}, 422, "recipe.batch"),
        ({"epochs": 3}, 422, "epochs: unknown field"),
        ({"folds": 1}, 422, "folds"),
        ({"time_budget_s": 0}, 422, "time_budget_s"),
    ],
)
def test_a_bad_request_names_its_cause_and_queues_nothing(service, trained_job, changes, status, cause):
    newest = service.get("/v1/jobs", limit=1)["items"][0]["id"]
    request = {"kind": "train", "dataset": trained_job["dataset"], "model_name": "refused"} | changes
    assert_refused(service.http.post("/v1/jobs", json=request), status, cause)
    assert service.get("/v1/jobs", limit=1)["items"][0]["id"] == newest


def test_a_dataset_of_tags_is_refused_for_tuning(embedded):
    name = unique("tags")
    folder = embedded.data_root / name
    write_shapes(folder, count=6, test=0)
    shutil.rmtree(folder / "masks")
    (folder / "classes.txt").unlink()
    rows = [f"synthetic_00{number}.png,{'disc' if number % 2 else 'box'}" for number in range(6)]
    (folder / "tags.csv").write_text("\n".join(["image,tags", *rows]))
    assert embedded.register(name)["kind"] == "tags"
    reply = embedded.http.post("/v1/jobs", json={"kind": "tune", "dataset": name, "trials": 1})
    assert_refused(reply, 422, "tags but no masks")


def test_an_idempotency_key_makes_resubmitting_safe(service):
    request = {
        "kind": "train",
        "dataset": service.add_shapes(count=4, test=0),
        "model_name": "m",
        "folds": 20,
    }
    headers = {"Idempotency-Key": unique("request")}
    first, again = (service.call("POST", "/v1/jobs", request, headers=headers)["id"] for _ in range(2))
    assert first == again
    reply = service.http.post("/v1/jobs", json=request | {"seed": 1}, headers=headers)
    assert_refused(reply, 409, "different request")
    assert "20" in service.finished(first, "failed")["error"]


def test_a_job_rescans_a_changed_folder_is_cancelled_resumed_and_deleted(service):
    name = service.add_shapes(count=12)
    stale = service.get(f"/v1/datasets/{name}")["fingerprint"]
    write_shapes(service.data_root / name, count=16)
    # Counted in steps: on a busy machine a short budget is spent before the cancel arrives.
    recipe = TINY | {"epochs": 6, "steps": 240}
    job_id = service.submit(dataset=name, model_name=name, recipe=recipe, time_budget_s=200)
    path = f"/v1/jobs/{job_id}"
    job = service.wait_until(path, lambda job: job["seconds"] > 0)
    dataset = service.get(f"/v1/datasets/{name}")
    assert dataset["samples"] == 16
    assert job["dataset_fingerprint"] == dataset["fingerprint"] != stale
    assert (job["status"], len(trainers(service))) == ("running", 1)
    for resource in (path, f"/v1/datasets/{name}"):
        assert_refused(service.http.delete(resource), 409, job_id)

    service.call("POST", f"{path}/cancel")
    cancelled = service.finished(job_id, "cancelled")
    wait_for(lambda: not trainers(service), 10)
    assert (cancelled["model"], cancelled["runs"][0]["status"]) == (None, "cancelled")

    service.call("POST", f"{path}/resume")
    [run] = service.finished(job_id)["runs"]
    epochs = [epoch["epoch"] for epoch in service.get(f"/v1/runs/{run['id']}")["history"]]
    assert epochs == list(range(1, len(epochs) + 1))
    assert service.http.get(f"{path}/logs").text.count("from step 0:") == 1

    service.call("DELETE", path)
    assert_refused(service.http.get(f"/v1/runs/{run['id']}"), 404)
    assert not (service.home / "jobs" / job_id).exists()
    assert service.get(f"/v1/models/{name}")["job_id"] is None
    bundles = len(list((service.home / "models").iterdir()))
    service.call("DELETE", f"/v1/models/{name}:1")
    assert name not in [model["name"] for model in service.get("/v1/models")["items"]]
    assert len(list((service.home / "models").iterdir())) == bundles - 1
