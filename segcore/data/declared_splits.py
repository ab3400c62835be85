"""The splits that a dataset declares, by folder names or by lists of images."""

import re
from collections import defaultdict
from functools import lru_cache

from .listing import ImageIndex, Item
from .options import Split
from .tables import find_column, read_rows
from .tree import Tree, fold, folder_of, stem_of

_SPLIT_WORD = re.compile(
    r"(?P<train>train(?:ing)?(?:val)?)|(?P<val>val(?:id(?:ation|ate)?)?|dev)|(?P<test>test(?:ing)?|holdout)"
)
_JOINED = r"(?:sets?|data(?:sets?)?|images?|imgs?|masks?|labels?|annot(?:ations?)?|gt|lists?|files|split|ids)"
_WORD = re.compile(f"{_JOINED}?(?:{_SPLIT_WORD.pattern}){_JOINED}?")
_RANK: tuple[Split, ...] = ("train", "val", "test")


@lru_cache(maxsize=4096)
def split_in(name: str) -> Split | None:
    """The split that a folder's or file's name speaks of. `train_val` is all for training."""
    words = re.findall(r"[a-z]+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))
    found = {match.lastgroup for word in words if (match := _WORD.fullmatch(word))}
    return None if {"train", "test"} <= found else next((split for split in _RANK if split in found), None)


def split_of_path(path: str) -> Split | None:
    """By the innermost folder that names one."""
    return next(filter(None, map(split_in, reversed(folder_of(path).split("/")))), None)


def declare_splits(tree: Tree, items: list[Item]) -> None:
    """Set each item's split: a list outranks the layout's own word, which outranks folder names."""
    ignored = tree.options.ignore_splits
    listed = {} if ignored is True else _listed_splits(tree, [item.image for item in items])
    for item in items:
        by_folder = split_of_path(item.image) or (split_of_path(item.masks[0].path) if item.masks else None)
        split = listed.get(item.image) or item.split or by_folder
        item.split = None if ignored is True or split in (ignored or ()) else split


def _listed_splits(tree: Tree, images: list[str]) -> dict[str, Split]:
    stems = {stem_of(image) for image in images}
    lists = [path for path in tree.with_suffix(".txt", ".csv", ".lst", ".tsv") if stem_of(path) not in stems]
    lists = [path for path in lists if split_in(stem_of(path)) or fold(stem_of(path)) in ("split", "splits")]
    # VOC also keeps lists for its other tasks.
    lists = [path for path in lists if "/segmentation/" in fold(path)] or lists
    # Lists such as cat_train.txt or fold1_val.txt give way to plain ones.
    lists = [path for path in lists if _WORD.fullmatch(re.sub(r"[\W_]", "", fold(stem_of(path))))] or lists
    index = ImageIndex(images)
    claims: dict[str, set[Split]] = defaultdict(set)
    for path in lists:
        is_union = "trainval" in fold(stem_of(path)).replace("_", "")
        for image, split in _read_list(tree, path, index):
            claims[image] |= set() if is_union else {split}
    twice = [image for image, splits in claims.items() if len(splits) > 1]
    tree.report_files(
        "warning", "split_conflict", "Images listed in two splits are kept out of training", twice
    )
    return {image: max(splits, key=_RANK.index, default="train") for image, splits in claims.items()}


def _read_list(tree: Tree, path: str, index: ImageIndex) -> list[tuple[str, Split]]:
    rows = read_rows(tree, path)
    column = next(
        (at for row in rows[:5] if (at := find_column(row, "split", "set", "subset")) is not None), None
    )
    entries: list[tuple[str, Split]] = []
    unknown: list[str] = []
    for row in rows:
        cells = [cell for cell in row.cells if cell]
        split = split_in(row.cell(column)) or split_in(stem_of(path)) or split_in(cells[-1])
        # A name may hold commas or spaces, or be followed by its mask's name or by numbers.
        spellings = [
            ",".join(cells),
            ", ".join(cells),
            *sorted(cells[:2], key=str.isdecimal),
            cells[0].split()[0],
        ]
        found = next(filter(None, (index.find(spelling, path) for spelling in spellings)), [])
        if split:
            entries += [(image, split) for image in found]
        if not found and (entries or "." in cells[0][-5:]):
            unknown.append(cells[0])
    if rows and not entries:
        tree.report(
            "warning", "split_list", f"{path} names none of the labelled images, and is unused.", [path]
        )
    else:
        tree.report_files(
            "warning", "split_list", f"{path} lists images that are missing or unlabelled", unknown
        )
    return entries
