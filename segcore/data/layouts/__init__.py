"""Ways in which a folder holds its labels. Each reader returns None for a tree that is not of its kind."""

import json
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from ...errors import InputError
from ..listing import Listing
from ..tree import Tree, suffix_of
from .cityscapes import read_cityscapes
from .coco import read_coco
from .fuse import read_fuse
from .labelme import read_labelme
from .nnunet import read_nnunet
from .pairs import read_pairs
from .tag_folders import read_tag_folders
from .tag_table import read_tag_table
from .voc import read_voc, read_voc_tags
from .yolo import read_yolo


class Layout(NamedTuple):
    read: Callable[[Tree], Listing | None]
    rank: int
    """The lowest rank that fits is used: exact formats, then general ones, then tags."""


LAYOUTS = {
    "fuse": Layout(read_fuse, 0),
    "cityscapes": Layout(read_cityscapes, 0),
    "nnunet": Layout(read_nnunet, 0),
    "voc": Layout(read_voc, 0),
    "coco": Layout(read_coco, 1),
    "labelme": Layout(read_labelme, 1),
    "yolo": Layout(read_yolo, 1),
    "pairs": Layout(read_pairs, 1),
    "class_masks": Layout(lambda tree: read_pairs(tree) if tree.options.layout else None, 1),
    "tag_table": Layout(read_tag_table, 2),
    "voc_tags": Layout(read_voc_tags, 2),
    "tag_folders": Layout(read_tag_folders, 3),
}
_RIVAL_SHARE = 0.5
"""A second reading is as plausible as the first when it labels this share of as many images."""


def find_layout(tree: Tree) -> Listing:
    options = tree.options
    names = [options.layout] if options.layout else ["pairs"] if options.masks else list(LAYOUTS)
    if options.annotations and not (options.layout or options.masks):
        tree.narrow(tree.files, "annotations")
        names = [name for name in names if name not in ("fuse", "cityscapes", "nnunet", "voc", "pairs")]
    earlier, hints = tree.findings, []
    for rank in sorted({LAYOUTS[name].rank for name in names}):
        found = []
        for name in (name for name in names if LAYOUTS[name].rank == rank):
            tree.findings = []
            if (listing := LAYOUTS[name].read(tree)) and listing.items:
                listing.layout = listing.layout or name
                found.append((listing, tree.findings))
            else:
                hints += tree.findings
        if found:
            found.sort(key=lambda pair: -_labelled(pair[0]))
            _refuse_rivals([listing for listing, _ in found])
            tree.findings = earlier + hints + found[0][1]
            return found[0][0]
    if unreadable := [item.message for item in hints if item.code == "unreadable"]:
        raise InputError(f"no annotation file could be read. {unreadable[0]}")
    raise InputError(" ".join([_nothing_found(tree), *(item.message for item in earlier + hints)]))


def _labelled(listing: Listing) -> int:
    return sum(bool(item.masks or item.shapes or item.tags) for item in listing.items)


def _refuse_rivals(listings: list[Listing]) -> None:
    if len(listings) > 1 and _labelled(listings[1]) >= _RIVAL_SHARE * _labelled(listings[0]):
        fields = " or ".join(json.dumps({"layout": listing.layout}) for listing in listings[:2])
        raise InputError(f"the folder holds labels in two forms: choose with {fields}")


def _nothing_found(tree: Tree) -> str:
    counts = Counter(suffix_of(path) or "no extension" for path in tree.files).most_common(5)
    held = ", ".join(f"{count} {suffix}" for suffix, count in counts) or "no files"
    if not tree.rasters:
        return f"the folder holds no images ({held}): give a folder of JPEG, PNG, TIFF, BMP or WebP files."
    as_asked = f' in the layout "{tree.options.layout}"' if tree.options.layout else ""
    return (
        f"no labels were found{as_asked} for the images ({held}). Give the folder that holds both images and "
        'labels, or say where they are, as in {"images": "photos", "masks": "truth"}.'
    )
