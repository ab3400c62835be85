"""Deciding, once for a whole dataset, what the values in its masks mean."""

import statistics

import numpy as np

from ..classes import IGNORE
from ..errors import InputError
from .catalog import SourceClass, is_background
from .colors import GREY, WHITE, distance, from_hex, to_hex, unpack, voc_color
from .options import DeclaredClass
from .schema import Encoding
from .snapping import NOISE, true_colors
from .survey import Survey, Tally
from .tree import Tree

GRADED_THRESHOLD = 0.75
_SMALL_ID = 64
"""Grey values below this are too dark to have been chosen for the eye: they are ids."""
_SPECK_SHARE = 1e-4

Decision = tuple[Encoding, list[SourceClass]]


def decide_encoding(tree: Tree, survey: Survey, declared: list[DeclaredClass]) -> Decision:
    options, palette = tree.options, survey.palette
    is_grey = all(color % GREY == 0 for color in survey.colors.pixels)
    if options.merge_instances:
        return _binary(Encoding(kind="binary", reason="Every value but 0 is one class, as asked."), declared)
    if options.encoding == "binary" or options.threshold:
        return _binary(decide_threshold(tree, survey, Encoding(kind="binary")), declared)
    if options.encoding == "index":
        if survey.stored_as["color"] and not is_grey:
            raise InputError('some masks hold colours, not indices: remove "encoding" or set it to "color"')
        return _numbers(tree, survey, declared, Encoding(kind="palette", reason="Read as indices, as asked."))
    if options.encoding == "color":
        return _colors(tree, survey, declared, "Read as colours, as asked.")
    if palette and not survey.stored_as["color"] and _indices_mean_something(survey, palette, is_grey):
        reason = "The masks share one palette, so they are read as indices."
        return _numbers(tree, survey, declared, Encoding(kind="palette", reason=reason))
    if (
        (survey.lossy and not is_grey)
        or not is_grey
        or (_is_noisy(survey) and max(survey.levels.pixels) <= 255)
    ):
        if survey.colors_by_index and not palette:
            return _colors(
                tree, survey, declared, "Palettes differ between masks, so they are read as colours."
            )
        reason = "The masks hold grey levels." if is_grey else "The masks hold colours: one table covers all."
        return _colors(tree, survey, declared, reason)
    return _numbers(tree, survey, declared, Encoding(kind="grey", reason="The masks hold grey values."))


def decide_threshold(tree: Tree, survey: Survey, encoding: Encoding) -> Encoding:
    """Where foreground begins, for masks that each mark one class."""
    top = max(survey.levels.pixels, default=0)
    edges = set(survey.levels.edge_values())
    is_graded = not survey.lossy and any(
        sum(value > 0 and value not in edges for value in values) > 1 and values[-1] >= _SMALL_ID
        for values in survey.value_sets
    )
    encoding.threshold = tree.options.threshold or (GRADED_THRESHOLD if is_graded else None)
    if encoding.threshold is None:
        encoding.cut = (top + 1) // 2 if top >= _SMALL_ID else 1
        encoding.reason = "Each mask marks one class: dark is background, and anything bright is the class."
        return encoding
    encoding.cut = max(1, int(encoding.threshold * top))
    encoding.reason = (
        f"The masks are graded. Foreground begins at a threshold of {encoding.threshold:g} of the highest "
        f'level, which is {encoding.cut} of {top}; "threshold" changes it.'
    )
    return encoding


def _indices_mean_something(survey: Survey, palette: dict[int, int], is_grey: bool) -> bool:
    if not survey.grey_levels <= {*palette, IGNORE} and (is_grey or max(survey.grey_levels) == 255):
        return False
    if survey.grey_levels == {0, 255} or _is_noisy(survey):
        return False
    # An optimiser gives 0, 1, 2 to the greys 0, 1, 5: dark greys are the ids themselves.
    greys = [color & 255 for color in palette.values()]
    return not (is_grey and any(0 < grey < _SMALL_ID for grey in greys))


def _is_noisy(survey: Survey) -> bool:
    """Lossy files, or many values that only line the edges of others and are not small ids."""
    if survey.lossy:
        return max(survey.levels.pixels) >= _SMALL_ID
    edges = survey.levels.edge_values()
    solid = set(survey.levels.pixels) - set(edges)
    return (
        len(edges) >= max(3, len(solid))
        and statistics.median(edges) > _SMALL_ID / 2
        and max(survey.levels.pixels) > 2 * len(solid) + _SMALL_ID
        and bool(solid)
        and not survey.looks_like_instances
    )


