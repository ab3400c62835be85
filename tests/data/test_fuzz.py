"""Seeded damage to every kind of dataset, archive and manifest ends in a result or an `InputError`.

SEGSERVE_TEST_ROUNDS sets how many damaged copies of each are tried.
"""

import base64
import io
import json
import os
import random
import re
import shutil
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco

from segcore.data import Dataset, load_labels, plan_splits
from segcore.data.archives import unpack_zip
from segcore.errors import InputError
from segcore.images import decode_image
from segcore.inference.archive import MANIFEST, entry_names, read_entry, write_entries
from segcore.inference.tools import check_bundle
from tests.data.trees import COLORS, binary, paletted, photo, scan, truth, write
from tests.stored.homes import NEWEST, unpack

ROUNDS = int(os.environ.get("SEGSERVE_TEST_ROUNDS", 40))
SIZE = (24, 16)
WORDS = [
    "", "-1", "0", "255", "256", "1e999", "9E+99", "nan", "9" * 30, "9" * 5000, "²", "٣", "\0", "\n", '"',
    ",", ";", ":", "#", "[", "{", "*a", "&a", "<", "../0.png", "a" * 3000, " " * 3000, "void",
]  # fmt: skip
VALUES = [
    None, True, -1, 0, 1, 255, 2**31, 10**30, 1e308, float("nan"), 0.5, "", "²", "\0", "\ud800", "a" * 3000,
    "9" * 5000, [], [[]], [0], [1e308] * 8, [2**40, 2**40], {}, {"": {}},
]  # fmt: skip


def each(*patterns):
    """Three samples. Each pattern is a name with `{}` for the number, and a maker of its content."""
    return {name.format(n): make(n) for name, make in patterns for n in range(3)}


def picture(n):
    return photo(n, SIZE)


def ids(n):
    return truth(n, SIZE)


def encoded(image, kind="PNG", **options):
    Image.fromarray(image).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def coco_file():
    packed = coco.encode(np.asfortranarray(ids(0) == 1, np.uint8))["counts"].decode()
    outlines = [
        [[2, 2, 9, 2, 9, 9]],
        {"size": [16, 24], "counts": packed},
        {"size": [16, 24], "counts": [9, 375]},
    ]
    return {
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 24, "height": 16} for n in range(3)],
        "categories": [{"id": n, "name": name} for n, name in enumerate(["ground", "disc", "box"])],
        "annotations": [
            {"image_id": n, "category_id": n, "segmentation": outline, "area": 9}
            for n, outline in enumerate(outlines)
        ],
    }


def labelme_file(n):
    patch = base64.b64encode(encoded(binary(n, size=SIZE))).decode()
    kinds = [("polygon", "circle"), ("rectangle", "linestrip"), ("point", "mask")][n]
    points = [[2, 2], [9, 3], [9, 9]]
    shapes = [{"label": kind, "shape_type": kind, "points": points, "mask": patch} for kind in kinds]
    return {"shapes": shapes, "imagePath": f"{n}.png", "imageWidth": 24, "imageHeight": 16}


def xml(n):
    return f"<annotation><object><name>{['cat', 'dog'][n % 2]}</name></object></annotation>"


PAIRS = each(("images/{}.png", picture), ("masks/{}.png", ids))
COLOURED = each(("images/{}.jpg", picture), ("masks/{}.png", lambda n: COLORS[ids(n)]))
TREES = {
    "names": PAIRS | {"classes.txt": "0 ground\n1 disc\n2 box", "test.txt": "2.png"},
    "json classes": PAIRS | {"classes.json": [{"id": 1, "name": "disc", "color": [9, 9, 9]}, "box"]},
    "json map": PAIRS | {"id2label.json": {"0": "ground", "1": {"name": "disc"}, "box": 2}},
    "groups": PAIRS | {"who.csv": "image,group\n0,a\n1,a\n2,b", "splits.csv": "image,split\n0,train\n2,val"},
    "colour table": COLOURED | {"classes.csv": "name,r,g,b\nground,0,0,0\ndisc,200,30,30\nbox,30,60,220"},
    "colour lines": COLOURED | {"labelmap.txt": "ground:0,0,0::\ndisc:200,30,30::\nbox:30,60,220::"},
    "formats": each(("images/{}.tif", lambda n: picture(n)[..., 0] * np.uint16(16)), ("masks/{}.bmp", ids)),
    "lossy": each(("images/{}.webp", picture), ("masks/{}.jpg", lambda n: binary(n, size=SIZE))),
    "class masks": each(
        ("images/{}.ppm", picture),
        ("disc/{}.gif", lambda n: binary(n, size=SIZE)),
        ("box/{}.tif", lambda n: (ids(n) == 2).astype(np.float32)),
    ),
    "coco": each(("{}.jpg", picture)) | {"coco.json": coco_file()},
    "fuse": each(("{}.jpg", picture), ("{}.jpg___fuse.png", lambda n: COLORS[ids(n)]))
    | {"coco.json": coco_file()},
    "labelme": each(("{}.png", picture), ("{}.json", labelme_file)),
    "yolo": each(("images/{}.png", picture), ("labels/{}.txt", lambda n: f"{n % 2} .1 .1 .5 .1 .5 .6"))
    | {"data.yaml": "names:\n  0: disc\n  1: box"},
    "voc": each(
        ("JPEGImages/{}.jpg", picture),
        ("SegmentationClass/{}.png", lambda n: paletted(ids(n))),
        ("Annotations/{}.xml", xml),
    ),
    "voc tags": each(("{}.jpg", picture), ("{}.xml", xml)),
    "nnunet": each(("imagesTr/c{}_0000.png", picture), ("labelsTr/c{}.png", ids))
    | {"dataset.json": {"labels": {"background": 0, "disc": [1], "box": 2}}},
    "cityscapes": each(
        ("leftImg8bit/train/a/a_{}_leftImg8bit.png", picture),
        ("gtFine/train/a/a_{}_gtFine_labelIds.png", lambda n: ids(n) + 7),
    ),
    "tags": each(("{}.png", picture)) | {"tags.csv": "image,tags\n0.png,cat\n1.png,cat dog\n2.png,dog"},
    "flags": each(("{}.png", picture)) | {"tags.csv": "image,cat,dog\n0.png,1,0\n1.png,1,1\n2.png,0,1"},
}


