import json
import signal
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import pytest
from PIL import Image

from segcore.data.model_labels import AGREEMENT
from segcore.data.synthetic import draw_shapes, write_shapes
from segcore.errors import InputError
from segserve.cli.options import parse_assignments
from segserve.cli.output import print_table
from tests.services import free_port, unique, wait_for
from tests.shared_jobs import BRIEFLY


def save_image(path, seed=0):
    image, truth = draw_shapes(seed=(7, seed))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path)
    return truth


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "segserve", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in modules
    assert not modules & {"torch", "numpy", "httpx", "sqlalchemy", "celery", "fastapi"}


def test_with_no_service_a_folder_anywhere_is_read_in_place(alone, tmp_path):
    write_shapes(tmp_path / "my shapes", count=6, test=0)
    dataset = alone.json("inspect", "../my shapes")
    assert (dataset["name"], dataset["origin"], dataset["samples"]) == ("my-shapes", "mounted", 6)


def test_a_backup_restores_keys_into_a_healthy_home(alone):
    alone.environment["SEGSERVE_DEVICE"] = "cpu"
    alone.run("keys", "create", "viewer")
    alone.run("backup", "saved.tar")
    alone.environment["SEGSERVE_HOME"] += "-restored"
    alone.run("restore", "saved.tar")
    assert [key["name"] for key in alone.json("keys")] == ["viewer"]

    doctor = alone.start("doctor", "--json", "--data-root", "absent")
    checks = {check["name"]: check["ok"] for check in json.loads(doctor.communicate()[0])}
    assert (doctor.returncode, checks["database"], checks["data root"]) == (1, True, False)


def test_inspect_reads_a_folder_in_place_and_sees_changes(beside, embedded):
    folder = embedded.data_root / unique("inspected")
    write_shapes(folder, count=8, test=2)
    assert "8 images (6 train, 2 test), 3 classes" in beside.run("inspect", folder)

    write_shapes(folder, count=10, test=2)
    dataset = beside.json("inspect", folder, "--option", 'rename={"disc": "ball"}')
    assert (dataset["name"], dataset["origin"], dataset["samples"]) == (folder.name, "mounted", 10)
    assert {info["name"] for info in dataset["classes"]} == {"background", "ball", "box"}


def test_folders_of_one_name_stay_apart(beside, embedded):
    name = unique("twin")
    for parent, count in (("first", 6), ("second", 7)):
        write_shapes(embedded.data_root / parent / name, count=count, test=0)
    first, second = (
        beside.json("inspect", embedded.data_root / parent / name) for parent in ("first", "second")
    )
    assert embedded.get(f"/v1/datasets/{first['name']}")["samples"] == 6
    assert second["samples"] == 7


def test_a_folder_that_the_service_cannot_see_is_uploaded(beside):
    write_shapes(beside.folder / "elsewhere", count=6, test=0)
    dataset = beside.json("inspect", "elsewhere")
    assert (dataset["origin"], dataset["samples"]) == ("upload", 6)


def test_segment_keeps_images_of_one_name_apart_and_passes_over_a_bad_one(beside, job):
    truths = {side: save_image(beside.folder / "in" / side / "a.png", seed) for seed, side in enumerate("lr")}
    (beside.folder / "in" / "broken.jpg").write_text("not an image")

    assert "broken.jpg" in beside.error("segment", job["model"]["name"], "in", "--format", "png", "-o", "out")
    for side, truth in truths.items():
        assert (np.asarray(Image.open(beside.folder / "out" / side / "a.mask.png")) == truth).mean() > 0.9


def test_tables_show_the_scores_that_the_api_gives(beside, job):
    miou = f"{job['metrics']['test']['miou']:.3f}"
    model = job["model"]["name"]
    for command, label in [
        (["jobs", "--limit", 1000], job["id"]),
        (["jobs", "show", job["id"]], "mean"),
        (["compare", job["id"]], job["id"]),
        (["models"], model),
        (["models", "show", model], "mean"),
    ]:
        assert any(line.startswith(label) and miou in line for line in beside.run(*command).splitlines())


def test_an_exported_bundle_can_be_imported_and_promoted(beside, job):
    file, name = beside.run("export", job["model"]["name"]).strip(), unique("copy")
    assert beside.json("models", "import", file, name)["metrics"]["test"] == job["metrics"]["test"]
    assert beside.json("models", "promote", name)["aliases"] == ["production"]


def test_a_model_is_exported_as_onnx(beside, job):
    file = beside.json("export", job["model"]["name"], "--format", "onnx")["file"]
    assert file == f"{job['model']['name']}-1.onnx"
    assert [output.name for output in onnx.load(beside.folder / file).graph.output] == ["mask", "logits"]


