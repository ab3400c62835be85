import tempfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from segcore.data.runs import Runs
from segcore.errors import InputError
from tests.data.trees import (
    COLORS,
    assert_labels,
    binary,
    classes,
    found,
    labels,
    paletted,
    scan,
    truth,
    write,
    write_pairs,
)

TRUTHS = [truth(n) for n in range(4)]
TABLE = {"label_colors.txt": "0 0 0 sky\n200 30 30 disc\n30 60 220 box\n"}


def recoded(values, dtype=np.uint8):
    return [np.array(values, dtype)[ids] for ids in TRUTHS]


def test_0_and_255_are_two_classes(tmp_path):
    dataset = scan(write_pairs(tmp_path, recoded([0, 255, 0])))
    assert [(info.id, info.source_id) for info in dataset.classes] == [(0, 0), (1, 255)]
    assert_labels(dataset, recoded([0, 1, 0]))


def test_255_beside_small_ids_is_ignored(tmp_path):
    masks = recoded([0, 1, 2])
    masks[0][:3] = 255
    dataset = scan(write_pairs(tmp_path, masks))
    assert list(classes(dataset)) == [0, 1, 2]
    assert_labels(dataset, masks)


@pytest.mark.parametrize(
    ("values", "ids", "dtype"),
    [
        ([0, 2, 5], [0, 2, 5], np.uint8),
        ([2, 1, 3], [2, 1, 3], np.uint8),
        ([255, 128, 0], [2, 1, 0], np.uint8),
        ([0, 300, 7000], [0, 1, 2], np.uint16),
        ([0, 65535, 0], [0, 1, 0], np.uint16),
        ([False, True, False], [0, 1, 0], bool),
    ],
)
def test_source_ids_are_kept_where_they_fit(tmp_path, values, ids, dtype):
    assert_labels(scan(write_pairs(tmp_path, recoded(values, dtype))), recoded(ids))


