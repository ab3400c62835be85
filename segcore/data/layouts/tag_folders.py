"""Tags as folders: each image shows the class that its folder is named after."""

from collections import defaultdict

from ..declared_splits import split_in
from ..listing import Item, Listing, Vocabulary, add_unlabelled
from ..pairing.roles import names_a_role
from ..tree import Tree, folder_of


def read_tag_folders(tree: Tree) -> Listing | None:
    folders = {folder_of(image) for image in tree.images}
    parts = {
        folder: [part for part in folder.split("/") if part and not split_in(part)] for folder in folders
    }
    common = set.intersection(*(set(own) for own in parts.values() if own)) if any(parts.values()) else set()
    names = {folder: next((part for part in own if part not in common), "") for folder, own in parts.items()}
    by_name: dict[str, list[str]] = defaultdict(list)
    for image in tree.images:
        by_name[names[folder_of(image)]].append(image)
    by_name.pop("", None)
    # Masks that pair with nothing, and a folder for each case, are not classes.
    is_plausible = not any(map(names_a_role, by_name)) and 2 * len(by_name) <= len(tree.images)
    if len(by_name) < 2 or not (is_plausible or tree.options.layout):
        return None
    vocabulary = Vocabulary(tree)
    items = [
        Item(image, tags=[vocabulary.value(name)]) for name, images in by_name.items() for image in images
    ]
    listing = Listing("tags", items, vocabulary.classes())
    add_unlabelled(tree, listing, tree.images)
    return listing
