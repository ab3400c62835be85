"""COCO files: polygons, and run lengths both plain and compressed."""

from collections import defaultdict
from typing import Any

from pycocotools import mask as coco
from pydantic import BaseModel, FiniteFloat, NonNegativeInt

from ...errors import InputError
from ..catalog import SourceClass
from ..declared_splits import split_in, split_of_path
from ..listing import ImageIndex, Item, Listing, add_unlabelled, parse
from ..schema import Shape
from ..tree import Tree, fold, stem_of


class _Image(BaseModel):
    id: int | str
    file_name: str
    width: int | None = None
    height: int | None = None


class _Category(BaseModel):
    id: int
    name: str


class _RunLengths(BaseModel):
    size: tuple[int, int]
    counts: str | list[NonNegativeInt]


class _Annotation(BaseModel):
    image_id: int | str
    category_id: int
    segmentation: list[list[FiniteFloat]] | list[FiniteFloat] | _RunLengths | None = None
    area: float | None = None


class _File(BaseModel):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


def read_coco(tree: Tree) -> Listing | None:
    index = ImageIndex(tree.images)
    classes: dict[str, SourceClass] = {}
    items: dict[str, tuple[str, Item]] = {}
    for path in tree.annotations(".json"):
        if not (file := _read_file(tree, path)):
            continue
        values = {}
        for category in file.categories:  # Files of one dataset may number a class differently.
            source = SourceClass(len(classes), category.name.strip() or f"class_{category.id}", category.id)
            values[category.id] = classes.setdefault(fold(source.name), source).value
        for item in _items(tree, path, file, values, index):
            earlier, rival = items.setdefault(item.image, (path, item))
            if earlier != path and rival.shapes != item.shapes:
                raise InputError(
                    f"{earlier} and {path} both label {item.image}: "
                    f'choose with {{"annotations": "{earlier}"}}'
                )
            rival.split = rival.split or item.split
    listing = Listing("shapes", [item for _, item in items.values()])
    used = {shape.value for item in listing.items for shape in item.shapes}
    if not used:
        return None
    for source in classes.values():
        source.occurs = source.value in used
    # Roboflow lists the project itself as category 0.
    listing.classes = [source for source in classes.values() if source.occurs or source.source_id != 0]
    add_unlabelled(tree, listing, tree.images)
    return listing


def _read_file(tree: Tree, path: str) -> _File | None:
    head = tree.head(path)
    keys = (b'"images"', b'"annotations"', b'"categories"', b'"licenses"', b'"info"')
    if b'"shapes"' in head or not any(key in head.replace(b"\0", b"") for key in keys):
        return None
    document = tree.json(path)
    if not isinstance(document, dict) or not document.keys() >= {"images", "annotations", "categories"}:
        return None
    drawn = document["annotations"] if isinstance(document["annotations"], list) else []
    if not any(isinstance(entry, dict) and entry.get("segmentation") for entry in drawn):
        tree.report("info", "boxes_only", f"{path} holds no polygons or run lengths, and is unused.", [path])
        return None
    return parse(_File, document, path)


def _items(tree: Tree, path: str, file: _File, values: dict[int, int], index: ImageIndex) -> list[Item]:
    drawn: dict[str, list[_Annotation]] = defaultdict(list)
    for annotation in file.annotations:
        if annotation.category_id not in values:
            raise InputError(f"{path} uses category {annotation.category_id}, but does not list it: add it")
        drawn[str(annotation.image_id)].append(annotation)
    items, missing, boxed = [], [], []
    split = split_in(stem_of(path)) or split_of_path(path)
    for entry in file.images:
        if not (image := index.one(entry.file_name, path)):
            missing.append(entry.file_name)
            continue
        frame = (entry.width, entry.height) if entry.width and entry.height else None
        item = Item(image, split=split, frame=frame)
        # Small objects are painted last, so that none is lost under a large one.
        for annotation in sorted(drawn[str(entry.id)], key=lambda one: -(one.area or 0)):
            shapes = _shapes(annotation, values[annotation.category_id], item, path)
            item.shapes += shapes
            boxed += [] if shapes else [image]
        items.append(item)
    tree.report_files("warning", "no_image", f"{path} lists images that are missing, or not unique", missing)
    tree.report_files(
        "warning", "boxes_only", "Objects with a box and no outline are left unmarked", set(boxed)
    )
    return items


def _shapes(annotation: _Annotation, value: int, item: Item, path: str) -> list[Shape]:
    outline = annotation.segmentation
    if isinstance(outline, _RunLengths):
        height, width = outline.size
        counts = _decode_counts(outline.counts) if isinstance(outline.counts, str) else outline.counts
        item.frame = item.frame or (width, height)
        # pycocotools trusts the counts, and would read or write past its buffers.
        if (
            item.frame != (width, height)
            or sum(counts) != width * height
            or not 0 <= min(counts, default=-1) <= max(counts) < 2**32
        ):
            raise InputError(f"{path}: run lengths for {item.image} do not fill its size: export it again")
        plain: Any = {"size": [height, width], "counts": counts}
        packed: Any = coco.frPyObjects(plain, height, width)
        return [Shape(value=value, kind="rle", data=packed["counts"].decode())]
    flat = [number for number in outline or [] if not isinstance(number, list)]
    polygons = [part for part in outline or [] if isinstance(part, list)] or [flat]
    return [
        Shape(value=value, kind="coco_polygon", points=points[: len(points) // 2 * 2])
        for points in polygons
        if len(points) >= 6
    ]


def _decode_counts(text: str) -> list[int]:
    """COCO's compressed form: five bits a character, and each count relative to the one two before it."""
    counts: list[int] = []
    number = shift = 0
    for character in text:
        bits = ord(character) - 48
        number, shift = number | (bits & 31) << shift, min(shift + 5, 64)
        if not bits & 32:
            number -= (1 << shift) if bits & 16 else 0
            counts.append(number + (counts[-2] if len(counts) > 2 else 0))
            number = shift = 0
    return counts
