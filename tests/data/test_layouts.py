import base64
import io

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco

from segcore.errors import InputError
from tests.data.trees import (
    COLORS,
    assert_labels,
    binary,
    classes,
    found,
    labels,
    named,
    paletted,
    photo,
    scan,
    truth,
    write,
    write_pairs,
)

TRUTHS = [truth(n) for n in range(3)]
SQUARE = [8, 8, 24, 8, 24, 24, 8, 24]


def square():
    mask = np.zeros((48, 64), np.uint8)
    mask[8:24, 8:24] = 1
    return mask


def coco_file(segmentations, names=("0.jpg",), categories=({"id": 7, "name": "thing"},)):
    """`segmentations` are (image, category, outline)."""
    return {
        "images": [{"id": at, "file_name": name, "width": 64, "height": 48} for at, name in enumerate(names)],
        "categories": list(categories),
        "annotations": [
            {"image_id": image, "category_id": category, "segmentation": outline}
            for image, category, outline in segmentations
        ],
    }


def compressed(mask):
    rle = coco.encode(np.asfortranarray(mask, np.uint8))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


@pytest.mark.parametrize(
    "outline",
    [[SQUARE], compressed(square()), {"size": [48, 64], "counts": [392, *[16, 32] * 15, 16, 1944]}],
)
def test_coco_outlines(tmp_path, outline):
    files = {"val2017/0.jpg": photo(0), "annotations/instances_val2017.json": coco_file([(0, 7, outline)])}
    dataset = scan(write(tmp_path, files))
    assert (classes(dataset), dataset.splits) == ({0: "background", 7: "thing"}, {"val": 1})
    assert_labels(dataset, [square() * 7])


def test_coco_files_in_split_folders_keep_to_their_own_images(tmp_path):
    for split, outline in (("train", [SQUARE]), ("valid", compressed(1 - square()))):
        file = coco_file([(0, 1_390_000, outline)], categories=[{"id": 1_390_000, "name": "thing"}])
        write(tmp_path / split, {"0.jpg": photo(len(split)), "_annotations.coco.json": file})
    dataset = scan(tmp_path)
    assert dataset.classes[1].source_id == 1_390_000
    assert_labels(dataset, [square(), 1 - square()])


def test_polygons_can_keep_their_overlap(tmp_path):
    categories = [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}]
    file = coco_file([(0, 1, [SQUARE]), (0, 2, [SQUARE])], categories=categories)
    assert_labels(
        scan(write(tmp_path, {"0.jpg": photo(0), "a.json": file}), overlapping=True), [[square()] * 2]
    )


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        ((0, 7, {"size": [48, 64], "counts": [5, 10**9]}), "do not fill its size"),
        ((0, 7, {"size": [48, 64], "counts": "zzzzzzzzzzzzzzzzzzzzzzzz0"}), "do not fill its size"),
        ((0, 7, [["a", "b"]]), "malformed at annotations.0"),
        ((0, 8, [SQUARE]), "category 8"),
    ],
)
def test_faulty_coco_files_name_their_cause(tmp_path, annotation, message):
    with pytest.raises(InputError, match=message):
        scan(write(tmp_path, {"0.jpg": photo(0), "a.json": coco_file([annotation])}))


