"""YOLO polygons: for each image a text file of `class x1 y1 x2 y2 ...`, in fractions of its sides."""

import re

from ...errors import InputError
from ..catalog import SourceClass
from ..class_files import declared_classes, read_class_file
from ..listing import ImageIndex, Item, Listing, add_unlabelled
from ..options import DeclaredClass
from ..schema import Shape
from ..tree import Tree, folder_of, stem_of

_POLYGON = re.compile(rb"\d+(\.0+)?([\s,;]+-?[\d.,]+(e-?\d+)?){6}", re.IGNORECASE)
_BOX = 4


def read_yolo(tree: Tree) -> Listing | None:
    index = ImageIndex(tree.images)
    texts = tree.annotations(".txt")
    images = {path: image for path in texts if (image := index.one(stem_of(path), path))}
    lines = (line for path in images for line in tree.head(path).replace(b"\0", b"").splitlines())
    if not any(_POLYGON.search(line) for line in lines):
        if 2 * len(images) > len(tree.images):
            tree.report(
                "info", "boxes_only", "The text files beside the images hold no polygons, and are unused."
            )
        return None
    items: dict[str, Item] = {}
    boxed = []
    for path, image in images.items():
        rows = _read_rows(tree, path)
        boxed += [path] if any(len(points) == _BOX for _, points in rows) else []
        shapes = [Shape(value=value, kind="coco_polygon", points=points) for value, points in rows]
        # Small objects are painted last, so that none is lost under a large one.
        shapes = sorted((shape for shape in shapes if len(shape.points) > _BOX), key=_extent, reverse=True)
        items[image] = Item(image, shapes=shapes, relative=True)
    label_folders = set(map(folder_of, images)) - {""}
    strays = [path for path in texts if path not in images and folder_of(path) in label_folders]
    strays = [path for path in strays if _POLYGON.search(tree.head(path))]
    tree.report_files("warning", "no_image", "Annotations with no image are left out", strays)
    tree.report_files("warning", "boxes_only", "Objects with a box and no outline are left unmarked", boxed)
    used = {shape.value for item in items.values() for shape in item.shapes}
    names = {at if entry.value is None else entry.value: entry.name for at, entry in enumerate(_names(tree))}
    classes = [
        SourceClass(value, names.get(value, f"class_{value}"), value, occurs=value in used)
        for value in sorted(used | set(names))
    ]
    listing = Listing("shapes", list(items.values()), classes)
    labelled = set(map(folder_of, items))  # In this format, an image with no objects needs no file.
    add_unlabelled(
        tree, listing, [path for path in tree.images if folder_of(path) in labelled], background=True
    )
    add_unlabelled(tree, listing, [path for path in tree.images if folder_of(path) not in labelled])
    return listing


def _names(tree: Tree) -> list[DeclaredClass]:
    others = (
        read_class_file(tree, path)
        for path in tree.with_suffix(".yaml", ".yml")
        if b"names" in tree.head(path)
    )
    return declared_classes(tree) or next(filter(None, others), [])


def _extent(shape: Shape) -> float:
    xs, ys = shape.points[::2], shape.points[1::2]
    return (max(xs) - min(xs)) * (max(ys) - min(ys))


def _read_rows(tree: Tree, path: str) -> list[tuple[int, list[float]]]:
    rows = []
    for number, line in enumerate(tree.text(path).splitlines(), 1):
        if not (words := line.partition("#")[0].replace(";", " ").replace(", ", " ").split()):
            continue
        try:
            value, *points = map(float, words if len(words) > 1 else words[0].split(","))
        except ValueError:
            value, points = -1.0, []
        points = points[: len(points) // 2 * 2]  # Predictions end in a confidence.
        if value < 0 or not value.is_integer() or len(points) < _BOX or not all(-1 <= p <= 2 for p in points):
            raise InputError(
                f"{path}, line {number}: expected a class number, then x and y as fractions such as 0.25, "
                f"but found {line[:40]!r}: mend the line"
            )
        rows.append((int(value), points))
    return rows
