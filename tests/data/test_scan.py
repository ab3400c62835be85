"""The report, orientation, change detection, confinement and merging."""

import shutil

import numpy as np
import pytest
from PIL import Image

from segcore.data import Dataset, flatten_labels, has_changed, merge_datasets, scan_dataset, tree
from segcore.data.measuring import class_totals
from segcore.errors import InputError
from segcore.images import decode_image
from tests.data.trees import (
    assert_labels,
    binary,
    classes,
    found,
    labels,
    named,
    photo,
    scan,
    truth,
    write,
    write_pairs,
)

TRUTHS = [truth(n) for n in range(6)]


def test_the_report_counts_pixels_images_and_objects(tmp_path):
    mask = np.zeros((48, 64), np.uint8)
    mask[:4, :4] = mask[10:26, 10:26] = 1
    steps = []
    dataset = scan_dataset(
        write_pairs(tmp_path, [mask, mask * 0], {"classes.txt": "bg\ndot\nrare"}), progress=steps.append
    )
    dot = dataset.classes[1]
    assert (dot.pixels, dot.images, dot.share) == (272, 1, 272 / (2 * 48 * 64))
    assert (dot.object_sizes.count, dot.object_sizes.p10, dot.object_sizes.p90) == (2, 4, 16)
    assert (dataset.image_sizes, dataset.color_modes) == ({"64x48": 2}, {"RGB": 2})
    assert "rare" in found(dataset, "unused_classes")[0].message
    assert (steps == sorted(steps), steps[-1]) == (True, 1)
    assert Dataset.model_validate_json(dataset.model_dump_json()) == dataset


def test_faulty_files_are_named(tmp_path):
    write_pairs(tmp_path, TRUTHS, {"masks/1.png": truth(1, (32, 32))})
    (tmp_path / "masks/0.png").unlink()
    for name in ("images/2.png", "masks/3.png"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-60])
    dataset = scan(tmp_path)
    assert [sample.name for sample in dataset.samples] == ["images/4.png", "images/5.png"]
    assert named(dataset, "no_labels") == ["images/0.png"]
    assert named(dataset, "size_mismatch") == ["masks/1.png"]
    assert named(dataset, "unreadable") == ["images/2.png", "masks/3.png"]
    assert not labels(scan(tmp_path, missing_masks="background"))[0].any()


def write_turned(root, name, orientation, mask):
    exif = Image.Exif()
    exif[0x0112] = orientation
    write(root, {f"masks/{name}.png": np.ascontiguousarray(mask)})
    Image.fromarray(photo(orientation, (40, 20))).save(root / f"{name}.jpg", exif=exif)


@pytest.mark.parametrize("frame", ["stored", "upright"])
def test_the_frame_that_fits_is_used_and_reported(tmp_path, frame):
    stored = truth(0, (40, 20))
    upright = [np.rot90(stored, -1), np.rot90(stored, 2)]
    write_turned(tmp_path, "a", 6, stored if frame == "stored" else upright[0])
    write_turned(tmp_path, "b", 3, stored if frame == "stored" else upright[1])
    dataset = scan(tmp_path)
    assert [sample.size for sample in dataset.samples] == [(20, 40), (40, 20)]
    assert [one.tolist() for one in labels(dataset)] == [one.tolist() for one in upright]
    assert any(f"{frame} frame" in finding.message for finding in found(dataset, "exif"))