def test_masks_beside_polygons_need_a_choice(tmp_path):
    write_pairs(tmp_path, [binary(0)], {"a.json": coco_file([(0, 7, [SQUARE])], ["images/0.png"])})
    with pytest.raises(InputError, match=r'\{"layout": "coco"\} or \{"layout": "pairs"\}'):
        scan(tmp_path)
    assert_labels(scan(tmp_path, layout="coco"), [square() * 7])
    assert_labels(scan(tmp_path, layout="pairs"), [binary(0) // 255])


def test_labelme_shapes(tmp_path):
    patch = io.BytesIO()
    Image.fromarray(np.eye(4, dtype=bool)).save(patch, "PNG")
    shapes = [
        {"label": "Box", "shape_type": "Rectangle", "points": [[23, 23], [8, 8]]},
        {
            "label": "box",
            "shape_type": "mask",
            "points": [[40, 2], [43, 5]],
            "mask": base64.b64encode(patch.getvalue()).decode(),
        },
        {"label": "__ignore__", "points": [[0, 40], [63, 40], [63, 47], [0, 47]]},
        {"label": "box", "shape_type": "polygon", "points": [[1, 1]]},
    ]
    files = {
        "a.jpg": photo(0),
        "a.json": {"shapes": shapes, "imagePath": "..\\old.jpg"},
        "b.json": '{"shapes": [',
    }
    dataset = scan(write(tmp_path, files))
    expected = square()
    expected[2:6, 40:44], expected[40:] = np.eye(4), 255
    assert_labels(dataset, [expected])
    assert (named(dataset, "bad_shapes"), named(dataset, "unreadable")) == (["a.json"], ["b.json"])


@pytest.mark.parametrize("form", ["{}\n", "\ufeff{} \r\n\r\n", "\n{} 0.93"])
def test_yolo_polygons(tmp_path, form):
    line = "0 " + " ".join(str(point / (48 if at % 2 else 64)) for at, point in enumerate(SQUARE))
    files = {
        "train/images/a.jpg": photo(0),
        "train/images/b.jpg": photo(1),
        "train/labels/a.txt": form.format(line),
    }
    dataset = scan(write(tmp_path, files | {"mine.yaml": "names:\n  0: no\n  1: yes"}))
    assert [(info.name, info.source_id) for info in dataset.classes] == [
        ("background", None),
        ("no", 0),
        ("yes", 1),
    ]
    assert_labels(dataset, [square(), square() * 0])
    with pytest.raises(InputError, match=r"a\.txt, line 1"):
        scan(write(tmp_path, {"train/labels/a.txt": "0 8 8 24 8 24 24"}))


def xml(*names):
    return f"<annotation>{''.join(f'<object><name>{name}</name></object>' for name in names)}</annotation>"


def test_voc_uses_class_masks_and_names_them_from_xml(tmp_path):
    masks = [TRUTHS[0], TRUTHS[1] % 2, TRUTHS[2] // 2 * 2]
    for n, names in enumerate([("cat", "dog"), ("cat",), ("dog",)]):
        files = {"JPEGImages/{}.jpg": photo(n), "Annotations/{}.xml": xml(*names)}
        files |= {
            "SegmentationClass/{}.png": paletted(masks[n]),
            "SegmentationObject/{}.png": paletted(TRUTHS[0]),
        }
        write(tmp_path, {name.format(n): content for name, content in files.items()})
    write(
        tmp_path / "ImageSets",
        {"Segmentation/val.txt": "2", "Segmentation/trainval.txt": "0\n1\n2", "Main/test.txt": "0"},
    )
    dataset = scan(tmp_path)
    assert (classes(dataset), dataset.splits) == (
        {0: "background", 1: "cat", 2: "dog"},
        {"train": 2, "val": 1},
    )
    assert_labels(dataset, masks)
    assert [sample.tags for sample in scan(tmp_path, layout="voc_tags").samples] == [[1, 2], [1], [2]]


def test_xml_entities_are_not_expanded(tmp_path):
    entity = '<!DOCTYPE a [<!ENTITY e "cat">]>' + xml("&e;")
    dataset = scan(
        write(tmp_path, {"a.jpg": photo(0), "a.xml": xml("dog"), "b.jpg": photo(1), "b.xml": entity})
    )
    assert (classes(dataset), named(dataset, "unreadable")) == ({0: "background", 1: "dog"}, ["b.xml"])


def test_cityscapes_ignores_what_its_benchmark_does(tmp_path):
    for n, ids in enumerate(TRUTHS):
        name = f"train/ulm/ulm_00000{n}_000019"
        files = {
            f"leftImg8bit/{name}_leftImg8bit.png": photo(n),
            f"gtFine/{name}_gtFine_color.png": COLORS[ids],
        }
        write(tmp_path, files | {f"gtFine/{name}_gtFine_labelIds.png": np.array([7, 26, 4], np.uint8)[ids]})
    dataset = scan(tmp_path)
    assert (len(dataset.classes), classes(dataset)[7], classes(dataset)[26]) == (19, "road", "car")
    assert_labels(dataset, np.array([7, 26, 255])[TRUTHS])


def test_nnunet(tmp_path):
    for n, ids in enumerate(TRUTHS):
        part = "Ts" if n == 2 else "Tr"
        write(tmp_path, {f"images{part}/case_{n}_0000.png": photo(n), f"labels{part}/case_{n}.png": ids})
    dataset = scan(write(tmp_path, {"dataset.json": {"labels": {"background": 0, "disc": 1, "ignore": 2}}}))
    assert (classes(dataset), dataset.splits) == ({0: "background", 1: "disc"}, {"train": 2, "test": 1})
    assert_labels(dataset, np.array([0, 1, 255])[TRUTHS])


def test_fuse_colours_are_named_by_overlap_and_not_by_the_files_colours(tmp_path):
    names, outlines = [f"Frame 1  ({n}).jpg" for n in range(3)], []
    for n, ids in enumerate(TRUTHS):
        fuse = (COLORS + 20)[ids]
        fuse[0, 0] = 0
        write(
            tmp_path / "images",
            {names[n]: photo(n), f"{names[n]}___fuse.png": fuse, f"{names[n]}___save.png": COLORS[ids]},
        )
        for value in (1, 2):
            contour = cv2.findContours(binary(n, value), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0][0]
            outlines.append((n, 1_390_000 + value, [contour.ravel().tolist()]))
        outlines.append((n, 1_390_000, compressed(ids == 0)))
    categories = [
        {"id": 1_390_000 + at, "name": name, "color": f"#{bytes((COLORS + 20)[(at + 1) % 3]).hex()}"}
        for at, name in enumerate(["Ground", "Ball", "Team", "Coaches"])
    ]
    dataset = scan(write(tmp_path, {"COCO_Football Pixel.json": coco_file(outlines, names, categories)}))
    assert classes(dataset) == {0: "Ground", 1: "Ball", 2: "Team"}
    assert "Coaches" in found(dataset, "unused_classes")[0].message
    np.testing.assert_array_equal(np.array(labels(dataset))[:, 1:], np.array(TRUTHS)[:, 1:])


def test_a_name_padded_with_nul_is_the_same_class(tmp_path):
    files = {"a.jpg": photo(0), "b.jpg": photo(1), "tags.csv": "image,tags\na.jpg,cat\0\nb.jpg,cat"}
    dataset = scan(write(tmp_path, files))
    assert (classes(dataset), dataset.classes[1].images) == ({0: "background", 1: "cat"}, 2)


def test_one_folder_a_class_gives_tags(tmp_path):
    folders = ["train/cat", "train/dog", "val/cat", "val/dog"]
    dataset = scan(write(tmp_path, {f"pets/{folder}/1.jpg": photo(n) for n, folder in enumerate(folders)}))
    assert (dataset.kind, classes(dataset)) == ("tags", {0: "background", 1: "cat", 2: "dog"})
    assert [(sample.tags, sample.split) for sample in dataset.samples][1:3] == [([2], "train"), ([1], "val")]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.jpg": photo(0), "a.json": '{"shapes": [,]}'}, r"could be read.*a\.json is not valid JSON"),
        ({"a.nii.gz": b""}, r"holds no images \(1 .gz\)"),
        ({"a.jpg": photo(0), "b.jpg": photo(1)}, "no labels were found"),
        (
            {
                f"{f}/{f[0] * 3}{n + ord(f[0])}.png": one
                for n in (1, 2)
                for f, one in (("images", photo(n)), ("masks", binary(n)))
            },
            "no labels",
        ),
    ],
)
def test_a_folder_with_no_labels_says_so(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        scan(write(tmp_path, files))
