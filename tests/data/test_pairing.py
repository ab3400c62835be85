"""Generated trees in the shapes of well-known datasets, all read by the one general method."""

import hashlib
import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from segcore.data.pairing.matching import match_masks
from segcore.errors import InputError
from tests.data.trees import COLORS, binary, classes, found, labels, named, photo, scan, truth, write

SHAPES = {
    "kvasir": ("Kvasir-SEG/images/cju{hash}.jpg", "Kvasir-SEG/masks/cju{hash}.jpg"),
    "isic": (
        "ISIC2018_Task1-2_{Split}_Input/ISIC_{n:07d}.jpg",
        "ISIC2018_Task1_{Split}_GroundTruth/ISIC_{n:07d}_segmentation.png",
    ),
    "drive": ("{split}/images/{n:02d}_{split}.tif", "{split}/1st_manual/{n:02d}_manual1.gif"),
    "carvana": ("train/{case}_{k:02d}.jpg", "train_masks/{case}_{k:02d}_mask.gif"),
    "pets": ("images/{pet}_{k}.jpg", "annotations/trimaps/{pet}_{k}.png"),
    "segnet": ("{split}/0001TP_{n:06d}.png", "{split}annot/0001TP_{n:06d}.png"),
    "ade": ("images/{split}/ADE_{split}_{n:08d}.jpg", "annotations/{split}/ADE_{split}_{n:08d}.png"),
    "lgg": (
        "TCGA_CS_49{g}_1996/TCGA_CS_49{g}_1996_{k}.tif",
        "TCGA_CS_49{g}_1996/TCGA_CS_49{g}_1996_{k}_mask.tif",
    ),
    "busi": ("{pet}/{pet} ({k}).png", "{pet}/{pet} ({k})_mask.png"),
    "roads": ("tiff/{split}/100{n}_15.tiff", "tiff/{split}_labels/100{n}_15.tif"),
    "dubai": ("Tile {g}/images/image_part_00{k}.jpg", "Tile {g}/masks/image_part_00{k}.png"),
    "suim": ("{split}/images/d_r_{n}_.jpg", "{split}/masks/d_r_{n}_.bmp"),
    "deepglobe": ("train/{n}19_sat.jpg", "train/{n}19_mask.png"),
    "clinicdb": ("Original/{n}.tif", "Ground Truth/{n}.tif"),
    "stare": ("stare-images/im{n:04d}.ppm", "labels-ah/im{n:04d}.ah.ppm"),
    "ph2": (
        "IMD{n:03d}/IMD{n:03d}_Dermoscopic_Image/IMD{n:03d}.bmp",
        "IMD{n:03d}/IMD{n:03d}_lesion/IMD{n:03d}_lesion.bmp",
    ),
    "kitti": ("image_2/{pet}_{k:06d}.png", "gt_image_2/{pet}_road_{k:06d}.png"),
    "mvtec": ("test/{pet}/{k:03d}.png", "ground_truth/{pet}/{k:03d}_mask.png"),
    "potsdam": ("2_Ortho_RGB/top_{g}_{k}_RGB.tif", "5_Labels_all/top_{g}_{k}_label.tif"),
    "nuclei": ("{hash}/images/{hash}.png", "{hash}/masks/{other}.png"),
    "folder a case": ("case{n}/image.png", "case{n}/mask.png"),
    "prefixes": ("img_{n:03d}.png", "label{n}.png"),
    "two extensions": ("{n}.jpg", "{n}.png"),
    "no telling word": ("a/{n}.png", "b/{n}.png"),
    "one letter": ("all/0016E5_{n:05d}.png", "all/0016E5_{n:05d}_L.png"),
    "same names in each split": ("{split}/x/{h}.png", "{split}/y/{h}.png"),
    "masks split and images not": ("photos/{n}.JPG", "truth/{split}/{n}.PNG"),
    "korean": ("사진/눈 {n}.jpg", "정답/눈 {n} é.png"),
    "mask inside": ("images/{n}.jpg", "images/annotations/{n}.png"),
    "camel case": ("data/{pet}{k}.jpg", "data/{pet}{k}Mask.png"),
    "chase": ("Image_{g:02d}{eye}.jpg", "Image_{g:02d}{eye}_1stHO.png"),
}


