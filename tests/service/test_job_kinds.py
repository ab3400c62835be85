"""Folds, tuning, fine-tuning, evaluation and folder prediction."""

import io
import statistics
import zipfile
from contextlib import closing

import numpy as np
import pytest
from PIL import Image
from sqlalchemy import text

from segserve.backend import Backend
from segserve.settings import Settings
from tests.service.refusals import assert_refused
from tests.services import TINY, unique, wait_for


def download(service, job, name):
    [artifact] = [artifact for artifact in job["artifacts"] if artifact["name"] == name]
    return service.http.get(artifact["url"]).content


@pytest.fixture
def two_trainers(distributed):
    distributed.start("train-2")
    distributed.wait_until_ready()
    yield distributed
    distributed.stop("train-2")


def test_two_workers_share_the_folds_and_a_wrong_label_is_found(two_trainers):
    service = two_trainers
    name = service.add_shapes()
    mislabelled = service.data_root / name / "masks" / "synthetic_007.png"
    Image.fromarray(np.array([0, 2, 1], np.uint8)[np.asarray(Image.open(mislabelled))]).save(mislabelled)
    job_id = service.submit(kind="train", dataset=name, model_name=name, recipe=TINY, folds=3)

    def running_count():
        job = service.get(f"/v1/jobs/{job_id}")
        assert not job["finished_at"], job
        return [run["status"] for run in job["runs"]].count("running")

    wait_for(lambda: running_count() == 2)
    job = service.finished(job_id)
    scores = [run["metrics"]["miou"] for run in job["runs"]]
    assert [(run["fold"], run["attempt"]) for run in job["runs"]] == [(0, 1), (1, 1), (2, 1)]
    assert job["metrics"]["val"]["miou"] == pytest.approx(statistics.mean(scores))
    assert job["metrics"]["val"]["std"]["miou"] == pytest.approx(statistics.stdev(scores))
    assert job["result"]["suspect_labels"][0]["sample"].endswith("synthetic_007.png")
    assert len(download(service, job, "suspect_labels.csv").splitlines()) == 1 + 20
    assert service.get(f"/v1/models/{name}")["members"] == 3
    query = text(
        "SELECT avg(c.iou) FROM runs r JOIN fold_metrics f ON f.run_id = r.id "
        "JOIN class_metrics c ON c.fold_metrics_id = f.id WHERE r.job_id = :job "
        "GROUP BY r.fold ORDER BY r.fold"
    )
    with closing(Backend(Settings(**service.settings))) as backend, backend.read() as session:
        assert session.scalars(query, {"job": job_id}).all() == pytest.approx(scores)


def test_tuning_prunes_hopeless_trials_and_its_best_recipe_trains_in_one_call(embedded):
    dataset, other = embedded.add_shapes(), embedded.add_shapes(count=5, test=0, seed=9)
    # With this seed the hopeless rate comes third, when there are two trials to judge it by.
    space = {"learning_rate": [0.02, 1e-7]}
    job_id = embedded.submit(kind="tune", dataset=dataset, trials=3, seed=4, recipe=TINY, space=space)
    assert_refused(
        embedded.http.post(f"/v1/jobs/{job_id}/train", json={"model_name": "m"}), 409, "best recipe"
    )
    job = embedded.finished(job_id)
    outcomes = [(run["params"]["learning_rate"], run["status"]) for run in job["runs"]]
    assert outcomes == [(0.02, "succeeded"), (0.02, "succeeded"), (1e-7, "pruned")]
    assert job["result"]["best_params"] == {"learning_rate": 0.02}
    assert job["metrics"]["val"]["miou"] == max(
        run["metrics"]["miou"] for run in job["runs"] if run["metrics"]
    )
    assert (job["metrics"]["test"], job["model"]) == (None, None)

    choices = {"model_name": unique("tuned"), "test_dataset": other}
    trained = embedded.finished(embedded.call("POST", f"/v1/jobs/{job_id}/train", choices)["id"])
    assert trained["request"]["recipe"] == job["result"]["best_recipe"]
    assert len(download(embedded, trained, "test_scores.csv").splitlines()) == 1 + 5


def test_fine_tuning_starts_from_the_named_weights(embedded, trained_on):
    parent = trained_on(embedded)
    barely = TINY | {"learning_rate": 1e-7, "steps": 1}
    job = embedded.train(parent["dataset"], recipe=barely, init_from=f"{parent['model']['name']}:1")
    assert job["metrics"]["test"]["miou"] == pytest.approx(parent["metrics"]["test"]["miou"], abs=0.1)


def test_evaluation_repeats_the_training_jobs_test_score(service, trained_job, trained_model):
    request = {"kind": "evaluate", "model": trained_model, "dataset": trained_job["dataset"]}
    job = service.finished(service.submit(**request))
    assert job["metrics"]["test"]["miou"] == pytest.approx(trained_job["metrics"]["test"]["miou"], abs=1e-6)
    assert len(download(service, job, "scores.csv").splitlines()) == 1 + 4
    assert "no val split" in service.finished(service.submit(**request, split="val"), "failed")["error"]


def test_a_folder_becomes_an_archive_despite_a_bad_file(service, trained_model):
    folder = service.data_root / unique("photos")
    (folder / "day 1").mkdir(parents=True)
    Image.new("RGB", (50, 30)).save(folder / "day 1" / "good.jpg")
    (folder / "bad.png").write_text("not a picture")
    request = {"kind": "predict", "model": trained_model, "path": folder.name}
    job = service.finished(service.submit(**request))
    assert (job["result"]["images"], list(job["result"]["failed"])) == (1, ["bad.png"])
    archive = zipfile.ZipFile(io.BytesIO(download(service, job, "predictions.zip")))
    assert Image.open(archive.open("day 1/good.png")).size == (50, 30)
    for changes, cause in [
        ({"path": ".."}, "outside the data root"),
        ({"format": "gif"}, "geojson"),
        ({"options": {"ensemble": True}}, "folds"),
    ]:
        assert_refused(service.http.post("/v1/jobs", json=request | changes), 422, cause)
