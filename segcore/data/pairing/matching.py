"""Matching each mask to its image by what their paths have in common.

A mask's name holds its image's name, or the part of it that varies, plus an affix. Many affixes would explain
one file, so the files vote: each takes the affix that explains the most. Folders decide between namesakes.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...errors import InputError
from ..declared_splits import split_in
from ..tree import fold, folder_of, stem_of, suffix_of
from .words import Tokens, common_start, folder_tokens, tokens, without_ordinal

Place = frozenset[Tokens]
_LONGEST_AFFIX = 6
_NOWHERE = "?"


class _Rule(NamedTuple):
    """What a mask's name adds to the shared part, and what the image's name adds."""

    mask: Tokens
    image: Tokens


@dataclass(slots=True)
class Match:
    mask: str
    image: str
    folders: tuple[str, ...]
    """The mask's folders that say what it is, rather than which image it belongs to."""
    affix: Tokens


class _Side:
    """The images, or the masks."""

    def __init__(self, paths: list[str]) -> None:
        self.stems = {path: tokens(stem_of(path)) for path in paths}
        self.by_folder: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            self.by_folder[folder_of(path)].append(path)
        self.words = Counter(word for stem in self.stems.values() for word in set(stem) if not word.isdigit())
        self.parts = {part for folder in self.by_folder for part in folder.split("/") if part}
        self.folder_words = {word for part in self.parts for word in folder_tokens(part)}

    def own_words(self, other: "_Side") -> set[str]:
        """Words that fill a good share of this side's names and none of the other's."""
        least = 0.1 * len(self.stems)
        return {word for word, count in self.words.items() if count >= least and word not in other.words}

    def part_keys(self, other: "_Side") -> dict[str, Tokens]:
        """Each folder name without the words that only this side uses."""
        keys = {}
        for part in self.parts:
            own, split = folder_tokens(part), split_in(part)
            kept = tuple(word for word in own if word.isdigit() or word in other.folder_words)
            keys[part] = (split,) if split else kept
        return keys

    def places(self, keys: dict[str, Tokens], shared: set[Tokens]) -> dict[str, Place]:
        """For each folder, the parts of its path that the other side has too, such as a split or a case."""
        children: dict[tuple[str, ...], set[str]] = defaultdict(set)
        paths = {folder: tuple(filter(None, folder.split("/"))) for folder in self.by_folder}
        for parts in paths.values():
            for depth, part in enumerate(parts):
                children[parts[:depth]] |= set() if split_in(part) else {part}
        # Among cases that both sides have, one that the other side lacks belongs nowhere.
        cases = {
            parent
            for parent, names in children.items()
            if sum(keys[name] in shared for name in names) > max(1, len(names) / 2)
        }
        return {
            folder: frozenset(
                keys[part] if keys[part] in shared else (_NOWHERE, part)
                for depth, part in enumerate(parts)
                if keys[part] in shared or (parts[:depth] in cases and not split_in(part))
            )
            for folder, parts in paths.items()
        }


def match_masks(images: list[str], masks: list[str]) -> list[Match]:
    """A match for each mask that has an image."""
    image_side, mask_side = _Side(images), _Side(masks)
    image_keys, mask_keys = image_side.part_keys(mask_side), mask_side.part_keys(image_side)
    shared = (set(image_keys.values()) & set(mask_keys.values())) - {()}
    image_places, mask_places = image_side.places(image_keys, shared), mask_side.places(mask_keys, shared)
    index = _Index(image_side, image_places, image_side.own_words(mask_side))
    own_words = mask_side.own_words(image_side)
    options = {
        mask: index.candidates(stem, own_words, mask_places[folder_of(mask)])
        for mask, stem in mask_side.stems.items()
    }
    votes = Counter(rule for found in options.values() for rule in found)
    matches = []
    for folder, paths in mask_side.by_folder.items():
        chosen = {mask: _best_rule(options[mask], votes) for mask in paths if options[mask]}
        trusted = _trusted(Counter(chosen.values()), image_side)
        roles = tuple(
            without_ordinal(p) for p in folder.split("/") if p and _is_role(p, mask_keys[p], shared)
        )
        for mask, rule in chosen.items():
            if rule in trusted or options[mask][rule] is index.alone.get(mask_places[folder]):
                matches.append(Match(mask, _choose(mask, options[mask][rule]), roles, rule.mask))
    return matches


def _best_rule(rules: dict[_Rule, list[str]], votes: Counter[_Rule]) -> _Rule:
    """An image's whole name with only words added needs no votes."""
    plain = [rule for rule in rules if not rule.image and not any(map(str.isdigit, rule.mask))]
    if plain:
        return min(plain, key=lambda rule: (len(rule.mask), -votes[rule]))
    return max(rules, key=lambda rule: (votes[rule], -len(rule.mask) - len(rule.image)))


def _is_role(part: str, key: Tokens, shared: set[Tokens]) -> bool:
    if split_in(part):
        return False
    return key not in shared or (
        key != folder_tokens(part) and not any(map(str.isdigit, folder_tokens(part)))
    )


