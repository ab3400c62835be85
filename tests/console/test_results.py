"""The pages of tags, tuning, evaluation, imported models and model-labelled datasets."""

import zipfile

from PIL import Image
from playwright.sync_api import expect

from segcore.data.model_labels import AGREEMENT
from segcore.data.synthetic import draw_shapes
from tests.console.steps import expect_picture, press
from tests.services import unique

UNMEASURED = "Mask quality is unmeasured"


def test_a_dataset_of_tags_offers_its_own_recipes_and_a_test_dataset(page, embedded, tag_job, trained_on):
    masks = trained_on(embedded)["dataset"]
    page.goto(f"/#/datasets/{tag_job['dataset']}")
    expect(page.get_by_text("tags only")).to_be_visible()
    expect(page.locator(".gallery small").nth(3)).to_have_text("box, disc")
    press(page, "Train a model")
    page.get_by_text("More options").click()
    expect(page.locator("select[name=preset] option")).to_have_text(["auto", "prm", "tiny"])
    expect(page.get_by_label("Tuning trials")).to_be_hidden()
    expect(page.locator(f"select[name=test_dataset] option[value={tag_job['dataset']}]")).to_have_count(0)
    page.get_by_label("Test on").select_option(masks)
    page.locator("select[name=preset]").select_option("tiny")
    with page.expect_response("**/v1/jobs") as submitted:
        press(page, "Start training")
    job = submitted.value.json()
    embedded.call("POST", f"/v1/jobs/{job['id']}/cancel")
    assert (job["dataset"], job["request"]["test_dataset"]) == (tag_job["dataset"], masks)


def test_a_model_from_tags_shows_tag_scores_and_activation_maps(page, tag_job, tmp_path):
    page.goto(f"/#/jobs/{tag_job['id']}")
    expect(page.get_by_text(UNMEASURED)).to_be_visible()
    page.get_by_role("link", name=f"Open {tag_job['model']['name']}").click()
    tag = tag_job["metrics"]["val"]["tags"]["per_class"][0]
    expect(page.get_by_role("row", name=f"{tag['name']} {tag['aupr']:.3f}")).to_be_visible()
    expect(page.get_by_text(UNMEASURED)).to_be_visible()
    expect(page.get_by_text("mIoU")).to_have_count(0)

    Image.fromarray(draw_shapes(seed=99, shown=[1])[0]).save(tmp_path / "disc.png")
    page.locator("main").get_by_role("link", name="Try it").click()
    page.locator("input[type=file]").set_input_files(tmp_path / "disc.png")
    expect(page.locator("table .best")).to_have_text(["disc"])
    expect_picture(page.get_by_role("button", name="disc").locator("img").first)
    page.get_by_role("button", name="disc").first.click()
    expect_picture(page.get_by_role("dialog").get_by_alt_text("disc"))


def test_the_tuning_table_has_each_trial_and_marks_the_best(page, tuning_job):
    page.goto(f"/#/jobs/{tuning_job['id']}")
    expect(page.get_by_role("columnheader", name="learning rate")).to_be_visible()
    for run in tuning_job["runs"]:
        row = page.get_by_role("row", name=f"Trial {run['trial']}")
        expect(row).to_contain_text(f"{run['metrics']['miou']:.3f}")
        expect(row.get_by_text("best")).to_have_count(int(run["id"] == tuning_job["result"]["best_run"]))
    press(page, "Train the best recipe")
    expect(page.get_by_label("Model name")).to_have_value(tuning_job["dataset"])


def test_an_imported_model_labels_a_dataset_and_is_scored_on_it(page, embedded, trained_on, tmp_path, faults):
    job, name = trained_on(embedded), unique("imported")
    bundle = tmp_path / f"{name}-1.segserve"
    bundle.write_bytes(embedded.http.get(f"/v1/models/{job['model']['name']}/bundle").content)
    page.goto("/#/models")
    press(page, "Import a bundle")
    page.locator("input[type=file]").set_input_files(bundle)
    press(page, "Import")
    expect(page.get_by_role("heading", name=f"{name}:1")).to_be_visible(timeout=180_000)
    expect(page.locator(".stats")).to_contain_text(f"{job['metrics']['test']['miou']:.3f}")

    press(page, "Label images…")
    page.get_by_label("Images of").select_option(job["dataset"])
    press(page, "Make the dataset")
    page.get_by_role("link", name=f"Open {name}-1-labels").click(timeout=180_000)
    expect(page.locator(".heading .badge")).to_have_text(["ready", "model-labelled"])
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert "model-labelled.json" in zipfile.ZipFile(download.value.path()).namelist()

    page.goto(f"/#/models/{name}")
    press(page, "Score on…")
    page.locator("select[name=dataset]").select_option(f"{name}-1-labels")
    press(page, "Score")
    expect(page.get_by_text(AGREEMENT)).to_be_visible(timeout=180_000)
    expect(page.locator(".stats")).to_contain_text("Overall mIoU1.000")
    expect(page.get_by_role("row", name="disc 1.000")).to_be_visible()
    expect(page.get_by_role("link", name="scores.csv")).to_be_visible()
    page.goto("/#/jobs")
    expect(page.get_by_role("row", name=f"Score {name}:1")).to_contain_text("1.000*")
    expect(page.get_by_text(f"* {AGREEMENT}")).to_be_visible()
