"""Cityscapes, and the datasets that share its file names and its table of labels."""

from ..listing import Listing
from ..options import DeclaredClass
from ..tree import Tree
from .pairs import pair_files

# The classes that the benchmark scores, in the order of their training ids: label id, name and colour.
_SCORED = (
    (7, "road", "#804080"),
    (8, "sidewalk", "#f423e8"),
    (11, "building", "#464646"),
    (12, "wall", "#66669c"),
    (13, "fence", "#be9999"),
    (17, "pole", "#999999"),
    (19, "traffic light", "#faaa1e"),
    (20, "traffic sign", "#dcdc00"),
    (21, "vegetation", "#6b8e23"),
    (22, "terrain", "#98fb98"),
    (23, "sky", "#4682b4"),
    (24, "person", "#dc143c"),
    (25, "rider", "#ff0000"),
    (26, "car", "#00008e"),
    (27, "truck", "#000046"),
    (28, "bus", "#003c64"),
    (31, "train", "#005064"),
    (32, "motorcycle", "#0000e6"),
    (33, "bicycle", "#770b20"),
)
_LABEL_IDS = range(34)


def read_cityscapes(tree: Tree) -> Listing | None:
    images = sorted(set(tree.rasters_with("_leftimg8bit.")) & set(tree.images))
    for ending in ("_gtfine_labelids", "_gtfine_labeltrainids", "_gtcoarse_labelids"):
        if listing := pair_files(tree, images, tree.rasters_with(f"{ending}.")):
            break
    else:
        return None
    by_label_id = ending.endswith("_labelids")
    listing.declared = [
        DeclaredClass(name=name, value=label_id if by_label_id else train_id, color=color)
        for train_id, (label_id, name, color) in enumerate(_SCORED)
    ]
    unscored = set(_LABEL_IDS) - {row[0] for row in _SCORED} if by_label_id else ()
    listing.declared += [DeclaredClass(name="void", value=value) for value in unscored]
    return listing
