"""nnU-Net's raw layout, for 2D images: imagesTr/case_0000.png, labelsTr/case.png and dataset.json."""

import re

from ...errors import InputError
from ..class_files import classes_in
from ..listing import Listing
from ..tree import Tree, matches, name_of, stem_of
from .pairs import pair_files


def read_nnunet(tree: Tree) -> Listing | None:
    descriptions = [path for path in tree.files if name_of(path) == "dataset.json"]
    if not descriptions or not any(matches(path, ["labelsTr"]) for path in tree.files):
        return None
    if len(descriptions) > 1:
        raise InputError(
            f"the folder holds several nnU-Net datasets: register one, such as {descriptions[0]}"
        )
    images = [path for path in tree.images if matches(path, ["imagesT[rs]"])]
    if not images:
        raise InputError("this nnU-Net dataset holds no 2D images: export its slices as PNG or TIFF")
    further = [path for path in images if re.search(r"_000[1-9]$", stem_of(path))]
    tree.report_files("warning", "channels", "Only channel 0000 of each case is used, and not these", further)
    masks = [path for path in tree.rasters if matches(path, ["labelsT[rs]"])]
    listing = pair_files(tree, sorted(set(images) - set(further)), masks)
    if listing:
        description = tree.json(descriptions[0])
        labels = description.get("labels") if isinstance(description, dict) else None
        if isinstance(labels, dict) and any(isinstance(value, list) for value in labels.values()):
            # A region joins several values, so only those of one value can name it.
            sets = {name: value if isinstance(value, list) else [value] for name, value in labels.items()}
            labels = {name: values[0] for name, values in sets.items() if len(values) == 1}
        listing.declared = classes_in({"labels": labels})
        for item in listing.items:
            item.split = "test" if matches(item.image, ["imagesTs"]) else "train"
    return listing