def test_some_masks_of_1_and_some_of_255_are_one_class(tmp_path):
    masks = [binary(n) // (255 if n % 2 else 1) for n in range(4)]
    assert_labels(scan(write_pairs(tmp_path, masks)), recoded([0, 1, 0]))


def test_a_shared_palette_is_read_as_indices(tmp_path):
    dataset = scan(write_pairs(tmp_path, [paletted(ids) for ids in TRUTHS]))
    assert (dataset.encoding.kind, dataset.classes[1].color) == ("palette", "#c81e1e")
    assert_labels(dataset, TRUTHS)


@pytest.mark.parametrize("odd", [paletted(2 - TRUTHS[0], COLORS[::-1]), COLORS[TRUTHS[0]]])
def test_differing_palettes_and_rgb_are_read_as_colours(tmp_path, odd):
    dataset = scan(write_pairs(tmp_path, [odd, *map(paletted, TRUTHS[1:])], TABLE))
    assert (dataset.encoding.kind, classes(dataset)) == ("color", {0: "sky", 1: "disc", 2: "box"})
    assert_labels(dataset, TRUTHS)


def test_a_colour_has_one_id_in_every_file(tmp_path):
    parts = [np.where(ids == 1 + n % 2, ids, 0) for n, ids in enumerate(TRUTHS)]
    dataset = scan(write_pairs(tmp_path, [COLORS[ids] for ids in parts]))
    shown = np.array([info.rgb for info in dataset.classes])
    np.testing.assert_array_equal(shown[labels(dataset)], COLORS[parts])


def test_declared_colours_one_level_apart_stay_apart(tmp_path):
    masks = recoded([[0, 0, 0], [255, 159, 0], [255, 160, 0]])
    for ids, mask in zip(TRUTHS, masks, strict=True):
        mask[0, 0] = (9, 200, 9) if ids[0, 0] == 0 else mask[0, 0]
    dataset = scan(
        write_pairs(tmp_path, masks, {"labels.txt": "0 0 0 a\n255 159 0 b\n255 160 0 c\n9 200 9 void"})
    )
    assert_labels(dataset, [np.where(m[..., 0] == 9, 255, ids) for m, ids in zip(masks, TRUTHS, strict=True)])


@pytest.mark.parametrize("table", [TABLE, {}])
@pytest.mark.parametrize("damage", ["jpeg", "blur"])
def test_damaged_colour_masks_are_snapped(tmp_path, damage, table):
    truths = [truth(n, (160, 120)) for n in range(4)]
    masks = [cv2.GaussianBlur(COLORS[ids], (3, 3), 0) if damage == "blur" else COLORS[ids] for ids in truths]
    dataset = scan(write_pairs(tmp_path, masks, table, "jpg" if damage == "jpeg" else "png"))
    assert len(dataset.classes) == 3
    assert "% of mask pixels" in found(dataset, "snapped")[0].message
    shown = np.array([info.rgb for info in dataset.classes])[labels(dataset)]
    assert (np.abs(shown - COLORS[truths]).max(axis=-1) < 20).mean() > 0.995


@pytest.mark.parametrize("thin", [False, True])
def test_jpeg_ringing_is_not_foreground(tmp_path, thin):
    masks = [binary(n, size=(160, 120)) for n in range(4)]
    masks = [cv2.Canny(mask, 50, 99) for mask in masks] if thin else masks
    assert_labels(scan(write_pairs(tmp_path, masks, suffix="jpg")), np.array(masks) // 255)


def test_a_blend_does_not_become_the_class_that_it_resembles(tmp_path):
    masks = [
        cv2.GaussianBlur(np.array([0, 255, 120], np.uint8)[truth(n, (160, 120))], (5, 5), 0) for n in range(4)
    ]
    for n, ids in enumerate(labels(scan(write_pairs(tmp_path, masks)))):
        near_box = cv2.dilate(binary(n, 2, (160, 120)), np.ones((9, 9))) > 0
        assert set(np.unique(ids)) == {0, 1, 2}
        assert not (ids[~near_box] == 1).any()


def test_specks_are_not_a_class(tmp_path):
    masks = [(COLORS + 20)[truth(n, (160, 120))] for n in range(4)]
    masks[0][0, 0] = 0
    dataset = scan(write_pairs(tmp_path, masks))
    assert (len(dataset.classes), labels(dataset)[0][0, 0]) == (3, 0)


@pytest.mark.parametrize("form", [Image.fromarray, paletted, lambda ids: Image.fromarray(ids // 2 * 255)])
def test_one_opaque_rgba_mask_changes_nothing(tmp_path, form):
    masks = [form(ids) for ids in TRUTHS]
    clean = scan(write_pairs(tmp_path, masks))
    expected = labels(clean)
    dataset = scan(write(tmp_path, {"masks/1.png": masks[1].convert("RGBA")}))
    assert classes(dataset).keys() == classes(clean).keys()
    assert_labels(dataset, expected)


def test_names_are_not_guessed_from_a_list_that_matches_nothing(tmp_path):
    table = {
        "classes.json": {
            "classes": [{"title": "Water", "color": "#50E3C2"}, {"title": "Land", "color": "#F5A623"}]
        }
    }
    dataset = scan(write_pairs(tmp_path, recoded(COLORS), table))
    assert list(classes(dataset).values()) == ["background", "#1e3cdc", "#c81e1e"]
    assert found(dataset, "class_file_mismatch")


def test_instance_ids_are_flagged_and_can_be_merged(tmp_path):
    masks = [
        np.kron(np.arange(8) * (np.arange(8) <= top), np.ones((48, 8))).astype(np.uint8)
        for top in (1, 3, 6, 4)
    ]
    assert "merge_instances" in found(scan(write_pairs(tmp_path, masks)), "instances")[0].message
    assert_labels(scan(tmp_path, merge_instances=True), np.array(masks) > 0)
    assert not found(scan(write_pairs(tmp_path, TRUTHS)), "instances")


def test_too_many_values_name_the_way_out(tmp_path):
    mask = np.kron(np.arange(400).reshape(20, 20), np.ones((5, 5))).astype(np.uint16)
    with pytest.raises(InputError, match="merge_instances"):
        scan(write_pairs(tmp_path, [mask, mask]), masks="masks")


def test_classes_can_be_renamed_merged_ignored_and_kept(tmp_path):
    write_pairs(tmp_path, TRUTHS, {"classes.txt": "ground\nvoid\nbox"})
    assert_labels(scan(tmp_path), recoded([0, 255, 2]))
    assert_labels(scan(tmp_path, keep=["Void"], ignore=[2]), recoded([0, 1, 255]))
    merged = scan(tmp_path, rename={"void": "thing", "BOX": "thing"})
    assert classes(merged) == {0: "ground", 1: "thing"}
    assert_labels(merged, recoded([0, 1, 1]))
    with pytest.raises(InputError, match="no class 'cat': the classes are ground, void, box"):
        scan(tmp_path, ignore=["cat"])


def test_a_rescan_only_appends_ids(tmp_path):
    first = scan(write_pairs(tmp_path, recoded(COLORS * [[1], [1], [0]])))
    second = scan(write_pairs(tmp_path, recoded(COLORS)), previous=first)
    assert [info.color for info in second.classes] == ["#000000", "#c81e1e", "#1e3cdc"]
    third = scan(tmp_path, previous=second, rename={"#c81e1e": "disc"})
    assert (classes(third)[1], third.classes[1].color) == ("disc", "#c81e1e")
    assert_labels(third, TRUTHS)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    ids=arrays(np.uint8, (2, 3, 4), elements=st.integers(0, 3)),
    colors=st.lists(st.tuples(*[st.integers(0, 255)] * 3), min_size=4, max_size=4, unique=True),
    forms=st.lists(st.sampled_from(["RGB", "RGBA", "P", "shuffled"]), min_size=2, max_size=2),
)
def test_declared_colours_decode_exactly_in_any_mix_of_forms(ids, colors, forms):
    ids = np.kron(ids, np.ones((4, 4), np.uint8))
    masks = [
        paletted(3 - one, colors[::-1]) if form == "shuffled" else paletted(one, colors).convert(form)
        for one, form in zip(ids, forms, strict=True)
    ]
    declared = [{"name": str(at), "color": f"#{bytes(color).hex()}"} for at, color in enumerate(colors)]
    with tempfile.TemporaryDirectory() as folder:
        dataset = scan(write_pairs(Path(folder), masks), masks="masks", classes=declared)
        names = classes(dataset)
        assert [[names[at] for at in one.flat] for one in labels(dataset)] == ids.reshape(2, -1).astype(
            str
        ).tolist()


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    arrays(
        np.uint8,
        st.tuples(st.integers(1, 9), st.integers(1, 9)),
        elements=st.integers(0, 2),
        fill=st.nothing(),
    )
)
def test_runs_round_trip_and_count_regions_as_opencv_does(mask):
    runs = Runs.of(mask)
    np.testing.assert_array_equal(runs.dense(), mask)
    values, areas = runs.regions()
    for value in range(3):
        stats = cv2.connectedComponentsWithStats((mask == value).astype(np.uint8))[2]
        assert sorted(areas[values == value]) == sorted(stats[1:, cv2.CC_STAT_AREA])
