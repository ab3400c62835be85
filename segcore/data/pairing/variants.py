"""Where images have several masks: which are classes, which are parts of one, and which are not labels."""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import cv2
import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...images import decode_image, resize_image
from ..masks import Mask, read_mask
from ..tree import Tree, name_of, stem_of
from .matching import Match
from .words import Tokens, common_start, folder_tokens

_NOT_LABELS = re.compile(
    r"inst(ances?)?|objects?|panoptic|superpixels?|vis|viz|visuali[sz].*|overlays?|previews?|fov"
)
_ANNOTATOR = re.compile(r"manual|annotators?|observers?|raters?|experts?|graders?|readers?")
_PROBE_SIZE = (256, 256)


@dataclass
class Variant:
    """The masks that share their telling folders and their affix."""

    tree: Tree
    folders: tuple[str, ...]
    affix: Tokens
    masks: dict[str, list[str]]
    """By image."""

    @property
    def files(self) -> list[str]:
        return [path for paths in self.masks.values() for path in paths]

    @property
    def words(self) -> set[str]:
        return {*self.affix, *(word for folder in self.folders for word in folder_tokens(folder))}

    def read(self, image: str) -> Mask | None:
        try:
            return read_mask(self.tree.read(self.masks[image][0]))
        except InputError:
            return None

    @cached_property
    def probes(self) -> dict[str, Mask]:
        """The two fullest masks, going by file size."""
        fullest = sorted(self.masks, key=lambda image: -self.tree.stamps[self.masks[image][0]][0])[:2]
        return {image: mask for image in fullest if (mask := self.read(image))}

    @cached_property
    def marks_one_class(self) -> bool:
        """Binary, or graded in bright greys."""
        for mask in self.probes.values():
            values, pixels, solid = mask.runs.histogram()
            colors = mask.read(values[(solid >= 0.2 * pixels) | (len(values) < 8)], "color")
            is_bright_grey = (colors % 0x010101 == 0).all() and ((colors == 0) | (colors & 255 >= 20)).all()
            if len(colors) > 2 and not is_bright_grey and not mask.lossy:
                return False
        return True


def group_variants(tree: Tree, matches: list[Match]) -> list[Variant]:
    counts = Counter((match.folders, match.affix) for match in matches)
    images = len({match.image for match in matches})
    numbered: dict[tuple[tuple[str, ...], Tokens], list[int]] = defaultdict(list)
    for (folders, affix), count in counts.items():
        if affix and affix[-1].isdigit():
            numbered[folders, affix[:-1]].append(count)
    variants: dict[tuple[tuple[str, ...], Tokens], Variant] = {}
    for match in matches:
        affix, base = match.affix, (match.folders, match.affix[:-1])
        # _mask_1 beside _mask, numbers that run out at different counts, and hashes each name one object.
        if affix and affix[-1].isdigit() and tree.options.layout != "class_masks":
            is_ragged = len(numbered[base]) > 2 and numbered[base] == sorted(numbered[base], reverse=True)
            if base in counts or (
                is_ragged and min(numbered[base]) < max(numbered[base]) and "class" not in affix
            ):
                affix = affix[:-1]
        if len(affix) > 6 and counts[match.folders, match.affix] == 1 < images:
            affix = ()
        variant = variants.setdefault((match.folders, affix), Variant(tree, match.folders, affix, {}))
        variant.masks.setdefault(match.image, []).append(match.mask)
    return [variants[key] for key in sorted(variants, key=lambda key: min(variants[key].files))]


def share_images(variants: list[Variant]) -> bool:
    return sum(len(v.masks) for v in variants) > len({image for v in variants for image in v.masks})


def label_variants(tree: Tree, variants: list[Variant]) -> list[Variant]:
    """Drop the variants that are not the labels, or fail where only the user can tell."""
    if not tree.options.masks:
        common = set.intersection(*(variant.words for variant in variants))
        aids = [v for v in variants if any(map(_NOT_LABELS.fullmatch, v.words - common))]
        variants = _drop(tree, variants, aids, "instances or previews")
        if share_images(variants):
            variants = _drop(
                tree, variants, [v for v in variants if _is_field_of_view(v)], "the field of view"
            )
    if not share_images(variants):
        return variants
    if whole := [variant for variant in variants if not variant.marks_one_class]:
        # Indices are the original of which colours are a rendering.
        best = max(
            whole, key=lambda v: (len(v.masks), all(m.stored_as != "color" for m in v.probes.values()))
        )
        rivals = [other for other in whole if other is not best and share_images([best, other])]
        if rival := next((other for other in rivals if not _same_regions(best, other)), None):
            raise _ambiguous(best, rival, "")
        rest = [other for other in variants if other is not best and share_images([best, other])]
        return _drop(tree, variants, rest, "other forms of the same labels")
    if tree.options.layout == "class_masks":
        return variants
    for first, second in combinations(variants, 2):
        if share_images([first, second]) and _are_opinions(first, second):
            fewer, more = sorted((first, second), key=lambda variant: len(variant.masks))
            if len(variants) > 2 or len(fewer.masks) > 0.8 * len(more.masks):
                raise _ambiguous(first, second, ', or read each as a class with {"layout": "class_masks"}')
            return _drop(tree, variants, [fewer], "a second opinion on some images")
    return variants