def _binary(encoding: Encoding, declared: list[DeclaredClass], mark: int | None = None) -> Decision:
    names = ["background", "foreground"]
    if 0 < len(declared) <= 2:
        is_dark = [
            entry.color == "#000000" if entry.color else entry.value == 0 or is_background(entry.name)
            for entry in declared
        ]
        if is_dark == [False, True]:
            declared = declared[::-1]
        if is_dark != [True]:
            names[-len(declared) :] = [entry.name for entry in declared]
    return encoding, [SourceClass(0, names[0], 0), SourceClass(1, names[1], mark or 1)]


def _numbers(tree: Tree, survey: Survey, declared: list[DeclaredClass], encoding: Encoding) -> Decision:
    palette = (survey.palette or {}) if encoding.kind == "palette" else {}
    by_level = encoding.kind == "grey" and survey.colors_by_index
    values = sorted({color & 255 for color in survey.colors.pixels} if by_level else survey.numbers.pixels)
    marks = [value for value in values if value not in (0, IGNORE)]
    apart = marks == [1] and not any({1, IGNORE} <= set(held) for held in survey.value_sets)
    if IGNORE in values and apart and not palette and len(declared) <= 2:
        reason = "Some masks hold 0 and 1, the others 0 and 255: both 1 and 255 are foreground."
        return _binary(Encoding(kind="binary", reason=reason), declared)
    found = {value: SourceClass(value, f"class_{value}", value, palette.get(value)) for value in values}
    for source in found.values():
        if source.color is not None and source.color % GREY == 0 and source.value:
            source.color = None
    named = _name_numbers(tree, found, declared, palette)
    if IGNORE in values and IGNORE not in named:
        ids_are_small = bool(marks) and (
            marks[-1] < _SMALL_ID or marks[-1] < 3 * len(marks) or bool(named - {0})
        )
        if (ids_are_small and marks[-1] < IGNORE) or (palette and marks):
            found[IGNORE].ignored, found[IGNORE].name = True, "value_255"
            encoding.reason += " 255 is ignored."
    if len(marks) + (IGNORE in values and not found[IGNORE].ignored) == 1 and 0 in found and not named - {0}:
        found[max(marks, default=IGNORE)].name = "foreground"
    if 0 in found and 0 not in named:
        found[0].name = "background"
    if survey.looks_like_instances and len(declared) <= 2:
        tree.report(
            "warning",
            "instances",
            f"The masks count up from 1 without gaps, to as many as {marks[-1]}: these are "
            'likely instances of one class. To read them so, set {"merge_instances": true}.',
        )
    return encoding, sorted(found.values(), key=lambda source: source.value)


def _name_numbers(
    tree: Tree, found: dict[int, SourceClass], declared: list[DeclaredClass], palette: dict[int, int]
) -> set[int]:
    """Name the classes in `found`, add the declared ones that never occur, and return the named values."""
    declared = [entry for entry in declared if entry.name != "__ignore__" or entry.value is not None]
    if not declared:
        return set()
    marks = [value for value in found if value != IGNORE]
    shown = {palette.get(value, min(value, 255) * GREY): value for value in found}
    matched = {at: shown[c] for at, e in enumerate(declared) if e.color and (c := from_hex(e.color)) in shown}
    if all(entry.value is not None for entry in declared):
        values = [entry.value or 0 for entry in declared]
        if set(found) == {0, IGNORE} and set(values) <= {0, 1}:
            values = [value * IGNORE for value in values]
    elif len(matched) == len(found) or any(declared[at].color != "#000000" for at in matched):
        spare = (value for value in range(2 * IGNORE) if value not in found and value >= len(declared))
        values = [matched.get(at, next(spare) if at in found else at) for at in range(len(declared))]
    elif declared[0].color and (
        palette or (max(found) >= _SMALL_ID and max(marks, default=0) not in range(1, _SMALL_ID))
    ):
        _report_no_match(tree)
        return set()
    elif set(found) == {0, IGNORE} and len(declared) <= 2:
        values = [0, IGNORE][-len(declared) :]
    else:
        omits_background = not is_background(declared[0].name) and max(marks, default=0) == len(declared)
        values = [at + omits_background for at in range(len(declared))]
        if max(marks, default=0) >= max(_SMALL_ID, 2 * len(declared)):
            _report_no_match(tree)
            return set()
    unnamed = [value for value in marks if value and value not in values]
    if unnamed:
        tree.report("warning", "undeclared", f"The class list does not name the mask values {unnamed[:40]}.")
    for value, entry in zip(values, declared, strict=True):
        source = found.setdefault(value, SourceClass(value, entry.name, value, occurs=False))
        source.name = entry.name
        source.color = from_hex(entry.color) if entry.color else source.color
    return set(values)


