import csv
import io
import json
import zipfile

import cv2
import numpy as np
import pycocotools.mask
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from matplotlib.path import Path as Outline
from PIL import Image

from segcore.errors import InputError, Interrupted
from segcore.inference.folder import predict_folder
from segcore.inference.formats import FORMATS, formats_of
from segcore.inference.pictures import overlay
from segcore.inference.rendering import render
from tests.serving.models import as_array, as_file, colour_predictor, manifest, scene

seeded = settings(max_examples=80, deadline=None, derandomize=True)
planes = arrays(bool, st.tuples(st.integers(1, 9), st.integers(1, 9)), fill=st.nothing())


def as_red(plane):
    return as_file(plane[..., None] * np.array([255, 0, 0], np.uint8))


@pytest.fixture(scope="module")
def nested():
    """A disc of 20x30 pixels, with a box of 4x5 inside it and one of 2x2 outside."""
    image = np.zeros((40, 50, 3), np.uint8)
    image[10:30, 10:40, 0] = 255
    image[12:16, 20:25, 1] = image[35:37, 1:3, 1] = 145
    return as_file(image)


def encoded(image, format, overlapping=True):
    return render(colour_predictor(overlapping=overlapping), image, format).content


def test_the_png_holds_ids_and_the_classes_colours(predictor):
    image = as_file(scene((131, 77))[0])
    picture = Image.open(io.BytesIO(render(predictor, image).content))
    assert picture.mode == "P"
    assert np.array_equal(picture, predictor.predict(image).mask)
    assert picture.getpalette()[6:9] == [255, 0, 0]


def test_the_png_puts_the_smaller_class_on_top(nested):
    assert np.bincount(as_array(encoded(nested, "png")).ravel())[[2, 5]].tolist() == [580, 24]


def test_the_overlay_tints_classes_and_leaves_the_background(predictor):
    pixels, truth = scene((300, 200))
    change = as_array(render(predictor, as_file(pixels), "overlay").content).astype(int) - pixels
    assert np.abs(np.median(change[truth == 0], axis=0)).max() <= 1
    assert np.allclose(np.median(change[truth == 5] + pixels[truth == 5] / 2, axis=0), [0, 0, 127], atol=3)


@pytest.mark.parametrize("size", [(1001, 2500), (40_000, 17)])
def test_an_overlay_made_in_stripes_is_that_of_the_whole_image(size):
    predictor, pixels = colour_predictor({"pixels": 50_000, "multiple": 1}), cv2.resize(scene()[0], size)
    prediction, image = predictor.predict(pixels), as_file(pixels, "BMP")
    whole = as_file(overlay(pixels, prediction.mask, prediction.classes), "JPEG", quality=90, subsampling=0)
    assert np.array_equal(as_array(render(predictor, image, "overlay").content), as_array(whole))


def test_the_overlay_outlines_a_class_that_another_covers():
    image = np.zeros((32, 32, 3), np.uint8)
    image[:, 4:, 0] = image[:, :16, 1] = 255
    picture = as_array(encoded(as_file(image), "overlay"))
    assert np.allclose(picture[16, 4], [255, 0, 0], atol=30)
    assert np.allclose(picture[16, 10], [127, 127, 127], atol=30)


@seeded
@given(planes)
def test_run_lengths_are_those_of_pycocotools(plane):
    found = [
        one["segmentation"]["counts"] for one in json.loads(encoded(as_red(plane), "coco"))["annotations"]
    ]
    expected = pycocotools.mask.encode(np.asfortranarray(plane, np.uint8))["counts"].decode()
    assert found == [expected] * int(plane.any())


@pytest.mark.parametrize(
    ("size", "pixels"), [((333, 140), 96 * 96), ((50, 40), 96 * 96), ((60_000, 100), 3_000_000)]
)
def test_confidence_is_the_mean_of_the_upsampled_probability(size, pixels):
    predictor = colour_predictor({"pixels": pixels, "multiple": 1})
    prediction = predictor.predict(cv2.resize(scene()[0], size))
    classes = json.loads(FORMATS["json"].encode(prediction, b""))["classes"]
    for entry, plane, probability in zip(classes, prediction.planes, prediction.probabilities, strict=True):
        assert entry["area"] == plane.sum() > 0
        assert entry["confidence"] == pytest.approx(cv2.mean(probability, plane)[0] / 255, abs=0.002)


def test_json_describes_each_class_and_keeps_the_overlap(nested):
    summary = json.loads(encoded(nested, "json"))
    disc, box = summary["classes"]
    assert (summary["width"], summary["height"]) == (50, 40)
    assert (disc["area"], disc["share"], disc["regions"], disc["confidence"]) == (600, 0.3, 1, 1)
    assert box["confidence"] == pytest.approx(0.75, abs=0.005)
    assert box["largest_regions"] == [{"box": [20, 12, 5, 4], "area": 20}, {"box": [1, 35, 2, 2], "area": 4}]


def test_coco_is_read_by_pycocotools(nested):
    annotations = json.loads(encoded(nested, "coco"))["annotations"]
    planes = colour_predictor(overlapping=True).predict(nested).planes
    assert [entry["category_id"] for entry in annotations] == [2, 5]
    for entry, plane in zip(annotations, planes, strict=True):
        assert np.array_equal(pycocotools.mask.decode(entry["segmentation"]), plane)
        assert pycocotools.mask.toBbox(entry["segmentation"]).tolist() == entry["bbox"]