def class_names(variants: list[Variant]) -> list[str]:
    """What sets each variant apart: its folder's name, or else its affix."""
    common_folders = set.intersection(*(set(variant.folders) for variant in variants))
    common_words = set.intersection(*(set(variant.affix) for variant in variants))
    by_folder = [" ".join(f for f in variant.folders if f not in common_folders) for variant in variants]
    if len(set(by_folder)) == len(variants) and all(by_folder):
        return by_folder
    by_affix = [_as_written(variant, common_words) for variant in variants]
    names = [f"{folder} {affix}".strip() for folder, affix in zip(by_folder, by_affix, strict=True)]
    return [f"class_{name}" if name.isdigit() else name or "foreground" for name in names]


def _as_written(variant: Variant, common_words: set[str]) -> str:
    words = [word for word in variant.affix if word not in common_words]
    found = re.findall(r"[\W_]*0*".join(map(re.escape, words)), stem_of(variant.files[0]), re.IGNORECASE)
    return str(found[-1]) if found else "_".join(words)


def _drop(tree: Tree, variants: list[Variant], unwanted: list[Variant], what: str) -> list[Variant]:
    kept = [variant for variant in variants if not any(variant is other for other in unwanted)]
    if not kept:
        return variants
    files = [path for variant in unwanted for path in variant.files]
    tree.report_files(
        "info", "other_masks", f'Masks that seem to show {what} are unused; "masks" overrides', files
    )
    return kept


def _ambiguous(first: Variant, second: Variant, alternative: str) -> InputError:
    image = next(image for image in first.masks if image in second.masks)
    one, other = first.masks[image][0], second.masks[image][0]
    pattern = f"*{one[len(one) - common_start([name_of(path)[::-1] for path in first.files]) :]}"
    if first.folders != second.folders:
        pattern = next((part for part in one.split("/")[-2::-1] if part not in other.split("/")), pattern)
    return InputError(
        f"{image} has more than one mask that could be its labels, {one} and {other}: "
        f"choose with {json.dumps({'masks': pattern})}{alternative}"
    )


def _small(mask: Mask, values: NDArray[np.int32]) -> NDArray[np.int32]:
    """A grid of samples of the mask, with other values for its runs."""
    width, height = mask.runs.size
    columns, rows = (
        (np.arange(n) + 0.5) * side // n for n, side in zip(_PROBE_SIZE, (width, height), strict=True)
    )
    return np.asarray(
        values[np.searchsorted(mask.runs.starts, rows[:, None] * width + columns, side="right") - 1]
    )


def _foreground(mask: Mask) -> NDArray[np.bool_]:
    levels = mask.levels(mask.runs.values)
    return _small(mask, levels) > int(levels.max()) // 2


def _is_field_of_view(variant: Variant) -> bool:
    """It covers most of the frame, and the image is black wherever it ends."""
    for image, mask in variant.probes.items():
        inside = _foreground(mask)
        if not 0.5 < inside.mean() < 1 or not variant.marks_one_class:
            return False
        try:
            pixels = decode_image(variant.tree.read(image), at_least=_PROBE_SIZE).pixels
        except InputError:
            return False
        grey = cv2.cvtColor(resize_image(pixels, _PROBE_SIZE), cv2.COLOR_RGB2GRAY)
        if np.median(grey[~inside]) > 24:
            return False
    return bool(variant.probes)


def _probe_pairs(first: Variant, second: Variant) -> list[tuple[Mask, Mask]]:
    shared = [image for image in first.masks if image in second.masks]
    images = [image for image in first.probes if image in second.masks] or shared[:2]
    pairs = [(first.probes.get(i) or first.read(i), second.probes.get(i) or second.read(i)) for i in images]
    return [(one, other) for one, other in pairs if one and other]


def _same_regions(first: Variant, second: Variant) -> bool:
    for pair in _probe_pairs(first, second):
        one, other = (_small(mask, mask.runs.values).astype(np.int64) for mask in pair)
        if len(np.unique(one << 32 | other)) > min(len(np.unique(one)), len(np.unique(other))):
            return False
    return True


def _are_opinions(first: Variant, second: Variant) -> bool:
    """Two people's masks of one thing, going by their names or by how well they agree."""
    differing = first.words ^ second.words
    is_counted = all(word.isdigit() or word in ("st", "nd", "rd", "th") for word in differing)
    if is_counted and (any(map(_ANNOTATOR.fullmatch, first.words)) or "st" in differing):
        return True
    shares = [
        [_foreground(mask).mean() for mask in variant.probes.values()] or [0.0] for variant in (first, second)
    ]
    if not 0.6 * max(shares[0]) <= max(shares[1]) <= max(shares[0]) / 0.6:
        return False
    planes = [(_foreground(one), _foreground(other)) for one, other in _probe_pairs(first, second)]
    return bool(planes) and all((a & b).sum() > 0.75 * (a | b).sum() for a, b in planes)