def test_a_models_masks_become_a_marked_dataset_that_trains(beside, job):
    name = unique("drafts")
    printed = beside.run("label", job["model"]["name"], name, "--output", "first.zip")
    assert f"{name}: 20 images (20 train), 3 classes, model-labelled" in printed
    assert beside.run("download", name).strip() == f"{name}.zip"
    for file in ("first.zip", f"{name}.zip"):
        assert "SegmentationClass/synthetic_000.png" in zipfile.ZipFile(beside.folder / file).namelist()

    write_shapes(beside.folder / "drawn", count=3, seed=5, test=0)
    printed = beside.run("train", name, "--recipe", "tiny", "--minutes", 0.01, "--test", "drawn")
    assert "test IoU" in printed
    assert f"Validation only: {AGREEMENT}" in printed


def test_a_job_on_tags_shows_tag_scores_and_what_is_unmeasured(beside, tag_job):
    printed, tags = beside.run("jobs", "show", tag_job["id"]), tag_job["metrics"]["val"]["tags"]
    assert ["mean", *(f"{tags[name]:.3f}" for name in ("precision", "recall", "aupr"))] in map(
        str.split, printed.splitlines()
    )
    assert "Mask quality is unmeasured" in printed
    assert "IoU" not in printed


def test_a_cancelled_job_is_resumed_to_its_end_and_has_a_log(beside, embedded, job):
    # The train worker is kept busy, so that the second job is still there to be cancelled.
    blocker = embedded.submit(dataset=job["dataset"], model_name="never", recipe="tiny", time_budget_s=600)
    embedded.wait_until(f"/v1/jobs/{blocker}", lambda one: one["status"] == "running")
    waiting = embedded.submit(dataset=job["dataset"], model_name=unique("resumed"), recipe=BRIEFLY)
    try:
        assert beside.json("jobs", "cancel", waiting)["id"] == waiting
    finally:
        embedded.call("POST", f"/v1/jobs/{blocker}/cancel")
    embedded.finished(waiting, "cancelled")
    assert beside.json("jobs", "resume", waiting)["model"]["version"] == 1
    log = embedded.http.get(f"/v1/jobs/{waiting}/logs").text
    assert beside.run("jobs", "logs", waiting).split() == log.split() != []


def test_interrupting_training_cancels_the_job(beside, embedded, job):
    name = unique("interrupted")
    process = beside.start("train", job["dataset"], "--name", name, "--recipe", "tiny", "--minutes", 2)
    (started,) = wait_for(
        lambda: [
            one
            for one in embedded.get("/v1/jobs", status="running")["items"]
            if one["request"].get("model_name") == name
        ]
    )
    process.send_signal(signal.SIGINT)
    errors = process.communicate()[1]
    assert process.returncode == 130
    assert f"segserve jobs resume {started['id']}" in errors
    assert embedded.get(f"/v1/jobs/{started['id']}")["status"] == "cancelled"


def test_a_named_key_works_by_url_until_it_is_revoked(alone, beside, embedded):
    name = unique("viewer")
    alone.environment |= {
        "SEGSERVE_URL": embedded.url,
        "SEGSERVE_API_KEY": beside.run("keys", "create", name),
    }
    assert isinstance(json.loads(alone.run("models", "--json")), list)
    beside.run("keys", "revoke", name)
    assert "revoked" in alone.error("models")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["train", "nowhere"], "neither a folder"),
        (["segment", "missing", "nothing.png"], "no file"),
        (["export", "missing"], "no model"),
        (["models", "--url", "127.0.0.1:8000"], "not a URL"),
    ],
)
def test_a_mistake_gets_one_line(beside, command, cause):
    assert cause in beside.error(*command)


def test_a_service_that_does_not_answer_is_named(beside):
    url = f"http://127.0.0.1:{free_port()}"
    assert f"no answer from {url}" in beside.error("jobs", "--url", url)


def test_assignments_are_json_or_text():
    parsed = parse_assignments(["batch=8", "layout=coco", 'ignore=["sky"]', "regex=a=b", "name=NaN"])
    assert parsed == {"batch": 8, "layout": "coco", "ignore": ["sky"], "regex": "a=b", "name": "NaN"}
    with pytest.raises(InputError, match="NAME=VALUE"):
        parse_assignments(["batch"])


def test_names_in_tables_stay_text(capsys):
    print_table(["class"], [["[red]:smile:\x1b[2J" + "x" * 200]])
    assert "[red]:smile: [2J" + "x" * 200 in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flag", "url", "mend"),
    [
        ("--broker-url", "redis://:secret/word@localhost:6379/0", "percent-encode"),
        ("--broker-url", "redis://:12/secret@localhost:6379/0", "percent-encode"),
        ("--broker-url", "redis://:secret;word@localhost:6379/0", "percent-encode"),
        ("--broker-url", "redis://:secret@localhost:6379?db=1", "only ssl_ options"),
        ("--database-url", "postgresql://me:secret@localhost:port/segserve", "postgresql://USER"),
    ],
)
def test_a_url_that_cannot_be_read_is_mended_without_showing_its_password(alone, flag, url, mend):
    line = alone.error("serve", "--port", 0, flag, url)
    assert mend in line
    assert "secret" not in line
