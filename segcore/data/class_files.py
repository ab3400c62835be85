"""Class lists: names, with or without numbers and colours, as text, CSV, JSON or YAML."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import yaml
from pydantic import ValidationError

from ..errors import InputError
from .options import DeclaredClass
from .tables import Row, find_column, heading, read_rows
from .tree import Tree, fold, stem_of, suffix_of

_FILE_NAME = re.compile(
    r"((seg|label|obj)?(class(es)?|labels?|colou?rs?|categor(y|ies)|palette|id2label)"
    r"(names?|colou?rs?|map(ping)?|dict|list|info|ids?|codes?|table|index|def(inition)?s?|rgb)*(seg)?"
    r"|codes|names|obj|objectinfo|darknet|data(set)?|meta)\d*"
)
_NAME = ("name", "classname", "classnames", "labelname", "title", "class", "classes", "label", "labels",
         "category", "categories", "names")  # fmt: skip
_VALUE = ("pixelvalue", "value", "id", "idx", "index", "classid", "labelid", "classindex", "code")
_COLOR = ("color", "colour", "rgb", "hex", "colorrgb", "colourrgb", "hexcolor")
_NUMBER = r"-?\d{1,12}(?:\.\d+[eE]\+\d\d|[eE]\+\d\d|\.0+)?"
_GAP = r"[\s,;:=()\[\]|]"


def declared_classes(tree: Tree) -> list[DeclaredClass]:
    """The classes that the request lists, or else those of the dataset's class file."""
    if tree.options.classes is not None:
        return tree.options.classes
    if tree.options.class_file:
        path = tree.named(tree.options.class_file, "class_file")
        if classes := read_class_file(tree, path):
            return classes
        raise InputError(f"{path} lists no classes: give one on each line")
    paths = tree.with_suffix(".txt", ".csv", ".tsv", ".names", ".labels", ".json", ".yaml", ".yml")
    paths = [path for path in paths if _FILE_NAME.fullmatch(heading(stem_of(path)))]
    found = {path: classes for path in paths[:50] if (classes := _read_if_class_file(tree, path))}
    if not found:
        return []
    best = max(found, key=lambda path: (found[path][0].color is not None, len(found[path]), -path.count("/")))
    for path, classes in found.items():
        if not _agree(classes, found[best]):
            raise InputError(
                f'{best} and {path} list different classes: choose with {{"class_file": "{best}"}}'
            )
    tree.report("info", "class_file", f"Classes are named by {best}.", [best])
    return found[best]


def _agree(some: list[DeclaredClass], others: list[DeclaredClass]) -> bool:
    values = {fold(entry.name): entry.value for entry in others}
    return all(
        fold(entry.name) in values and len({entry.value, values[fold(entry.name)]} - {None}) < 2
        for entry in some
        if not entry.name.startswith("_")
    )


def _read_if_class_file(tree: Tree, path: str) -> list[DeclaredClass]:
    """Tables of images and other metadata go by the same file names as class lists."""
    is_table = suffix_of(path) not in (".json", ".yaml", ".yml")
    is_vague = heading(stem_of(path)) in ("data", "dataset", "meta")
    if (is_table and is_vague) or tree.stamps[path][0] > 2**20:
        return []
    if is_table and re.search(rb"(?i)\.(jpe?g|png|tiff?|bmp)\b", tree.head(path)):
        return []
    return read_class_file(tree, path)


def read_class_file(tree: Tree, path: str) -> list[DeclaredClass]:
    try:
        if suffix_of(path) == ".json":
            return classes_in(tree.json(path))
        if suffix_of(path) in (".yaml", ".yml"):
            return classes_in(read_yaml(tree, path))
        return _from_rows(read_rows(tree, path), path)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{path}: {fault['input']!r} is not a class's {fault['loc'][0]}: mend it") from error


