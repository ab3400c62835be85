"""Ways in which a folder holds its labels. Each reader returns None for a tree that is not of its kind."""

from collections.abc import Callable

from ...errors import InputError
from ..listing import Listing
from ..tree import Tree
from .pairs import read_pairs

LAYOUTS: dict[str, Callable[[Tree], Listing | None]] = {
    "pairs": read_pairs,
    "class_masks": read_pairs,
}


def find_layout(tree: Tree) -> Listing:
    if listing := read_pairs(tree):
        listing.layout = listing.layout or "pairs"
        return listing
    raise InputError("no labels found")