def damage_value(document, draw):
    if not document or not isinstance(document, dict | list) or draw.random() < 0.05:
        return draw.choice(VALUES)
    key = draw.choice(list(document) if isinstance(document, dict) else range(len(document)))
    value = damage_value(document.pop(key), draw)
    if isinstance(document, list):
        document[key:key] = [value] * draw.choice([0, 1, 1, 1, 2])
    elif draw.random() < 0.9:
        document[key if draw.random() < 0.9 else draw.choice(WORDS)] = value
    return document


def damage(name, data, draw):
    if name.endswith(".json") and draw.random() < 0.85:
        with suppress(ValueError):
            return json.dumps(damage_value(json.loads(data), draw)).encode()
    if data.isascii():
        parts = re.split(rb"(\W)", data)
        parts[draw.randrange(len(parts))] = draw.choice(WORDS).encode()
        return b"".join(parts)
    # Headers and trailers are where readers decide things.
    at = draw.choice([draw.randrange(len(data)), draw.randrange(120), -draw.randrange(120)]) % len(data)
    return data[:at] + (draw.randbytes(1) + data[at + 1 :] if draw.random() < 0.85 else b"")


def read_all(folder, options):
    dataset = scan(folder, **options)
    assert Dataset.model_validate_json(dataset.model_dump_json()) == dataset
    assert not any("\0" in info.name for info in dataset.classes)
    for sample in dataset.samples:
        assert decode_image(dataset.image_path(sample)).pixels.shape == (*sample.size[::-1], 3)
        if dataset.kind == "masks":
            assert load_labels(dataset, sample).shape[-2:] == sample.size[::-1]
    plan_splits(dataset, folds=None, val_fraction=0.3, seed=0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", TREES)
def test_datasets(tmp_path, kind):
    options = {"group_file": "who.csv"} if kind == "groups" else {}
    read_all(write(tmp_path, TREES[kind]), options)
    sound = {name: (tmp_path / name).read_bytes() for name in TREES[kind]}
    weights = [8 if data.isascii() else 1 for data in sound.values()]
    for number in range(ROUNDS):
        draw, damaged = random.Random(f"{kind} {number}"), {}
        for name in draw.choices(list(sound), weights, k=draw.randint(1, 2)):
            damaged[name] = damage(name, damaged.get(name, sound[name]), draw)
        with suppress(InputError):
            read_all(write(tmp_path, damaged), options)
        write(tmp_path, {name: sound[name] for name in damaged})


def test_archives(tmp_path):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("a/é.txt", "a/b/c.txt"):
            with archive.open(name, "w", force_zip64=True) as entry:
                entry.write(b"text " * 9)
    for number in range(10 * ROUNDS):
        write(tmp_path, {"a.zip": damage("a.zip", file.getvalue(), random.Random(number))})
        with suppress(InputError):
            unpack_zip(tmp_path / "a.zip", tmp_path / "files", max_bytes=1000)
        assert {path.name for path in tmp_path.iterdir()} <= {"a.zip", "files"}
        shutil.rmtree(tmp_path / "files", ignore_errors=True)


@pytest.mark.filterwarnings("ignore")
def test_bundles(tmp_path):
    """Entries are damaged before they are packed, so that the container's checksums do not catch them."""
    unpack(NEWEST, tmp_path)
    [bundle] = (tmp_path / "home" / "models").iterdir()
    sound = {name: read_entry(bundle, name) for name in entry_names(bundle)}
    # Left in, the recipe and the scores would take most of the damage.
    sound[MANIFEST] = json.dumps(json.loads(sound[MANIFEST]) | {"recipe": {}, "metrics": {}}).encode()
    for number in range(ROUNDS):
        draw = random.Random(number)
        name = draw.choice([MANIFEST, MANIFEST, *sound])
        write_entries(bundle, (sound | {name: damage(name, sound[name], draw)}).items())
        with suppress(InputError):
            check_bundle(bundle, tmp_path)