def _trusted(counts: Counter[_Rule], images: _Side) -> set[_Rule]:
    """A rare rule that adds numbers or parts of other images' names pairs a stray mask with a wrong image."""
    if not counts:
        return set()
    usual, most = counts.most_common(1)[0]
    common = {rule for rule, count in counts.items() if 2 * count > most or rule == usual}
    affixes = {rule.mask for rule in common if rule.mask}
    return common | {
        rule
        for rule in counts
        if rule.image in {other.image for other in common}
        and (
            rule.mask[:-1] in affixes or not any(word.isdigit() or word in images.words for word in rule.mask)
        )
    }


def _choose(mask: str, images: list[str]) -> str:
    if len(images) > 1:
        name, folders = fold(stem_of(mask)), set(fold(mask).split("/"))
        scores = {
            image: (
                fold(stem_of(image)) in name,
                len(folders.intersection(fold(image).split("/"))),
                len(stem_of(image)) * (fold(stem_of(image)) in name),
                f"{fold(stem_of(image))}{suffix_of(image)}" in name,
            )
            for image in images
        }
        images = [image for image in images if scores[image] == max(scores.values())]
    if len(images) > 1:
        apart = folder_of(images[0]) != folder_of(images[1])
        pattern = folder_of(images[0]) if apart else f"*{images[0][common_start(images) :]}"
        raise InputError(
            f"{mask} could belong to {images[0]} or to {images[1]}: "
            f"choose the images with {json.dumps({'images': pattern})}"
        )
    return images[0]


class _Index:
    """Images by the parts of their names that a mask might repeat."""

    def __init__(self, side: _Side, places: dict[str, Place], own_words: set[str]) -> None:
        self._placed: dict[tuple[Place, Tokens], dict[Tokens, list[str]]] = defaultdict(dict)
        self._anywhere: dict[Tokens, dict[Tokens, list[str]]] = defaultdict(dict)
        self._places = places
        residents: dict[Place, list[str]] = defaultdict(list)
        overall = _constant_ends(list(side.stems.values()))
        for folder, paths in side.by_folder.items():
            residents[places[folder]] += paths
            ends = _constant_ends([side.stems[path] for path in paths])
            for path in paths:
                for key, rest in _image_forms(side.stems[path], own_words, {overall, ends}).items():
                    self._placed[places[folder], key].setdefault(rest, []).append(path)
                    self._anywhere[key].setdefault(rest, []).append(path)
        self._inhabited = set(residents)
        self._lengths = sorted({len(key) for key in self._anywhere}, reverse=True)
        self.alone = {
            place: paths for place, paths in residents.items() if len(paths) == 1 and len(residents) > 1
        }

    def candidates(self, stem: Tokens, own_words: set[str], place: Place) -> dict[_Rule, list[str]]:
        found: dict[_Rule, list[str]] = {}
        for key, rest in self._mask_forms(stem, own_words):
            if place in self._inhabited or any(part[0] == _NOWHERE for part in place):
                entries = self._placed.get((place, key), {})
            else:
                entries = {r: self._nearest(p, place) for r, p in self._anywhere.get(key, {}).items() if key}
            for image_rest, images in entries.items():
                found.setdefault(_Rule(rest, image_rest), images)
        if place in self.alone and not found:  # A folder for each case, whose files need share no name.
            digits = [word for word in stem if word.isdigit()]
            if not digits or len(stem) > 8 or len(self.alone) == len(self._inhabited):
                found[_Rule(stem, ())] = self.alone[place]
        return found

    def _nearest(self, images: list[str], place: Place) -> list[str]:
        overlaps = [len(self._places[folder_of(image)] & place) for image in images[:64]]
        return [image for image, overlap in zip(images, overlaps, strict=False) if overlap == max(overlaps)]

    def _mask_forms(self, stem: Tokens, own_words: set[str]) -> Iterator[tuple[Tokens, Tokens]]:
        kept = tuple(word for word in stem if word not in own_words)
        for length in self._lengths:
            if length and len(stem) - length <= _LONGEST_AFFIX:
                for at in range(len(stem) - length + 1):
                    yield stem[at : at + length], stem[:at] + stem[at + length :]
        if kept != stem:
            yield kept, tuple(word for word in stem if word in own_words)


def _constant_ends(stems: list[Tokens]) -> tuple[int, int]:
    """How many tokens all these names share at their start, and at their end."""
    if len(set(stems)) < 2:
        return 0, 0
    return common_start(stems), common_start([stem[::-1] for stem in stems])


def _image_forms(stem: Tokens, own_words: set[str], ends: set[tuple[int, int]]) -> dict[Tokens, Tokens]:
    """What is left out of a name, by what remains."""
    forms: dict[Tokens, Tokens] = {stem: ()}
    forms.setdefault(tuple(w for w in stem if w not in own_words), tuple(w for w in stem if w in own_words))
    for head, tail in ends:
        for start, stop in ((0, len(stem) - tail), (head, len(stem)), (head, len(stem) - tail)):
            if start < stop:
                forms.setdefault(stem[start:stop], stem[:start] + stem[stop:])
    return forms