@pytest.mark.parametrize("top", [4095, 65535])
def test_16_bit_images_share_one_stored_scaling(tmp_path, top):
    ramp = np.linspace(0, top, 48 * 64).reshape(48, 64).astype(np.uint16)
    dataset = scan(write_pairs(tmp_path, TRUTHS[:2], {"images/0.png": ramp, "images/1.png": ramp // 4}))
    assert dataset.intensity == (0, top)
    tops = [
        decode_image(dataset.image_path(s), intensity=dataset.intensity).pixels.max() for s in dataset.samples
    ]
    assert tops == [255, 64]


def test_test_images_have_no_say_in_the_scaling(tmp_path):
    ramp = np.linspace(0, 65535, 48 * 64).reshape(48, 64).astype(np.uint16)
    write_pairs(tmp_path, TRUTHS[:2], {"images/0.png": ramp // 16, "images/1.png": ramp[::-1]})
    (tmp_path / "test.txt").write_text("1.png\n")
    assert scan(tmp_path).intensity == (0, 4095)


def test_images_of_every_mode_and_size_are_scanned(tmp_path):
    modes = {"L": (350, 525), "LA": (33, 47), "CMYK": (1, 1), "P": (64, 48), "1": (64, 48)}
    for n, (mode, size) in enumerate(modes.items()):
        image = Image.fromarray(photo(n, size)).convert(mode)
        write(tmp_path, {f"images/{n}.tif": image, f"masks/{n}.png": truth(n, size)})
    dataset = scan(tmp_path)
    assert dataset.color_modes == dict.fromkeys(modes, 1)
    assert [one.shape[::-1] for one in labels(dataset)] == list(modes.values())


def test_a_change_is_noticed_and_a_move_keeps_the_fingerprint(tmp_path):
    dataset = scan(write_pairs(tmp_path / "a", TRUTHS))
    assert not has_changed(dataset)
    assert scan(shutil.copytree(tmp_path / "a", tmp_path / "b")).fingerprint == dataset.fingerprint
    write(tmp_path / "a", {"masks/0.png": TRUTHS[0][::-1]})
    assert has_changed(dataset)
    assert scan(tmp_path / "a").fingerprint != dataset.fingerprint
    write(tmp_path / "a", {"masks/0.png": TRUTHS[0] * 9})
    with pytest.raises(InputError, match="rescan"):
        labels(dataset)


def test_links_cannot_leave_the_boundary(tmp_path):
    root = write_pairs(tmp_path / "root/set", TRUTHS[:3])
    for name, target in (("0.png", tmp_path / "outside.png"), ("1.png", tmp_path / "root/inside.png")):
        (root / "images" / name).rename(target)
        (root / "images" / name).symlink_to(target)
    (root / "loop").symlink_to(root)
    dataset = scan_dataset(root, boundary=tmp_path / "root")
    assert [sample.name for sample in dataset.samples] == ["images/1.png", "images/2.png"]
    assert named(dataset, "passed_over") == ["images/0.png", "loop"]
    (root / "images/2.png").unlink()
    (root / "images/2.png").symlink_to(tmp_path / "outside.png")
    with pytest.raises(InputError, match="outside the data root"):
        dataset.image_path(dataset.samples[1])


def test_paths_in_annotations_and_options_cannot_leave_the_dataset(tmp_path):
    shapes = [{"label": "a", "shape_type": "rectangle", "points": [[1, 1], [9, 9]]}]
    write(tmp_path, {"other.jpg": photo(0), "classes.txt": "secret", "set/a.jpg": photo(1)})
    write(
        tmp_path / "set", {f"{name}.json": {"shapes": shapes, "imagePath": "../other.jpg"} for name in "ab"}
    )
    dataset = scan(tmp_path / "set")
    assert ([sample.name for sample in dataset.samples], named(dataset, "no_image")) == (
        ["a.jpg"],
        ["b.json"],
    )
    with pytest.raises(InputError, match=r"there is no \.\./classes\.txt"):
        scan(tmp_path / "set", class_file="../classes.txt")


def test_annotation_size_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(tree, "MAX_ANNOTATION_BYTES", 10)
    with pytest.raises(InputError, match=r"classes\.txt is larger than"):
        scan(write_pairs(tmp_path, TRUTHS, {"classes.txt": "one\ntwo\nthree"}))


def per_class(root, names, first):
    for n in range(first, first + 3):
        write(
            root,
            {f"images/{n}.png": photo(n)}
            | {f"{name}/{n}.png": binary(n, k) for k, name in enumerate(names, 1)},
        )
    return scan(root)


def test_a_merge_maps_classes_and_ignores_those_that_a_source_never_labels(tmp_path):
    sources = {
        "a": per_class(tmp_path / "a", ["disc", "rim"], 0),
        "b": per_class(tmp_path / "b", ["dot", "odd"], 2),
    }
    merged = merge_datasets(sources, {"b/dot": "Disc", "odd": None})
    merged = Dataset.model_validate_json(merged.model_dump_json())
    assert classes(merged) == {0: "background", 1: "disc", 2: "rim"}
    assert [info.images for info in merged.classes] == [6, 6, 3]
    assert class_totals(merged.samples).objects == {
        one.id: one.object_sizes.count for one in merged.classes[1:]
    }
    assert merged.samples[2].group == merged.samples[3].group != merged.samples[4].group
    assert merged.image_path(merged.samples[3]) == tmp_path / "b/images/2.png"
    np.testing.assert_array_equal(labels(merged)[3], [truth(2) == 1, np.full((48, 64), 255)])
    np.testing.assert_array_equal(flatten_labels(merged, labels(merged)[3]), truth(2) == 1)
    assert not has_changed(merged)
    with pytest.raises(InputError, match="no class 'cat'"):
        merge_datasets(sources, {"cat": "disc"})


def test_a_merge_matches_exclusive_classes_by_name(tmp_path):
    one = scan(write_pairs(tmp_path / "a", TRUTHS[:1], {"classes.txt": "background\ndisc\nbox"}))
    other = scan(write_pairs(tmp_path / "b", TRUTHS[:1], {"classes.txt": "_background_\nBOX\ndisc"}))
    assert_labels(merge_datasets({"a": one, "b": other}), [TRUTHS[0], np.array([0, 2, 1])[TRUTHS[0]]])
