"""What a layout finds in a tree, before any pixel is read."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from ..images import Size
from .catalog import SourceClass
from .options import DeclaredClass, Split
from .schema import MaskFile, Shape
from .tree import Tree, fold, name_of, stem_of


@dataclass(slots=True)
class Item:
    image: str
    masks: list[MaskFile] = field(default_factory=list)
    shapes: list[Shape] = field(default_factory=list)
    tags: list[int] = field(default_factory=list)
    split: Split | None = None
    frame: Size | None = None
    """The image size that the annotation file states."""
    relative: bool = False
    """The shapes' points are fractions of the image's sides."""


@dataclass
class Listing:
    kind: Literal["masks", "class_masks", "shapes", "tags"]
    items: list[Item]
    classes: list[SourceClass] = field(default_factory=list)
    """For every kind but masks, whose classes come from their pixels."""
    declared: list[DeclaredClass] | None = None
    """For masks: a class list that the layout supplies in place of a class file."""
    layout: str | None = None


def add_unlabelled(tree: Tree, listing: Listing, images: list[str], *, background: bool = False) -> None:
    """Name the images that have no labels, and keep them if that is what they should mean."""
    missing = sorted(set(images) - {item.image for item in listing.items})
    what = {"tags": "tags", "shapes": "annotation"}.get(listing.kind, "mask")
    if (tree.options.missing_masks or ("background" if background else "skip")) == "background":
        listing.items += [Item(image) for image in missing]
        message = (
            f'Images with no {what} count as all background; {{"missing_masks": "skip"}} leaves them out'
        )
        tree.report_files("info", "no_labels", message, missing)
    else:
        message = f'Images with no {what} are left out; {{"missing_masks": "background"}} keeps them as empty'
        tree.report_files("warning", "no_labels", message, missing)


class ImageIndex:
    """Finds the images that a list or an annotation file means, however it spells their paths."""

    def __init__(self, images: list[str]) -> None:
        self._by_name: dict[str, list[str]] = defaultdict(list)
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._by_tail: dict[str, list[str]] = defaultdict(list)
        for image in images:
            parts = fold(image).split("/")
            self._by_name[parts[-1]].append(image)
            self._by_stem[stem_of(parts[-1])].append(image)
            if len(parts) > 1:
                self._by_tail[f"{parts[-2]}/{stem_of(parts[-1])}"].append(image)
        for stem in [stem for stem in self._by_stem if stem.isdecimal()]:  # Spreadsheets drop leading zeros.
            self._by_stem.setdefault(stem.lstrip("0") or "0", self._by_stem[stem])

    def find(self, reference: str, near: str = "") -> list[str]:
        """The best matches: by the longest shared ending, then by nearness to the file `near`."""
        parts = [
            part for part in fold(reference).strip().replace("\\", "/").split("/") if part not in ("", ".")
        ]
        if not parts:
            return []
        name = parts[-1]
        found = self._by_name.get(name) or self._by_stem.get(name) or self._by_stem.get(stem_of(name), [])
        if len(found) < 2:
            return found
        here = fold(near).split("/")
        if len(found) > 16:  # Keeps the search linear where every folder repeats the same names.
            folder = (here[-2:-1] + parts[:-1] or [""])[-1]
            found = self._by_tail.get(f"{folder}/{stem_of(name)}", found)
        words = [stem_of(part) for part in here]

        def closeness(image: str) -> tuple[int, int, int]:
            own = fold(image).split("/")[:-1]
            shared = sum(any(folder in word for word in words) for folder in own)
            return _shared(own[::-1], parts[-2::-1]), _shared(own, here), shared

        scores = {image: closeness(image) for image in found}
        best = max(scores.values())
        return [image for image in found if scores[image] == best]

    def one(self, reference: str, near: str = "") -> str | None:
        found = self.find(reference, near)
        exact = [image for image in found if name_of(image) == name_of(reference)]
        return (exact or found)[0] if len(exact or found) == 1 else None


def _shared(first: list[str], second: list[str]) -> int:
    return next(
        (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b),
        min(len(first), len(second)),
    )
