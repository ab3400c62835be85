"""LabelMe: one JSON file of shapes for each image."""

import base64
import binascii
from typing import Literal

from pydantic import BaseModel, Field, FiniteFloat

from ...errors import InputError
from ...images import decode_image
from ..listing import ImageIndex, Item, Listing, Vocabulary, add_unlabelled, parse
from ..schema import Shape
from ..tree import Tree, stem_of

_KINDS: dict[str, tuple[Literal["polygon", "circle", "line", "points", "bitmap"], int]] = {
    "polygon": ("polygon", 3),
    "rectangle": ("polygon", 2),
    "oriented_rectangle": ("polygon", 4),
    "rotation": ("polygon", 4),
    "circle": ("circle", 2),
    "line": ("line", 2),
    "linestrip": ("line", 2),
    "point": ("points", 1),
    "points": ("points", 1),
    "mask": ("bitmap", 1),
}
"""Our kind of shape, and the fewest points that make one."""


class _Shape(BaseModel):
    label: str
    points: list[tuple[FiniteFloat, FiniteFloat]]
    shape_type: str | None = None
    mask: str | None = None


class _File(BaseModel):
    shapes: list[_Shape]
    image: str = Field("", alias="imagePath")
    width: int | None = Field(None, alias="imageWidth")
    height: int | None = Field(None, alias="imageHeight")


def read_labelme(tree: Tree) -> Listing | None:
    paths = [path for path in tree.annotations(".json") if b'"shapes"' in tree.head(path).replace(b"\0", b"")]
    if not paths:
        return None
    index, vocabulary = ImageIndex(tree.images), Vocabulary(tree)
    items: dict[str, Item] = {}
    strays, broken = [], []
    for path in paths:
        try:
            file = parse(_File, tree.json(path), path)
        except InputError as error:
            tree.report("warning", "unreadable", f"Left out, because {error}.", [path])
            continue
        # Files are often renamed together, which leaves the path inside out of date.
        image = index.one(stem_of(path), path) or index.one(file.image, path)
        if not image or image in items:
            strays.append(path)
            continue
        shapes = [_shape(shape, vocabulary.value(shape.label)) for shape in file.shapes]
        broken += [] if all(shapes) else [path]
        frame = (file.width, file.height) if file.width and file.height else None
        items[image] = Item(image, shapes=[shape for shape in shapes if shape], frame=frame)
    tree.report_files(
        "warning", "no_image", "Annotations with no image file of their own are left out", strays
    )
    tree.report_files(
        "warning", "bad_shapes", "Shapes of unknown type or too few points are left out", broken
    )
    listing = Listing("shapes", list(items.values()), vocabulary.classes())
    if items:
        add_unlabelled(tree, listing, tree.images)
    return listing


def _shape(shape: _Shape, value: int) -> Shape | None:
    shape_type = (shape.shape_type or "polygon").strip().lower()
    kind, fewest = _KINDS.get(shape_type, (None, 0))
    points = shape.points[:2] if kind == "circle" else shape.points
    if not kind or len(points) < fewest or (kind == "bitmap" and not _is_picture(shape.mask)):
        return None
    if shape_type == "rectangle" and len(points) == 2:
        (left, top), (right, bottom) = points
        points = [(left, top), (right, top), (right, bottom), (left, bottom)]
    flat = [number for point in points for number in point]
    return Shape(value=value, kind=kind, points=flat, data=shape.mask or "")


def _is_picture(data: str | None) -> bool:
    try:
        decode_image(base64.b64decode(data or ""))
    except (binascii.Error, ValueError):
        return False
    return True
