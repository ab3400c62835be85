"""Public datasets and real tools' exports, each registered with no hints."""

import functools
import json
import re

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco

from segcore.data import load_labels, plan_splits, scan_dataset
from segcore.errors import InputError
from segcore.images import SUFFIXES, decode_image, image_size
from segcore.training.recipe import Recipe, split_for
from tests.data.trees import classes, found, labels


@pytest.fixture(scope="module")
def scanned(real_data):
    return functools.cache(lambda name: scan_dataset(real_data / name))


@pytest.mark.parametrize(
    ("folder", "layout", "splits", "some_class"),
    [
        ("voc-masks", "voc", {"val": 209}, (15, "person")),
        ("exports/camvid_colours", "pairs", {"train": 3}, (17, "Road")),
        ("exports/coco_rle", "coco", {"train": 2}, (19, "horse")),
        ("exports/coco_tiny", "coco", {"train": 16}, (44, "bottle")),
        ("exports/cvat_coco", "coco", {"train": 6}, (22, "Touchscreen")),
        ("exports/cvat_segmask", "voc", {"train": 2}, (1, "tool")),
        ("exports/labelme_json", "labelme", {"train": 3}, (15, "person")),
        ("exports/labelme_shapes", "labelme", {"train": 1}, (4, "octagon")),
        ("exports/labelme_voc", "voc", {"train": 3}, (15, "person")),
        ("exports/roboflow_png_mask", "pairs", {"train": 8, "val": 8, "test": 8}, (7, "road")),
        ("exports/yolo_seg_coco8", "yolo", {"train": 4, "val": 4}, (23, "zebra")),
    ],
)
def test_exports(scanned, folder, layout, splits, some_class):
    dataset = scanned(folder)
    assert (dataset.layout, dataset.splits) == (layout, splits)
    assert some_class in [(info.id, info.name) for info in dataset.classes if info.pixels]
    for sample, ids in zip(dataset.samples, labels(dataset), strict=True):
        assert ids.shape[::-1] == image_size(dataset.image_path(sample))
        assert {
            at: count for at, count in enumerate(np.bincount(ids.ravel())[:255]) if count
        } == sample.class_pixels


def test_football(scanned):
    dataset = scanned("football")
    table = [line.split("\t") for line in (dataset.root / "label_colors.txt").read_text().splitlines()][:10]
    assert [(info.rgb, info.name) for info in dataset.classes] == [
        (tuple(map(int, c.split())), n) for c, n in table
    ]
    groups = {int(re.search(r"\((\d+)\)", sample.name)[1]): sample.group for sample in dataset.samples}
    assert {frame for frame, group in groups.items() if group == groups[14]} == {14, *range(71, 83)}
    assert groups[16] == groups[19] != groups[20]
    assert dataset.splits == {"train": 80, "test": 20}
    sample = dataset.samples[0]
    shown = np.array([info.rgb for info in dataset.classes])[load_labels(dataset, sample)]
    np.testing.assert_array_equal(shown, Image.open(dataset.root / sample.masks[0].path).convert("RGB"))


def test_idrid(scanned):
    dataset = scanned("idrid")
    names = ["Microaneurysms", "Haemorrhages", "Hard Exudates", "Soft Exudates", "Optic Disc"]
    assert (dataset.splits, list(classes(dataset).values())[1:]) == ({"train": 54, "test": 27}, names)
    assert [info.images for info in dataset.classes[1:]] == [81, 80, 81, 40, 81]
    assert len({sample.group for sample in dataset.samples}) == 81
    # The last image's hard exudates are the one RGBA mask.
    assert np.count_nonzero(load_labels(dataset, dataset.samples[-1])[2]) == 312_918


def test_voc_tags(scanned):
    dataset = scanned("voc-tags")
    assert (dataset.kind, len(dataset.samples), len(dataset.classes)) == ("tags", 3000, 21)
    assert [classes(dataset)[tag] for tag in dataset.samples[0].tags] == ["horse", "person"]


def test_labelme_polygons_agree_with_its_own_masks(scanned):
    for ours, theirs in zip(
        labels(scanned("exports/labelme_json")), labels(scanned("exports/labelme_voc")), strict=True
    ):
        assert (ours == theirs).mean() > 0.999


def test_coco_run_lengths_agree_with_pycocotools(scanned):
    dataset = scanned("exports/coco_rle")
    masks = {int(sample.name[-16:-4]): load_labels(dataset, sample) for sample in dataset.samples}
    for entry in json.loads(next(dataset.root.glob("*.json")).read_text())["annotations"]:
        assert set(masks[entry["image_id"]][coco.decode(entry["segmentation"]) > 0]) == {entry["category_id"]}


def test_roboflows_augmented_copies_share_a_group(scanned):
    dataset = scanned("exports/roboflow_png_mask")
    assert len({sample.group for sample in dataset.samples if "frame_0000" in sample.name}) == 1
    assert found(dataset, "split_leak")


def test_sets_that_cannot_train_say_why(scanned):
    with pytest.raises(InputError, match="ignore_splits"):
        plan_splits(scanned("voc-masks"))
    with pytest.raises(InputError, match=r"too (small|few)"):
        split_for(Recipe(), scanned("exports/labelme_shapes"), folds=None, seed=0)


def test_every_valid_image_format_decodes(real_data):
    paths = [path for path in (real_data / "formats").rglob("*") if path.suffix in SUFFIXES]
    assert len(paths) > 190
    for path in paths:
        assert decode_image(path).pixels.shape == (*image_size(path)[::-1], 3), path.name