def read_yaml(tree: Tree, path: str) -> Any:
    try:
        # Every scalar stays text, so that classes named "no" or "on" keep their names.
        return yaml.load(tree.text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML ({error}): mend it") from error


def classes_in(document: Any) -> list[DeclaredClass]:
    """From a list of names or objects, or a mapping between names and numbers or colours."""
    if isinstance(document, dict):
        for key, inner in document.items():
            if fold(key) in ("names", "classes", "labels", "categories", "id2label"):
                return classes_in(inner)
        entries = [_from_pair(str(key), value) for key, value in document.items()]
    elif isinstance(document, list):
        entries = [
            DeclaredClass(name=item) if isinstance(item, str) else _from_object(item) for item in document
        ]
    else:
        return []
    return [entry for entry in entries if entry] if all(entries) else []


def _from_pair(key: str, value: Any) -> DeclaredClass | None:
    if isinstance(value, dict):
        return _from_object({"id" if _is_whole(key) else "name": key, **value})
    if _is_whole(key) and isinstance(value, str):
        return DeclaredClass(name=value, value=int(key))
    if color := _color(value):
        return DeclaredClass(name=key, color=color)
    return DeclaredClass(name=key, value=int(value)) if _is_whole(value) else None


def _is_whole(value: Any) -> bool:
    return isinstance(value, int | str) and re.fullmatch(r"\d{1,18}", str(value)) is not None


def _from_object(item: Any) -> DeclaredClass | None:
    fields = {heading(str(key)): value for key, value in item.items()} if isinstance(item, dict) else {}
    name, value, color = (
        next((fields[k] for k in keys if k in fields), None) for keys in (_NAME, _VALUE, _COLOR)
    )
    if not isinstance(name, str):
        return None
    return DeclaredClass(name=name, value=int(value or 0) if _is_whole(value) else None, color=_color(color))


def _color(value: Any) -> str | None:
    if isinstance(value, list) and not any(isinstance(part, list | dict) for part in value):
        value = " ".join(map(str, value))
    if not isinstance(value, str):
        return None
    if match := re.fullmatch(r"#?([0-9a-fA-F]{6})([0-9a-fA-F]{2})?", value.strip()):
        return f"#{match[1].lower()}"
    numbers = [int(float(number)) for number in re.findall(_NUMBER, value)]
    is_color = len(numbers) in (3, 4) and all(0 <= number <= 255 for number in numbers)
    return f"#{bytes(numbers[:3]).hex()}" if is_color else None


def _from_rows(rows: list[Row], path: str) -> list[DeclaredClass]:
    for number, row in enumerate(rows[:6]):
        name, value, color = (find_column(row, *names) for names in (_NAME, _VALUE, _COLOR))
        channels = [find_column(row, word[0], word) for word in ("red", "green", "blue")]
        colors = channels if None not in channels else [] if color is None else [color]
        if name is not None and (value is not None or colors):
            body = [other for other in rows[number + 1 :] if other.cells != row.cells]
            return [_from_columns(other, name, value, colors, path) for other in body]
    return _from_lines(rows, path)


def _from_columns(
    row: Row, name: int, value: int | None, colors: Sequence[int | None], path: str
) -> DeclaredClass:
    color = _color(" ".join(row.cell(column) for column in colors))
    if (
        not row.cell(name)
        or (colors and not color)
        or (value is not None and not _is_number(row.cell(value)))
    ):
        raise _unlike(row, path)
    number = None if value is None else int(float(row.cell(value)))
    return DeclaredClass(name=row.cell(name), value=255 if number == -1 else number, color=color)


def _is_number(text: str) -> bool:
    return re.fullmatch(_NUMBER, text) is not None


def _unlike(row: Row, path: str) -> InputError:
    return InputError(
        f"{path}, line {row.line}: {' '.join(row.cells).strip()!r} is unlike the other classes: "
        "mend or remove it (colour channels run from 0 to 255)"
    )


def _words(row: Row) -> list[str]:
    """Words at even positions, and the gaps between them at odd ones. A hex colour is three words."""
    line = "\t".join(row.cells)
    line = re.sub(r"#([0-9a-fA-F]{6})\b", lambda match: " ".join(map(str, bytes.fromhex(match[1]))), line)
    return re.split(f"({_GAP}+)", re.sub(f"^{_GAP}+|{_GAP}+$", "", line))


def _leading_numbers(words: list[str]) -> int:
    return len(list(takewhile(_is_number, words[::2])))


def _from_lines(rows: list[Row], path: str) -> list[DeclaredClass]:
    """Lines with no header: a name, with a value, a colour or both, before or after it."""
    lines = [_words(row) for row in rows]
    ends = [(_leading_numbers(words), _leading_numbers(words[::-1])) for words in lines]
    (before, after), agreeing = Counter(pair for pair in [*ends, (-1, -1)] if any(pair)).most_common(1)[0]
    after = 0 if before and after < 3 else after
    # In "grade 1", "grade 2" the number is part of the name.
    stems = [tuple(words[:-1]) for words, pair in zip(lines, ends, strict=True) if pair == (0, 1)]
    if before < 0 or (before + after == 1 and (len(set(stems)) < len(stems) or 2 * agreeing < len(rows))):
        return _from_names(rows)
    start = next(
        at
        for at, pair in enumerate(ends)
        if min(pair[0], before) + min(pair[1], after) > (before + after > 2)
    )
    classes, channels = [], []
    for row, words, (leading, trailing) in zip(rows[start:], lines[start:], ends[start:], strict=True):
        if leading < before or trailing < after or len(words) <= 2 * (before + after) or before + after == 2:
            raise _unlike(row, path)
        stop = len(words) - 2 * after
        channels.append([int(float(word)) for word in words[: 2 * before : 2] + words[stop + 1 :: 2]])
        name = " ".join("".join(words[2 * before : stop]).partition("\t")[0].split()).strip('"')
        classes.append(DeclaredClass(name=name + ")" * (name.count("(") - name.count(")"))))
    has_value = before + after != 3 and not all(numbers[3:] == [255] for numbers in channels)
    for row, entry, numbers in zip(rows[start:], classes, channels, strict=True):
        entry.value = (numbers[0] if numbers[0] >= 0 else 255) if has_value else None
        entry.color = _color(numbers[has_value : has_value + 3])
        if len(numbers) > 1 and not entry.color:
            raise _unlike(row, path)
    return classes


def _from_names(rows: list[Row]) -> list[DeclaredClass]:
    if len(rows) == 1:
        return [DeclaredClass(name=cell) for cell in rows[0].cells if cell]
    names = [", ".join(filter(None, row.cells)) for row in rows]
    headings = [at for at, name in enumerate(names[:4]) if heading(name) in _NAME or name.endswith(":")]
    # A first line that stands apart from an unbroken list is its title.
    stands_apart = (
        len(rows) > 2 and rows[1].line > rows[0].line + 1 and rows[-1].line - rows[1].line == len(rows) - 2
    )
    is_title = stands_apart and " " in names[0]
    return [DeclaredClass(name=name) for name in names[headings[-1] + 1 if headings else is_title :]]
