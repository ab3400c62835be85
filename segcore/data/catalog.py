"""From the classes of a source to those of a dataset: renamed, merged, ignored and numbered."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from ..classes import IGNORE, ClassInfo
from ..errors import InputError
from .colors import display_color, to_hex
from .options import DatasetOptions
from .schema import DatasetClass
from .tree import fold

BACKGROUND = -1
"""The source value of whatever no shape, per-class mask or tag covers."""


@dataclass
class SourceClass:
    value: int
    """The key of `Encoding.ids`."""
    name: str
    source_id: int | None = None
    color: int | None = None
    ignored: bool = False
    occurs: bool = True

    def is_called(self, term: str | int) -> bool:
        color = None if self.color is None else to_hex(self.color)
        return fold(str(term)) in (fold(self.name), str(self.source_id), color)


def is_void(name: str) -> bool:
    return re.fullmatch(r"[\W_]*(void|ignored?|unlabell?ed)[\W_]*", fold(name)) is not None


def is_background(name: str) -> bool:
    return re.fullmatch(r"[\W_]*(background|bg)[\W_]*", fold(name)) is not None


def with_background(sources: list[SourceClass]) -> list[SourceClass]:
    """Put background first, for layouts that mark only objects. A listed background joins it."""
    for source in sources:
        if is_background(source.name):
            source.name = "background"
    listed = next((source for source in sources if source.name == "background"), None)
    return [SourceClass(BACKGROUND, "background", listed.source_id if listed else None), *sources]


def number_classes(
    sources: list[SourceClass], options: DatasetOptions, previous: Sequence[ClassInfo] | None
) -> tuple[list[DatasetClass], dict[int, int]]:
    """The classes in order of id, and the id for each source value."""
    _check_terms(sources, options)
    ids: dict[int, int] = {}
    merged: dict[str, list[SourceClass]] = {}
    names: dict[str, str] = {}
    for source in sources:
        name = next((new for old, new in options.rename.items() if source.is_called(old)), source.name)
        name = name.replace("\0", "")  # Fixed-width exports pad with it, and PostgreSQL cannot store it.
        by_default = is_void(name) or (source.ignored and name == source.name)
        asked, kept = (
            any(source.is_called(term) or fold(str(term)) == fold(name) for term in terms)
            for terms in (options.ignore, options.keep)
        )
        if source.value == BACKGROUND and (asked or by_default):
            raise InputError('the background of this layout cannot be ignored: remove it from "ignore"')
        if asked or (by_default and not kept):
            ids[source.value] = IGNORE
        else:
            merged.setdefault(fold(name), []).append(source)
            names.setdefault(fold(name), name)
    if len(merged) > IGNORE:
        merged = {key: group for key, group in merged.items() if any(source.occurs for source in group)}
    numbers = _keep_previous(merged, previous) if previous else _first_numbers(merged)
    if len(merged) > IGNORE or max(numbers.values(), default=0) >= IGNORE:
        raise InputError(
            f'the labels hold {len(merged)} classes, and ids end at {IGNORE - 1}: join some with "rename", '
            'or set {"merge_instances": true} if each object has a value of its own'
        )
    classes = []
    for key, group in merged.items():
        ids |= {source.value: numbers[key] for source in group}
        color = next(
            (source.color for source in group if source.color is not None), display_color(numbers[key])
        )
        classes.append(
            DatasetClass(id=numbers[key], source_id=group[0].source_id, name=names[key], color=to_hex(color))
        )
    return sorted(classes, key=lambda info: info.id), ids


def _check_terms(sources: list[SourceClass], options: DatasetOptions) -> None:
    new_names = {fold(name) for name in options.rename.values()}
    for field in ("rename", "ignore", "keep"):
        for term in getattr(options, field):
            if fold(str(term)) not in new_names and not any(source.is_called(term) for source in sources):
                known = ", ".join(source.name for source in sources[:60])
                raise InputError(f'"{field}": there is no class {term!r}: the classes are {known}')


def _first_numbers(merged: dict[str, list[SourceClass]]) -> dict[str, int]:
    """The source's ids where they fit, moved up by one if a background must go before them."""
    wanted = {key: group[0].source_id for key, group in merged.items()}
    background = next((key for key, group in merged.items() if group[0].value == BACKGROUND), None)
    if background is not None:
        del wanted[background]
    shift = int(background is not None and 0 in wanted.values())
    numbers = {key: number + shift for key, number in wanted.items() if number is not None}
    if len(set(numbers.values())) < len(wanted) or max(numbers.values(), default=0) >= IGNORE:
        return dict(zip(merged, count(), strict=False))
    return numbers if background is None else {background: 0, **numbers}


def _keep_previous(merged: dict[str, list[SourceClass]], previous: Sequence[ClassInfo]) -> dict[str, int]:
    """A class keeps its id, known by its name or else by its mark in the source. New ones get new ids."""
    numbers = {key: 0 for key, group in merged.items() if group[0].value == BACKGROUND}
    for by_name in (True, False):
        for key, group in merged.items():
            for old in previous:
                same = fold(old.name) == key if by_name else any(_is_same(old, source) for source in group)
                if same and key not in numbers and old.id not in numbers.values():
                    numbers[key] = old.id
    taken = {old.id for old in previous} | set(numbers.values())
    for key, wanted in _first_numbers(merged).items():
        if key not in numbers:
            own = wanted == merged[key][0].source_id and wanted not in taken
            numbers[key] = wanted if own else max(taken) + 1
            taken.add(numbers[key])
    return numbers


def _is_same(old: ClassInfo, source: SourceClass) -> bool:
    if fold(old.name) == fold(source.name):
        return True
    if source.color == source.value:
        return old.color == to_hex(source.value)
    return source.source_id is not None and old.source_id == source.source_id