def _report_no_match(tree: Tree) -> None:
    tree.report(
        "warning",
        "class_file_mismatch",
        "The class list matches no colour or value in the masks, so their classes are unnamed. "
        'Name them with "rename", or give each one\'s "color" or "value" in "classes".',
    )


def _colors(tree: Tree, survey: Survey, declared: list[DeclaredClass], reason: str) -> Decision:
    tally, noisy = survey.colors, _is_noisy(survey) or _has_blends(survey.colors)
    indices = _indices_of_colors(survey)
    listed = _declared_colors(declared, indices)
    seen = np.array(list(tally.solid or tally.pixels))
    reach = NOISE if survey.lossy else 0
    if not any(color and (color in tally.pixels or distance(seen, color).min() <= reach) for color in listed):
        is_binary_list = len(declared) <= 2 and not any(entry.color for entry in declared)
        if declared and not is_binary_list and set(tally.pixels) != {0}:
            _report_no_match(tree)
        listed = listed if set(tally.pixels) == {0} else {}
    if noisy:
        extra = true_colors(tally.pixels, tally.solid, list(listed), bool(survey.lossy))
    else:
        edges, least = set(tally.edge_values()), _SPECK_SHARE * tally.pixels.total()
        specks = (
            {c for c in edges if tally.pixels[c] < least and c not in indices}
            if len(tally.pixels) > 2
            else ()
        )
        extra = [color for color in tally.pixels if color not in listed and color not in specks]
    if listed:  # Resaving shifts a colour by a few levels.
        extra = [color for color in extra if distance(list(listed), color).min() > 4 or color in indices]
    is_pair = not listed and len(extra) == 2 and distance(extra, 0).min() <= reach
    if is_pair and noisy and distance(extra, WHITE).min() <= NOISE:
        extra = [0, WHITE]
    sources = [
        SourceClass(color, entry.name, indices.get(color, at) if entry.value is None else entry.value, color)
        for color, (at, entry) in listed.items()
    ]
    for color in sorted(extra):
        name = "background" if color == 0 or (is_pair and color == min(extra)) else to_hex(color)
        sources.append(
            SourceClass(color, name, indices.get(color), color, ignored=indices.get(color) == IGNORE)
        )
    if is_pair:
        names = _binary(Encoding(), declared if not any(entry.color for entry in declared) else [])[1]
        for source, named in zip(sources, names, strict=True):
            source.name, source.color = named.name, None if source.value % GREY == 0 else source.color
    if listed and (unnamed := [source.name for source in sources[len(listed) :] if not source.ignored]):
        tree.report("warning", "undeclared", f"The class list does not name the mask colours {unnamed[:40]}.")
    snap = noisy or not {source.value for source in sources} >= set(tally.pixels)
    if snap:
        reason += " Colours that no class has, from smoothing, JPEG or specks, are snapped to a class nearby."
    return Encoding(kind="color", reason=reason, snap=snap), sources


def _has_blends(tally: Tally) -> bool:
    edges = len(tally.edge_values())
    return edges >= 8 and len(tally.pixels) > edges > 1.5 * (len(tally.pixels) - edges)


def _indices_of_colors(survey: Survey) -> dict[int, int]:
    """The index behind each colour, where a shared palette, one channel or VOC's colour map tells it."""
    colors = list(survey.colors.pixels)
    if (palette := survey.palette) and not _has_blends(survey.colors):
        return {color: index for index, color in palette.items()}
    tops = unpack(colors).max(axis=0)
    if np.count_nonzero(tops) == 1 and tops.max() < _SMALL_ID:
        return {color: int(unpack(color).max()) for color in colors}
    voc = {voc_color(index): index for index in (*range(32), IGNORE)}
    return {color: voc[color] for color in colors} if set(colors) <= set(voc) else {}


def _declared_colors(
    declared: list[DeclaredClass], indices: dict[int, int]
) -> dict[int, tuple[int, DeclaredClass]]:
    """Each declared class and its position, by the colour that marks it."""
    by_index = {index: color for color, index in indices.items()}
    listed: dict[int, tuple[int, DeclaredClass]] = {}
    for at, entry in enumerate(entry for entry in declared if entry.name != "__ignore__" or entry.color):
        color = by_index.get(at if entry.value is None else entry.value)
        if entry.color:
            color = from_hex(entry.color)
        elif (
            not indices and entry.value is not None and (entry.value == 0 or _SMALL_ID <= entry.value <= 255)
        ):
            color = entry.value * GREY
        if color in listed and listed[color][1].name != entry.name:
            raise InputError(
                f"{listed[color][1].name} and {entry.name} are given one colour: change one of them"
            )
        if color is not None:
            listed[color] = (at, entry)
    return listed
