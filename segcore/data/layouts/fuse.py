"""SuperAnnotate's export: `a.jpg___fuse.png` holds the colours, and `a.jpg___save.png` is not a label."""

from collections import Counter, defaultdict

import numpy as np

from ...errors import InputError
from ..class_files import declared_classes
from ..colors import to_hex
from ..listing import Item, Listing
from ..masks import read_mask
from ..options import DeclaredClass
from ..shapes import paint
from ..tree import Tree
from .coco import read_coco
from .pairs import pair_files

_ENOUGH_IMAGES = 6
"""For each category. Naming needs a clear majority, not every image."""
_SPECK_SHARE = 0.001


def read_fuse(tree: Tree) -> Listing | None:
    masks = tree.rasters_with("___fuse.")
    if not masks:
        return None
    renders = tree.rasters_with("___save.")
    listing = pair_files(tree, sorted(set(tree.images) - {*masks, *renders}), masks)
    if listing:
        tree.report_files(
            "info", "renderings", "The tool's own renders are not labels, and are unused", renders
        )
        listing.declared = declared_classes(tree) or _names_by_overlap(tree, listing.items)
    return listing


def _names_by_overlap(tree: Tree, items: list[Item]) -> list[DeclaredClass]:
    """Name each colour after the COCO category that it coincides with. The file's own colours are others."""
    findings = list(tree.findings)
    polygons = read_coco(tree)
    tree.findings = findings
    if not polygons or len(polygons.classes) > 255:
        return []
    masks = {item.image: item.masks[0].path for item in items if item.masks}
    overlaps: dict[int, Counter[int]] = defaultdict(Counter)
    seen: Counter[int] = Counter()
    fills = {source.value: fill for fill, source in enumerate(polygons.classes, 1)}
    for item in polygons.items:
        values = {shape.value for shape in item.shapes}
        if item.image in masks and any(seen[value] < _ENOUGH_IMAGES for value in values):
            seen.update(values if _add_overlaps(tree, masks[item.image], item, fills, overlaps) else ())
    total = sum(counts.total() for counts in overlaps.values())
    classes: list[tuple[int, DeclaredClass]] = []
    for color, counts in overlaps.items():
        fill, shared = counts.most_common(1)[0]
        if color == 0 and fill and any(other[fill] > shared for other in overlaps.values()):
            continue  # Black specks lie inside regions that have a colour of their own.
        if fill and 2 * shared > counts.total():
            classes.append((fill, DeclaredClass(name=polygons.classes[fill - 1].name, color=to_hex(color))))
        elif color == 0 and counts.total() > _SPECK_SHARE * total:
            classes.append((0, DeclaredClass(name="background", color=to_hex(color))))
    named = {fill for fill, _ in classes}
    if unused := [source.name for source in polygons.classes if fills[source.value] not in named]:
        tree.report(
            "warning", "unused_classes", f"Declared classes match no mask colour: {', '.join(unused)}."
        )
    tree.report("info", "class_file", "Colours are named by their overlap with the COCO file's polygons.")
    if 0 not in named and all(entry.color != "#000000" for _, entry in classes):
        classes.append((256, DeclaredClass(name="unlabelled", color="#000000")))
    return [entry for _, entry in sorted(classes, key=lambda pair: pair[0])]


def _add_overlaps(
    tree: Tree, path: str, item: Item, fills: dict[int, int], overlaps: dict[int, Counter[int]]
) -> bool:
    try:
        mask = read_mask(tree.read(path))
    except InputError:
        return False
    if item.frame not in (None, mask.runs.size):
        return False
    drawn = paint([(shape, fills[shape.value]) for shape in item.shapes], mask.runs.size)[::2, ::2]
    colors = mask.runs.with_values(mask.read(mask.runs.values, "color")).dense(np.uint32)[::2, ::2]
    pairs, counts = np.unique(colors << 8 | drawn, return_counts=True)
    for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
        overlaps[pair >> 8][pair & 255] += count
    return True