def fields(n):
    digest = hashlib.sha256(str(n).encode()).hexdigest()
    return {
        "n": n + 1,
        "g": n // 3 + 1,
        "k": n % 3 + 1,
        "h": n % 6,
        "eye": "LRC"[n % 3],
        "hash": digest[:24],
        "other": digest[24:],
        "case": hashlib.sha256(bytes([n // 3])).hexdigest()[:12],
        "pet": ("Abyssinian", "american_bulldog", "beagle")[n // 3],
        "split": "train" if n < 6 else "test",
        "Split": "Training" if n < 6 else "Test",
    }


def build(root, shape):
    pairs = [tuple(pattern.format(**fields(n)) for pattern in SHAPES[shape]) for n in range(9)]
    for n, (image, mask) in enumerate(pairs):
        write(root, {image: photo(n), mask: binary(n)})
    return dict(pairs)


def pairs_of(dataset):
    return {sample.name: sample.masks[0].path for sample in dataset.samples}


@pytest.mark.parametrize("shape", SHAPES)
def test_pairs_are_found_with_no_hints(tmp_path, shape):
    pairs = build(tmp_path, shape)
    dataset = scan(tmp_path)
    assert pairs_of(dataset) == pairs
    assert classes(dataset) == {0: "background", 1: "foreground"}
    by_name = dict(zip(pairs_of(dataset), labels(dataset), strict=True))
    for n, image in enumerate(pairs):
        np.testing.assert_array_equal(by_name[image], binary(n) // 255)
    if "{split}" in "".join(SHAPES[shape]).lower():
        assert dataset.splits == {"train": 6, "test": 3}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_stray_mask_never_takes_another_image(tmp_path, shape):
    pairs = build(tmp_path, shape)
    lost_image, unlabelled = list(pairs)[1], list(pairs)[4]
    stray = pairs.pop(lost_image)
    (tmp_path / lost_image).unlink()
    (tmp_path / pairs.pop(unlabelled)).unlink()
    dataset = scan(tmp_path)
    assert pairs_of(dataset) == pairs
    assert (named(dataset, "no_image"), named(dataset, "no_labels")) == ([stray], [unlabelled])


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    numbers=st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), min_size=3, max_size=15, unique=True),
    image=st.tuples(st.sampled_from(["", "img_", "a/", "x/y/IMG "]), st.sampled_from(["", "_sat", "-raw"])),
    mask=st.tuples(
        st.sampled_from(["m/", "gt/seg_", "q/r/"]), st.sampled_from(["", "_mask", "_L", ".jpg___fuse"])
    ),
    name=st.sampled_from(["{}_{}", "p{}-{:03d}", "scan {} ({})", "é{}눈{}"]),
)
def test_any_affixes_pair_every_file(numbers, image, mask, name):
    stems = [name.format(*pair) for pair in numbers]
    pairs = {f"{mask[0]}{stem}{mask[1]}.png": f"{image[0]}{stem}{image[1]}.jpg" for stem in stems}
    assert {match.mask: match.image for match in match_masks(list(pairs.values()), list(pairs))} == pairs


def disc():
    rows, columns = np.ogrid[-1:1:48j, -1:1:64j]
    return (rows**2 + columns**2 < 0.9).astype(np.uint8)


def test_field_of_view_and_second_opinions_are_not_classes(tmp_path):
    for n in range(6):
        split = "training" if n < 3 else "test"
        files = {
            f"images/{n}_{split}.tif": photo(n) * disc()[..., None],
            f"1st_manual/{n}_manual1.gif": binary(n),
        }
        files[f"mask/{n}_{split}_mask.gif"] = disc() * 255
        write(tmp_path / split, files | ({f"2nd_manual/{n}_manual2.gif": binary(n)} if n >= 3 else {}))
    dataset = scan(tmp_path)
    assert all("1st_manual" in path for path in pairs_of(dataset).values())
    assert (len(dataset.samples), len(named(dataset, "other_masks"))) == (6, 9)


@pytest.mark.parametrize(
    "names",
    [
        ("{}.jpg", "{}_1stHO.png", "{}_2ndHO.png"),
        ("images/{}.jpg", "labels-ah/{}.ah.png", "labels-vk/{}.vk.png"),
        ("train/{}.jpg", "train_masks/{}_mask.png", "train_hq/{}.jpg"),
    ],
)
def test_two_plausible_readings_fail_with_the_field_that_settles_them(tmp_path, names):
    for n in range(4):
        write(tmp_path, {name.format(n): photo(n) if ".jpg" in name else binary(n) for name in names})
    with pytest.raises(InputError, match="choose") as error:
        scan(tmp_path)
    dataset = scan(tmp_path, **json.loads(re.search(r"\{.*?\}", str(error.value))[0]))
    assert (dataset.layout, [len(sample.masks) for sample in dataset.samples]) == ("pairs", [1] * 4)


def test_numbered_extra_masks_are_parts_of_one(tmp_path):
    pairs = build(tmp_path, "busi")
    write(tmp_path, {pairs[next(iter(pairs))].replace("_mask", "_mask_1"): binary(0, 2)})
    np.testing.assert_array_equal(labels(scan(tmp_path))[0], truth(0) > 0)


def test_whole_masks_outrank_their_per_class_copies(tmp_path):
    for n in range(6):
        write(tmp_path, {f"images/{n}.jpg": photo(n), f"masks/{n}.bmp": COLORS[truth(n)]})
        write(
            tmp_path, {f"masks/{name}/{n}.bmp": binary(n, k) for k, name in ((1, "FV"), (2, "HD")) if n > 2}
        )
    dataset = scan(tmp_path)
    assert (dataset.overlapping, len(dataset.classes), len(named(dataset, "other_masks"))) == (False, 3, 6)


def test_mostly_empty_masks_and_dark_slices_keep_their_roles(tmp_path):
    for n in range(12):
        image, mask = (
            (photo(n), binary(n)) if n < 3 else (photo(n) * (n > 5) * disc()[..., None], binary(n) * 0)
        )
        write(tmp_path, {f"p/{n}.tif": image, f"p/{n}_mask.tif": mask})
    assert len(scan(tmp_path).samples) == 12


@pytest.mark.parametrize(("images", "masks"), [("images", "masks"), ("a", "b")])
def test_flat_drawings_are_still_images(tmp_path, images, masks):
    for n in range(4):
        write(tmp_path, {f"{images}/{n}.png": COLORS[truth(n)] + n + 9, f"{masks}/{n}.png": binary(n)})
    assert pairs_of(scan(tmp_path)) == {f"{images}/{n}.png": f"{masks}/{n}.png" for n in range(4)}


@pytest.mark.parametrize(
    "pattern",
    [
        "masks/{name}/{n}.png",
        "masks/{n}_attribute_{name}.png",
        "{name}/{n}_mask.png",
        "images/{n}_{name}.png",
    ],
)
def test_one_mask_a_class_keeps_overlap_and_takes_missing_as_absent(tmp_path, pattern):
    expected = np.array([[truth(n) > 0, (truth(n) == 1) & (n != 2)] for n in range(4)])
    for n, planes in enumerate(expected):
        write(tmp_path, {f"images/{n}.jpg": photo(n)})
        for name, plane in zip(("big", "small"), planes, strict=True):
            write(tmp_path, {pattern.format(name=name, n=n): plane} if plane.any() else {})
    dataset = scan(tmp_path)
    assert (dataset.overlapping, classes(dataset)) == (True, {0: "background", 1: "big", 2: "small"})
    np.testing.assert_array_equal(labels(dataset), expected)
    assert [info.pixels for info in dataset.classes] == [
        (~expected[:, 0]).sum(),
        *expected.sum(axis=(0, 2, 3)),
    ]
    np.testing.assert_array_equal(labels(scan(tmp_path, overlapping=False)), expected.sum(axis=1))


def test_graded_agreement_maps_are_cut_at_a_reported_threshold(tmp_path):
    lesions = ("hardexudates", "hemorrhages", "redsmalldots")
    for n in range(6):
        files = {"ddb1_fundusimages": photo(n) * disc()[..., None], "ddb1_fundusmask": disc() * 255}
        for k, lesion in enumerate(lesions):
            files[f"ddb1_groundtruth/{lesion}"] = np.array([0, 126, 252 - 63 * (k % 2)], np.uint8)[
                truth(n + 9 * k)
            ]
        write(
            tmp_path / "resources/images", {f"{folder}/image00{n}.png": one for folder, one in files.items()}
        )
    write(
        tmp_path / "resources",
        {
            "traindatasets/trainset.txt": "image000.png\nimage001.png\n",
            "testdatasets/testset.txt": "image005.png",
        },
    )
    dataset = scan(tmp_path)
    assert (list(classes(dataset).values())[1:], dataset.splits) == (list(lesions), {"train": 5, "test": 1})
    assert "threshold of 0.75" in found(dataset, "encoding")[0].message
    np.testing.assert_array_equal(labels(dataset)[0], [truth(9 * k) == 2 for k in range(3)])
    np.testing.assert_array_equal(
        labels(scan(tmp_path, threshold=0.5))[0], [truth(9 * k) > 0 for k in range(3)]
    )


def test_a_folder_named_after_the_task_does_not_make_masks_of_photographs(tmp_path):
    build(tmp_path / "first", "lgg")
    build(tmp_path / "mri-segmentation", "lgg")
    assert len(scan(tmp_path).samples) == 18


def test_clutter_has_no_effect(tmp_path):
    build(tmp_path, "korean")
    clean = scan(tmp_path)
    clutter = ["Thumbs.db", "사진/.DS_Store", "__MACOSX/사진/눈 1.jpg", "정답/._눈 1 é.png", ".git/a.png"]
    cluttered = scan(write(tmp_path, dict.fromkeys(clutter, b"junk")))
    assert (cluttered.fingerprint, cluttered.findings) == (clean.fingerprint, clean.findings)


def test_decomposed_accents_pair_with_composed_ones(tmp_path):
    write(tmp_path, {"images/caf\u00e9.png": photo(0), "masks/cafe\u0301.png": binary(0)})
    assert len(scan(tmp_path).samples) == 1
