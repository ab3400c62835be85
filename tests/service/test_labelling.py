"""A model's masks saved as a dataset."""

import io
import json
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image
from segserve.api.schemas.jobs import JobMetrics
from sqlalchemy import select

from benchmarks.scale_home import fill
from segcore.classes import ClassInfo
from segcore.data import DatasetOptions, load_labels, merge_datasets, scan_dataset
from segcore.data.model_labels import AGREEMENT, agreement_note
from segcore.data.synthetic import draw_shapes, write_shapes
from segcore.errors import InputError
from segcore.inference.labelling import samples_to_label, write_labelled
from segcore.inference.predictor import Predictor
from segcore.metrics import Metrics
from segserve.errors import Conflict
from segserve.store import jobs
from segserve.store.tables import Dataset, Job
from tests.service.refusals import assert_refused
from tests.services import unique


@pytest.fixture(scope="module")
def trained(embedded, trained_on):
    return trained_on(embedded)


@pytest.fixture(scope="module")
def labelled(embedded, trained):
    job = embedded.finished(
        embedded.submit(kind="label", model=trained["model"]["name"], name=unique("drafts"))
    )
    assert job["dataset"] == trained["dataset"]
    return embedded.scanned(job["result"]["dataset"])


@pytest.fixture
def predictor(embedded, trained, tmp_path):
    bundle = tmp_path / "model.segserve"
    bundle.write_bytes(embedded.http.get(f"/v1/models/{trained['model']['name']}/bundle").content)
    return Predictor.load(bundle, device="cpu", engine_dir=embedded.home / "engines")


def test_the_dataset_holds_the_models_masks_and_no_test_image(embedded, trained, labelled):
    assert (labelled["origin"], labelled["model_labelled"]) == ("labelled", True)
    assert labelled["splits"] == {"train": 20}
    assert not embedded.get(f"/v1/datasets/{trained['dataset']}")["model_labelled"]
    samples = embedded.get(f"/v1/datasets/{labelled['name']}/samples")["items"]
    assert [one["name"] for one in samples] == [f"JPEGImages/synthetic_{n:03d}.png" for n in range(20)]

    image = (embedded.data_root / trained["dataset"] / "images" / "synthetic_007.png").read_bytes()
    served = embedded.http.post(f"/v1/models/{trained['model']['name']}/segment", content=image)
    stored = embedded.http.get(samples[7]["mask_url"])
    assert np.array_equal(*(Image.open(io.BytesIO(reply.content)) for reply in (served, stored)))


def test_scores_on_it_are_called_agreement(embedded, trained, labelled):
    job = embedded.submit(kind="evaluate", model=trained["model"]["name"], dataset=labelled["name"])
    scores = embedded.finished(job)["metrics"]["test"]
    assert (scores["miou"], scores["note"]) == (1, AGREEMENT)
    rows = embedded.get("/v1/comparison", jobs=f"{job},{trained['id']}")["items"]
    assert [row["note"] for row in rows] == [AGREEMENT, None]


def test_a_note_says_which_split_it_is_about():
    agreed, measured, tagged = (
        Metrics(miou=0.9, note=AGREEMENT),
        Metrics(miou=0.6),
        Metrics(note="unmeasured"),
    )
    assert JobMetrics(val=agreed, test=agreed).notes == [AGREEMENT]
    assert JobMetrics(val=agreed, test=measured).notes == [f"Validation only: {AGREEMENT}"]
    assert JobMetrics(val=tagged, test=measured).notes == []
    assert JobMetrics(val=tagged, test=None).notes == ["unmeasured"]


def test_a_job_takes_its_images_and_those_to_avoid_from_the_models_own(backend):
    fill(backend, jobs=1, epochs=1, versions=1)
    request = {"kind": "label", "model": "many", "name": "drafts"}

    def submit(**changes):
        with backend.database.write() as session:
            job = jobs.submit(session, request | changes, idempotency_key=None, max_queued=9)
            return job.dataset.name, job.test_dataset.name

    with pytest.raises(Conflict, match="name the dataset"):
        submit()
    with backend.database.write() as session:
        trained = session.scalar(select(Job))
        trained.dataset, trained.test_dataset = (
            Dataset(name=name, origin="upload") for name in ("seen", "held")
        )
    with pytest.raises(Conflict, match="never labelled"):
        submit(dataset="held")
    assert submit() == ("seen", "held")
    with pytest.raises(Conflict, match="making dataset 'drafts' already"):
        submit()


