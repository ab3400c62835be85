"""Builders of small generated datasets."""

import json

import numpy as np
from PIL import Image

from segcore.data import DatasetOptions, load_labels, scan_dataset
from segcore.data.synthetic import draw_shapes

SIZE = (64, 48)
COLORS = np.array([[0, 0, 0], [200, 30, 30], [30, 60, 220]], np.uint8)


def photo(seed, size=SIZE):
    return draw_shapes(size, seed)[0]


def truth(seed, size=SIZE):
    """Ids 0, 1 and 2."""
    return draw_shapes(size, seed)[1]


def binary(seed, class_id=1, size=SIZE):
    return (truth(seed, size) == class_id).astype(np.uint8) * 255


def paletted(ids, colors=COLORS):
    image = Image.fromarray(ids)
    image.putpalette(np.asarray(colors, np.uint8).tobytes())
    return image


def write(root, files):
    """Each value is saved as what it is: an image, text, bytes or JSON."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray | Image.Image):
            (Image.fromarray(content) if isinstance(content, np.ndarray) else content).save(path)
        elif isinstance(content, bytes):
            path.write_bytes(content)
        else:
            path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return root


def write_pairs(root, masks, extra=None, suffix="png"):
    for number, mask in enumerate(masks):
        size = mask.size if isinstance(mask, Image.Image) else mask.shape[1::-1]
        write(root, {f"images/{number}.png": photo(number, size), f"masks/{number}.{suffix}": mask})
    return write(root, extra or {})


def scan(root, previous=None, **options):
    return scan_dataset(root, DatasetOptions(**options), previous_classes=previous and previous.classes)


def labels(dataset):
    return [load_labels(dataset, sample) for sample in dataset.samples]


def classes(dataset):
    return {info.id: info.name for info in dataset.classes}


def found(dataset, code):
    return [finding for finding in dataset.findings if finding.code == code]


def named(dataset, code):
    return sorted(name for finding in found(dataset, code) for name in finding.files)


def assert_labels(dataset, expected):
    np.testing.assert_array_equal(labels(dataset), expected)
