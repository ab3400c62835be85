"""Registering, rescanning, merging and deleting datasets over HTTP."""

import pytest

from segcore.data.synthetic import write_shapes
from tests.service.refusals import assert_refused
from tests.services import unique


def names_by_id(dataset):
    return {entry["id"]: entry["name"] for entry in dataset["classes"]}


def test_a_name_and_a_path_give_a_report(service):
    name = unique("set")
    write_shapes(service.data_root / "two words" / name, count=10, test=2)
    reply = service.http.post("/v1/datasets", json={"name": name, "path": f"two words/{name}"})
    assert (reply.status_code, reply.json()["status"]) == (202, "scanning")
    dataset = service.scanned(name)
    assert (dataset["status"], dataset["samples"], dataset["splits"]) == (
        "ready",
        10,
        {"train": 8, "test": 2},
    )
    assert names_by_id(dataset) == {0: "background", 1: "disc", 2: "box"}
    assert sum(entry["pixels"] for entry in dataset["classes"]) == 10 * 96 * 96
    assert {"name": name, "path": f"two words/{name}"} in service.get("/v1/folders", path="two words")[
        "items"
    ]
    assert_refused(service.http.post("/v1/datasets", json={"name": name, "path": "."}), 409, "already exists")


@pytest.mark.parametrize(
    ("changes", "status", "cause"),
    [
        ({"path": "absent"}, 404, "not a folder"),
        ({"path": "x" * 300}, 404, "not a folder"),
        ({"path": ".."}, 422, "outside the data root"),
        ({"path": "a\0b"}, 422, "NUL"),
        ({"path": None}, 422, "either path"),
        ({"name": "two words"}, 422, "letters, digits"),
        ({"name": ".."}, 422, "letters, digits"),
        ({"colour": "red"}, 422, "colour: unknown field"),
        ({"threshold": 7}, 422, "threshold"),
        ({"class_map": {"a": "b"}}, 422, "merged"),
        ({"path": None, "merge": ["absent"]}, 404, "no dataset 'absent'"),
    ],
)
def test_a_bad_request_names_its_cause_and_changes_nothing(service, changes, status, cause):
    before = service.get("/v1/datasets")
    reply = service.http.post("/v1/datasets", json={"name": "refused", "path": "."} | changes)
    assert_refused(reply, status, cause)
    assert len(service.get("/v1/datasets")["items"]) == len(before["items"])


def test_a_body_that_is_not_json_is_explained(embedded):
    assert_refused(embedded.http.post("/v1/datasets", data={"name": "a"}), 422, "Content-Type")
    reply = embedded.http.post(
        "/v1/datasets", content="{'name'", headers={"Content-Type": "application/json"}
    )
    assert_refused(reply, 422, "not valid JSON")


def test_a_link_cannot_lead_out_of_the_data_root_even_if_made_later(service, tmp_path):
    write_shapes(tmp_path / "private", count=4, test=0)
    name = service.add_shapes(count=4, test=0)
    folder = service.data_root / name
    folder.rename(service.data_root / unique("moved"))
    folder.symlink_to(tmp_path / "private")
    for path in (name, str(tmp_path / "private")):
        reply = service.http.post("/v1/datasets", json={"name": "refused", "path": path})
        assert_refused(reply, 422, "outside the data root")
    assert name not in [entry["name"] for entry in service.get("/v1/folders", limit=1000)["items"]]
    service.call("PATCH", f"/v1/datasets/{name}", {})
    assert "outside the data root" in service.scanned(name)["error"]


def test_a_failed_scan_says_why_and_can_be_repeated(service):
    name = unique("set")
    (service.data_root / name).mkdir()
    failed = service.register(name)
    assert failed["status"] == "failed"
    assert failed["findings"][0]["message"] == failed["error"]
    job = {"kind": "train", "dataset": name, "model_name": "m"}
    assert_refused(service.http.post("/v1/jobs", json=job), 409, failed["error"])
    write_shapes(service.data_root / name, count=4, test=0)
    service.call("PATCH", f"/v1/datasets/{name}")
    assert service.scanned(name)["samples"] == 4


def test_options_accumulate_over_rescans(service):
    name = service.add_shapes(count=6, test=2)
    service.call("PATCH", f"/v1/datasets/{name}", {"rename": {"disc": "ball"}})
    service.call("PATCH", f"/v1/datasets/{name}", {"ignore_splits": True})
    dataset = service.scanned(name)
    assert "ball" in names_by_id(dataset).values()
    assert dataset["splits"] == {"train": 6}


def test_merging_and_deleting(service):
    sources = [service.add_shapes(count=4, test=0, seed=seed) for seed in (1, 2)]
    name = unique("merged")
    service.call(
        "POST",
        "/v1/datasets",
        {"name": name, "merge": sources, "class_map": {"box": "disc"}},
    )
    merged = service.scanned(name)
    assert (merged["samples"], set(names_by_id(merged).values())) == (8, {"background", "disc"})

    assert_refused(service.http.delete(f"/v1/datasets/{sources[0]}"), 409, name)
    files = sorted((service.data_root / sources[0]).rglob("*"))
    scans = len(list((service.home / "datasets").iterdir()))
    for doomed in (name, sources[0]):
        service.call("DELETE", f"/v1/datasets/{doomed}")
        assert_refused(service.http.get(f"/v1/datasets/{doomed}"), 404, doomed)
    assert sorted((service.data_root / sources[0]).rglob("*")) == files
    assert len(list((service.home / "datasets").iterdir())) == scans - 2


def test_pages_cover_a_list_once_newest_first(service):
    newest = [service.add_shapes(count=2, test=0) for _ in range(3)][::-1]
    page = service.get("/v1/datasets", limit=2)
    names = [item["name"] for item in page["items"]]
    while page["next"]:
        page = service.get("/v1/datasets", limit=2, cursor=page["next"])
        names += [item["name"] for item in page["items"]]
    assert names[:3] == newest
    assert names == [item["name"] for item in service.get("/v1/datasets", limit=1000)["items"]]