def test_probabilities_are_read_by_numpy(nested):
    archive = np.load(io.BytesIO(encoded(nested, "probabilities")))
    assert (archive["ids"].tolist(), archive["names"].tolist()) == ([2, 5], ["disc", "box"])
    assert (archive["probabilities"].shape, archive["probabilities"].dtype) == ((2, 40, 50), np.uint8)
    assert archive["probabilities"][:, 13, 21].tolist() == pytest.approx([255, 191], abs=1)
    softmax = np.load(io.BytesIO(encoded(nested, "probabilities", overlapping=False)))["probabilities"]
    assert np.abs(softmax.sum(0, dtype=int) - 255).max() <= 2


@seeded
@given(planes)
def test_regions_are_those_that_labelling_finds(plane):
    regions = json.loads(encoded(as_red(plane), "json"))["classes"][0]["largest_regions"]
    expected = cv2.connectedComponentsWithStats(plane.view(np.uint8), connectivity=8)[2][1:].tolist()
    assert sorted([*region["box"], region["area"]] for region in regions) == sorted(expected)


@seeded
@given(planes)
def test_polygons_are_valid_and_cover_exactly_their_pixels(plane):
    centres = np.argwhere(np.ones_like(plane))[:, ::-1] + 0.5
    covered = np.zeros(plane.size, int)
    for feature in json.loads(encoded(as_red(plane), "geojson"))["features"]:
        areas = []
        for index, ring in enumerate(feature["geometry"]["coordinates"]):
            assert ring[0] == ring[-1]
            assert len(set(map(tuple, ring))) == len(ring) - 1, "a ring touches itself"
            covered += Outline(ring).contains_points(centres) * (-1 if index else 1)
            x, y = np.array(ring).T
            areas.append((x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2)
        assert areas[0] > 0 and all(area < 0 for area in areas[1:]), "RFC 7946 winds holes the other way"
        assert sum(areas) == feature["properties"]["area"]
    assert np.array_equal(covered, plane.ravel())


@pytest.mark.parametrize("format", formats_of(manifest()))
@pytest.mark.parametrize("overlapping", [False, True])
def test_every_format_takes_one_empty_pixel(format, overlapping):
    content = encoded(as_file(np.zeros((1, 1, 3), np.uint8)), format, overlapping)
    start = {".png": b"\x89PNG", ".jpg": b"\xff\xd8", ".npz": b"PK"}.get(FORMATS[format].suffix, b"{")
    assert content.startswith(start)


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "root" / "photos"
    for seed, name in enumerate(
        ["a.png", "deep/안녕 b.PNG", "deep/c.png", ".hidden/d.png", "../../outside.png"]
    ):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(as_file(scene((40, 30), seed)[0]))
    return folder


def test_a_folder_s_bad_files_are_reported_and_the_rest_segmented(predictor, photos, tmp_path):
    (photos / "=cut.jpg").write_bytes(b"\xff\xd8\xff")
    (photos / "link.png").symlink_to(tmp_path / "outside.png")
    (photos / "dangling.png").symlink_to(photos / "nothing.png")
    result = predict_folder(predictor, photos, tmp_path / "out", boundary=tmp_path / "root")
    assert (result.segmented, set(result.failed)) == (3, {"=cut.jpg", "link.png", "dangling.png"})
    with zipfile.ZipFile(result.archive) as archive:
        assert set(archive.namelist()) == {"a.png", "deep/안녕 b.png", "deep/c.png", "report.csv"}
        assert archive.read("deep/c.png") == render(predictor, photos / "deep/c.png").content
        report = {
            row["image"]: row for row in csv.DictReader(archive.read("report.csv").decode().splitlines())
        }
    assert "outside the data root" in report["link.png"]["error"]
    assert report["'=cut.jpg"]["error"]


def test_a_stopped_folder_resumes_where_it_was(photos, tmp_path):
    def stop(fraction):
        raise Interrupted

    for seed in range(7):
        (photos / f"more{seed}.png").write_bytes(as_file(scene((40, 30), seed)[0]))
    predictor, runs = colour_predictor(), []
    predictor.engine.network.register_forward_hook(lambda *_: runs.append(1))
    with pytest.raises(Interrupted):
        predict_folder(predictor, photos, tmp_path / "out", progress=stop)
    assert 0 < len(runs) < 10
    assert predict_folder(predictor, photos, tmp_path / "out").segmented == len(runs) == 10


def test_images_that_differ_only_in_suffix_keep_separate_results(predictor, photos, tmp_path):
    (photos / "a.jpg").write_bytes(as_file(scene()[0], "JPEG"))
    result = predict_folder(predictor, photos, tmp_path / "out", format="json")
    assert {"a.jpg.json", "a.png.json"} < set(zipfile.ZipFile(result.archive).namelist())


def test_a_folder_with_nothing_to_segment_is_an_error(predictor, tmp_path):
    with pytest.raises(InputError, match="no images"):
        predict_folder(predictor, tmp_path, tmp_path / "out")
    (tmp_path / "text.png").write_text("not a picture")
    with pytest.raises(InputError, match="None of the 1 images"):
        predict_folder(predictor, tmp_path, tmp_path / "out")
