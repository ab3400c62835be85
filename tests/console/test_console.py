import re
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect

from segcore.data.synthetic import draw_shapes, write_shapes
from tests.console.steps import expect_picture, press
from tests.services import unique

MARKUP = "<img src=x onerror=alert(1)>"


def start_training(page, minutes=""):
    press(page, "Train a model")
    page.get_by_label("Minutes").fill(minutes)
    page.get_by_text("More options").click()
    page.locator("select[name=preset]").select_option("tiny")
    press(page, "Start training")


def test_from_a_folder_to_an_overlay(page, embedded, tmp_path):
    name = unique("a-walk")
    write_shapes(embedded.data_root / name)
    press(page, "Add dataset")
    press(page, f"{name}/")
    press(page, "Add and scan")
    expect(page.get_by_text("20 train · 4 test")).to_be_visible()
    expect_picture(page.locator(".gallery img").first)

    press(page, "Edit classes")
    page.get_by_label("Name of disc").fill(MARKUP)
    press(page, "Save and rescan")
    expect(page.get_by_role("cell", name=MARKUP)).to_be_visible()

    start_training(page)
    expect(page.get_by_role("img", name="Loss by epoch")).to_be_visible(timeout=180_000)
    expect_picture(page.locator("figure img"))
    page.get_by_role("link", name=f"Open {name}:1").click(timeout=180_000)

    scores = embedded.get(f"/v1/models/{name}")["metrics"]["test"]["per_class"]
    box = next(one for one in scores if one["name"] == "box")
    expect(page.get_by_role("row", name=f"box {box['iou']:.3f}")).to_be_visible()
    expect(page.locator(".matrix").get_by_role("rowheader", name=MARKUP)).to_be_visible()
    page.get_by_role("button", name="Look").first.click()
    expect_picture(page.get_by_role("dialog").get_by_alt_text("Prediction"))
    page.keyboard.press("Escape")
    press(page, "Promote")
    press(page, "Set alias")
    expect(page.locator(".heading .badge")).to_have_text("production")

    image, truth = draw_shapes(seed=99)
    Image.fromarray(image).save(tmp_path / "it's new.png")
    page.locator("main").get_by_role("link", name="Try it").click()
    page.locator("input[type=file]").set_input_files(tmp_path / "it's new.png")
    shape = page.locator(".viewer path", has_text="box")
    rows, columns = (truth == 2).nonzero()
    drawn = shape.evaluate("path => { const { x, y, width } = path.getBBox(); return [x, y, width]; }")
    assert drawn == pytest.approx([columns.min(), rows.min(), len(set(columns))], abs=6)
    page.get_by_role("checkbox", name="box").uncheck()
    expect(shape).to_be_hidden()
    expect(page.locator("pre")).to_contain_text(r"--data-binary '@it'\''s new.png'")


def test_a_zip_becomes_a_dataset_whose_classes_can_be_merged_and_parted(page, embedded, tmp_path):
    name = unique("zipped")
    write_shapes(tmp_path / "files", count=6, test=0)
    press(page, "Add dataset")
    page.locator("input[type=file]").set_input_files(
        shutil.make_archive(tmp_path / name, "zip", tmp_path / "files")
    )
    press(page, "Add and scan")

    for new_name, classes in [("box", {"background", "box"}), ("disc", {"background", "box", "disc"})]:
        press(page, "Edit classes")
        page.get_by_label("Name of disc").fill(new_name)
        press(page, "Save and rescan")
        expect(page.locator("main tbody tr")).to_have_count(len(classes))
        assert {info["name"] for info in embedded.get(f"/v1/datasets/{name}")["classes"]} == classes


def test_a_job_can_be_cancelled_resumed_and_compared(page, embedded, trained_on):
    done = trained_on(embedded)
    page.goto(f"/#/datasets/{done['dataset']}")
    start_training(page, minutes="2")
    status = page.locator(".heading .badge")
    for action, outcome in [("Cancel", "cancelled"), ("Resume", "queued|running"), ("Cancel", "cancelled")]:
        press(page, action)
        expect(status).to_have_text(re.compile(outcome))

    page.get_by_role("navigation").get_by_role("link", name="Jobs").click()
    page.get_by_role("checkbox", name=f"Compare Train {done['dataset']}").check()
    page.get_by_role("checkbox", name=f"Compare Train {done['model']['name']}").check()
    press(page, "Compare")
    expect(page.get_by_role("row", name="Test mIoU")).to_contain_text(
        f"{done['metrics']['test']['miou']:.3f}"
    )


def test_a_link_works_once_and_a_key_works_after_it(page, link, embedded, faults):
    assert "token" not in page.url
    press(page, "Sign out")
    expect(page.get_by_label("API key")).to_be_focused()
    page.goto(link)
    expect(page.get_by_text("This link was used already")).to_be_visible()
    assert "401" in faults.pop()

    page.get_by_label("API key").fill(embedded.key)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Datasets")).to_be_visible()


def test_the_reference_lists_every_operation_without_a_key(signed_out, embedded):
    signed_out.goto("/docs")
    operations = sum(map(len, embedded.get("/openapi.json")["paths"].values()))
    expect(signed_out.locator(".operation .badge")).to_have_count(operations)


def test_no_page_is_wider_than_a_phone(page, embedded, trained_on):
    job = trained_on(embedded)
    page.set_viewport_size({"width": 375, "height": 700})
    items = [f"datasets/{job['dataset']}", f"jobs/{job['id']}", f"models/{job['model']['name']}"]
    for address in ["datasets", "jobs", "models", "try", "reference", *items]:
        page.goto(f"/?{address}#/{address}")
        expect(page.get_by_role("heading", level=1)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 375, address
