"""Telling masks from images, by what a few files of each family look like and what they are called."""

import math
import re
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass

import cv2
import numpy as np

from ...errors import InputError
from ...images import decode_image
from ..colors import pack
from ..declared_splits import split_in
from ..tree import Tree, fold, folder_of, stem_of, suffix_of
from .words import folder_tokens, tokens

_MASK_WORD = re.compile(
    r".*(mask|label|annot|truth|trimap).*|gts?|gtfine|segs?|segm.*|semantic|manual|fuse|anns?|lbls?|msks?|targets?"
)
_IMAGE_WORD = re.compile(
    r"(train|test|val)?(images?|imgs?)|photos?|raw|originals?|inputs?|rgb|frames?|scans?"
)
_PROBED_SIZES = (0.5, 0.7, 0.9)
_PROBE_SIDE = 384


@dataclass
class _Family:
    files: list[str]
    name: float
    """From 1 if it is called a mask to -1 if an image."""
    look: float = 0.0
    """From -1 for a photograph to 1 for flat areas of few colours."""
    colors: float = 1.0

    @property
    def score(self) -> float:
        is_jpeg = suffix_of(self.files[0]) in (".jpg", ".jpeg")
        return 1.2 * self.name + self.look - 0.4 * is_jpeg * (self.look > 0) - math.log10(self.colors) / 100


def split_roles(tree: Tree) -> tuple[list[str], list[str]]:
    """The images and the masks among a tree's rasters."""
    options = tree.options
    if options.masks:
        masks = tree.narrow(tree.rasters, "masks")
        rest = sorted(set(tree.images) - set(masks))
        if options.images or not rest:
            return rest, masks
        families = _families(tree, rest)
        photos = [family for family in families if family.score <= 0] or families
        return sorted(path for family in photos for path in family.files), masks
    families = sorted(_families(tree, tree.rasters), key=lambda family: family.score)
    cut = sum(family.score <= 0 for family in families)
    if cut in (0, len(families)) and len(families) > 1:
        # Drawings are as flat as masks, and noise is not flat at all: go by the clearest difference.
        gaps = np.diff([family.score for family in families])
        cut = int(gaps.argmax()) + 1
        if gaps.max() < 0.001 or (families[cut].look < 0 and families[cut].name <= 0):
            cut = len(families)
    images, masks = (
        sorted(p for family in part for p in family.files) for part in (families[:cut], families[cut:])
    )
    return tree.narrow(images, "images") if images else [], masks


def names_a_role(folder: str) -> bool:
    """Whether a folder is called images, masks or the like."""
    return any(_MASK_WORD.fullmatch(word) or _IMAGE_WORD.fullmatch(word) for word in folder_tokens(folder))


def _families(tree: Tree, paths: list[str]) -> list[_Family]:
    """Files that share a folder, an extension and a pattern of name play one role."""
    chunks = {path: _chunks(stem_of(path)) for path in paths}
    folders = {folder: _chunks(folder) for folder in map(folder_of, paths)}
    counts = Counter(chunk for path in paths for chunk in {*chunks[path], *folders[folder_of(path)]})
    common = {
        chunk for chunk, count in counts.items() if count >= max(0.02 * len(paths), 1 + (len(paths) > 8))
    }
    members: dict[object, list[str]] = defaultdict(list)
    for path in paths:
        folder = folder_of(path)
        place: object = tuple(
            chunk for chunk in folders[folder] if chunk in common or _MASK_WORD.fullmatch(chunk)
        )
        if len(folders) <= 40:
            place = tuple(part for part in folder.split("/") if not split_in(part)), place
        name = tuple(chunk for chunk in chunks[path] if chunk in common or _MASK_WORD.fullmatch(chunk))
        members[place, name, suffix_of(path)].append(path)
    words = {files[0]: _words(files[0]) for files in members.values()}
    spread: Counter[str] = Counter()
    for files in members.values():
        spread.update(dict.fromkeys({word for part in words[files[0]] for word in part}, len(files)))
    everywhere = {word for word, count in spread.items() if count >= 0.95 * len(paths)}
    families = [_Family(files, _called(words[files[0]], everywhere)) for files in members.values()]
    for family in families:
        _probe(tree, family)
    return families


def _chunks(name: str) -> list[str]:
    """A name's parts with their numbers blanked. Hashes are blanked whole."""
    blanked = (re.sub(r"\d+", "#", chunk) for chunk in re.split(r"[\W_]+", fold(name)) if chunk)
    return [
        chunk if chunk.count("#") <= 2 else "#" for chunk in blanked if not split_in(chunk) or len(chunk) > 8
    ]


def _words(path: str) -> list[tuple[str, ...]]:
    return [*map(folder_tokens, folder_of(path).split("/")), tokens(stem_of(path))]


def _called(parts: list[tuple[str, ...]], everywhere: set[str]) -> float:
    """The innermost telling word decides, but masks are often named after their images."""
    verdicts = []
    for part in parts:
        words = [word for word in part if word not in everywhere]
        is_mask = any(_MASK_WORD.fullmatch(word) and not word.startswith("unl") for word in words)
        verdicts.append(1 if is_mask else -int(any(map(_IMAGE_WORD.fullmatch, words))))
    # An outer folder may be named after the whole task, as in `lung-segmentation`.
    by_folder = verdicts[-2] or next(filter(None, reversed(verdicts[:-2])), 0) / 2
    return 1 if verdicts[-1] > 0 else by_folder or verdicts[-1]


def _probe(tree: Tree, family: _Family) -> None:
    """Look at a few files. A blank one says nothing, so prefer the larger half."""
    by_size = sorted(family.files, key=lambda path: tree.stamps[path][0])
    looks = []
    for share in _PROBED_SIZES:
        path = by_size.pop(int(share * len(by_size))) if by_size else None
        if path and (look := _look(tree, path)):
            looks.append(look)
            if look[0] * family.name > 0:
                break
    if looks:
        family.look, family.colors = (statistics.median(column) for column in zip(*looks, strict=True))


def _look(tree: Tree, path: str) -> tuple[float, float] | None:
    try:
        image = decode_image(tree.read(path), at_least=(_PROBE_SIDE, _PROBE_SIDE))
    except InputError:
        return None
    step = max(1, max(image.pixels.shape[:2]) // _PROBE_SIDE)
    pixels = np.ascontiguousarray(image.pixels[::step, ::step])
    colors = pack(pixels)
    values, counts = np.unique(colors, return_counts=True)
    if len(values) <= min(32, max(2, colors.size // 16)):
        return 1.0 if len(values) > 1 else 0.5, len(values)
    # Black borders are flat too, so look only at what stands out from the commonest colour.
    ground = pixels.reshape(-1, 3)[np.argmax(colors.reshape(-1) == values[counts.argmax()])]
    marked = cv2.absdiff(pixels, np.broadcast_to(ground, pixels.shape).copy()).max(axis=2) > 32
    flat = (colors[1:, 1:] == colors[1:, :-1]) & (colors[1:, 1:] == colors[:-1, 1:])
    flatness = flat[marked[1:, 1:]].mean() if marked[1:, 1:].any() else flat.mean()
    is_two_tone = ((pixels < 40) | (pixels > 215)).all(axis=2).mean() > 0.9 and pixels.max() > 215
    return 0.8 if flatness > 0.6 else 0.3 if is_two_tone or flatness > 0.4 else -1.0, len(values)