def test_the_download_has_cvats_layout_and_stays_marked(embedded, trained, labelled):
    content = embedded.http.get(f"/v1/datasets/{labelled['name']}/download").content
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        lines = archive.read("labelmap.txt").decode().splitlines()
        assert lines[1:] == ["background:0,0,0::", "disc:230,25,75::", "box:60,180,75::"]
        for stem in archive.read("ImageSets/Segmentation/train.txt").decode().split():
            assert {f"JPEGImages/{stem}.png", f"SegmentationClass/{stem}.png"} <= set(archive.namelist())
        assert json.loads(archive.read("model-labelled.json"))["model"] == f"{trained['model']['name']}:1"

    name = unique("returned")
    embedded.call("POST", f"/v1/datasets/{name}/upload", content=content)
    returned = embedded.scanned(name)
    assert (returned["model_labelled"], returned["classes"]) == (True, labelled["classes"])


def test_what_cannot_be_labelled_or_downloaded_is_refused(embedded, trained, labelled):
    request = {"kind": "label", "model": trained["model"]["name"], "name": labelled["name"]}
    assert_refused(embedded.http.post("/v1/jobs", json=request), 409, "already exists")
    assert_refused(embedded.http.get(f"/v1/datasets/{trained['dataset']}/download"), 409, "is mounted")


def test_test_images_and_their_copies_are_not_labelled(tmp_path):
    write_shapes(tmp_path / "own", count=6, test=1)
    write_shapes(tmp_path / "other", count=1, test=0)
    for folder in ("images", "masks"):
        shutil.copy(tmp_path / "own" / folder / "synthetic_005.png", tmp_path / "own" / folder / "copy.png")
    (tmp_path / "own" / "val.txt").write_text("synthetic_004.png\n")
    chosen = samples_to_label(scan_dataset(tmp_path / "own"), scan_dataset(tmp_path / "other"))
    assert [(one.name[-7:-4], one.split) for one in chosen] == [
        *((f"00{n}", None) for n in (1, 2, 3)),
        ("004", "val"),
    ]

    write_shapes(tmp_path / "held", count=3, test=3)
    with pytest.raises(InputError, match="only test images"):
        samples_to_label(scan_dataset(tmp_path / "held"))


def test_awkward_names_classes_and_groups_come_back_exactly(predictor, tmp_path):
    for seed, path in enumerate(["p1/test, 1.png", "p1/01.png", "p2/1.png", "p2/a_mask.png", "p3/-é.png"]):
        for folder, array in zip(("images", "masks"), draw_shapes(seed=seed), strict=True):
            (tmp_path / "source" / folder / path).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(tmp_path / "source" / folder / path)
    source = scan_dataset(
        tmp_path / "source", DatasetOptions(images="images", masks="masks", group_by_folder=True)
    )
    predictor.manifest.classes = [
        ClassInfo(id=3, name="Road: wet", color="#000000"),
        ClassInfo(id=7, name="void", color="#ff0000"),
        ClassInfo(id=200, name="#1", color="#ff0000"),
    ]
    options = write_labelled(predictor, source, source.samples, tmp_path / "made", provenance={})
    made = scan_dataset(tmp_path / "made", options)

    assert [(one.id, one.name) for one in made.classes] == [(3, "Road: wet"), (7, "void"), (200, "#1")]
    for old, new in zip(source.samples, made.samples, strict=True):
        assert np.array_equal(load_labels(made, new), predictor.predict(source.image_path(old)).mask)
    assert len({sample.group for sample in made.samples}) == 3

    merged = merge_datasets({"made": made, "drawn": source})
    assert agreement_note(merged, merged.samples) == AGREEMENT
    assert agreement_note(merged, [one for one in merged.samples if one.source == "drawn"]) is None
