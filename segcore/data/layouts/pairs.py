"""Image and mask files: one mask for each image, or one for each class."""

from collections import defaultdict

from ...errors import InputError
from ..catalog import SourceClass
from ..listing import Item, Listing, add_unlabelled
from ..pairing.matching import match_masks
from ..pairing.roles import split_roles
from ..pairing.variants import class_names, group_variants, label_variants, share_images
from ..schema import MaskFile
from ..tree import Tree, fold, folder_of, stem_of


def read_pairs(tree: Tree) -> Listing | None:
    images, masks = split_roles(tree)
    listing = pair_files(tree, images, masks)
    # A few flat pictures among many photographs are not their masks.
    paired = sum(bool(item.masks) for item in listing.items) if listing else 0
    if tree.options.layout or tree.options.masks or paired > 4 or 20 * paired >= len(images):
        return listing
    tree.findings.clear()
    return None


def pair_files(tree: Tree, images: list[str], masks: list[str]) -> Listing | None:
    matches = match_masks(images, masks) if images and masks else []
    if not matches:
        return None
    strays = set(masks) - {match.mask for match in matches}
    tree.report_files("warning", "no_image", "Masks with no image are left out", strays)
    variants = group_variants(tree, matches)
    if share_images(variants):
        variants = label_variants(tree, variants)
    per_class = share_images(variants) or tree.options.layout == "class_masks"
    if per_class and tree.options.layout == "pairs":
        raise InputError('images have several masks: choose one set with "masks", or remove "layout"')
    files: dict[str, list[MaskFile]] = defaultdict(list)
    for number, variant in enumerate(variants):
        for image, paths in variant.masks.items():
            files[image] += [MaskFile(path=path, value=number if per_class else None) for path in paths]
    listing = Listing("masks", [Item(image, masks=own) for image, own in files.items()])
    images = _without_renderings(tree, images, set(files))
    if per_class:
        listing.kind = listing.layout = "class_masks"
        listing.classes = [SourceClass(number, name) for number, name in enumerate(class_names(variants))]
        # In a folder with no masks at all, such as a withheld test set, a missing mask does not mean absent.
        labelled = {folder_of(image) for image in files}
        add_unlabelled(
            tree, listing, [image for image in images if folder_of(image) in labelled], background=True
        )
        images = [image for image in images if folder_of(image) not in labelled]
    else:
        joined = [file.path for own in files.values() if len(own) > 1 for file in own]
        tree.report_files(
            "info", "joined_masks", "Masks that each show a part of one image's labels are joined", joined
        )
    add_unlabelled(tree, listing, images)
    return listing


def _without_renderings(tree: Tree, images: list[str], paired: set[str]) -> list[str]:
    """Tools save previews such as `a.jpg___save.png` beside `a.jpg`."""
    names = {fold(image) for image in paired}
    renderings = {
        image
        for image in images
        if image not in paired
        and f"{folder_of(image)}/{stem_of(image)}".lstrip("/").casefold().split("__")[0] in names
    }
    tree.report_files("info", "renderings", "Pictures named after another image are not used", renderings)
    return [image for image in images if image not in renderings]
