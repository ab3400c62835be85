"""What a layout finds in a tree, before any pixel is read."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from ..errors import InputError
from ..images import Size
from .catalog import SourceClass, is_background, is_void
from .class_files import declared_classes
from .colors import from_hex
from .options import DeclaredClass, Split
from .pairing.words import common_start
from .schema import MaskFile, Shape
from .tree import Tree, fold, name_of, stem_of

Model = TypeVar("Model", bound=BaseModel)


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


def parse(model: type[Model], document: Any, path: str) -> Model:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"][:3]))
        raise InputError(f"{path} is malformed at {where} ({fault['msg']}): export it again") from error


class Vocabulary:
    """Classes that labels call by name: those of the class list in its order, then the others sorted."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._classes: dict[str, SourceClass] = {}
        self._spellings: dict[str, Counter[str]] = defaultdict(Counter)
        self._numbered: dict[str, SourceClass] = {}
        declared = [entry for entry in declared_classes(tree) if entry.name != "__ignore__"]
        for at, entry in enumerate(declared):
            number = at if entry.value is None else entry.value
            color = from_hex(entry.color) if entry.color else None
            source = SourceClass(len(self._classes), entry.name, number, color, occurs=False)
            self._numbered[str(number)] = self._classes.setdefault(fold(entry.name), source)
        self._declared = set(self._classes)

    def is_declared(self, name: str) -> bool:
        return fold(name) in self._declared

    def value(self, name: str, *, occurs: bool = True) -> int:
        name = " ".join(name.split()) or "unnamed"
        source = self._classes.get(fold(name)) or self._numbered.get(name)
        if source is None:
            source = self._classes[fold(name)] = SourceClass(len(self._classes), name, occurs=False)
        source.occurs |= occurs
        self._spellings[fold(name)][name] += 1
        return source.value

    def classes(self) -> list[SourceClass]:
        listed = [source for key, source in self._classes.items() if key in self._declared]
        others = [self._classes[key] for key in sorted(self._classes.keys() - self._declared)]
        for source in others:
            source.name = self._spellings[fold(source.name)].most_common(1)[0][0]
        unexpected = [
            source for source in others if not is_void(source.name) and not is_background(source.name)
        ]
        if listed and unexpected:
            names = ", ".join(source.name for source in unexpected[:40])
            self._tree.report(
                "warning", "undeclared", f"The class list lacks these, so they are added: {names}."
            )
        return listed + others


class ImageIndex:
    """Finds the images that a list or an annotation file means, however it spells their paths."""

    def __init__(self, images: list[str]) -> None:
        self._images = images

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        """By name, by `/stem` and by `folder/stem`."""
        index: dict[str, list[str]] = defaultdict(list)
        for image in self._images:
            *folders, name = fold(image).split("/")
            for key in {name, f"/{stem_of(name)}", f"{''.join(folders[-1:])}/{stem_of(name)}"}:
                index[key].append(image)
        for key in [key for key in index if key[0] == "/" and key[1:].isdecimal()]:
            index.setdefault(f"/{key[1:].lstrip('0') or 0}", index[key])  # Spreadsheets drop leading zeros.
        return index

    def find(self, reference: str, near: str = "") -> list[str]:
        """The best matches: by the longest shared ending, then by nearness to the file `near`."""
        parts = [
            part for part in fold(reference).strip().replace("\\", "/").split("/") if part not in ("", ".")
        ]
        if not parts:
            return []
        name = parts[-1]
        found = next(filter(None, map(self._by_key.get, (name, f"/{name}", f"/{stem_of(name)}"))), [])
        if len(found) < 2:
            return found
        here = fold(near).split("/")
        if len(found) > 16:  # Keeps the search linear where every folder repeats the same names.
            folder = (here[-2:-1] + parts[:-1] or [""])[-1]
            found = self._by_key.get(f"{folder}/{stem_of(name)}", found)
        words = [stem_of(part) for part in here]

        def closeness(image: str) -> tuple[int, int, int]:
            own = fold(image).split("/")[:-1]
            shared = sum(any(folder in word for word in words) for folder in own)
            return common_start([own[::-1], parts[-2::-1]]), common_start([own, here]), shared

        scores = {image: closeness(image) for image in found}
        best = max(scores.values())
        return [image for image in found if scores[image] == best]

    def one(self, reference: str, near: str = "") -> str | None:
        found = self.find(reference, near)
        exact = [image for image in found if name_of(image) == name_of(reference)]
        return (exact or found)[0] if len(exact or found) == 1 else None
