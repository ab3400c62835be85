"""Class lists: names, with or without numbers and colours, as text, CSV, JSON or YAML."""

import re
from collections import Counter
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
_NUMBER = r"-?\d+(?:\.0+)?"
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
        return _from_object({"id" if key.isdecimal() else "name": key, **value})
    if key.isdecimal() and isinstance(value, str):
        return DeclaredClass(name=value, value=int(key))
    if color := _color(value):
        return DeclaredClass(name=key, color=color)
    is_number = isinstance(value, int | str) and str(value).isdecimal()
    return DeclaredClass(name=key, value=int(value)) if is_number else None


def _from_object(item: Any) -> DeclaredClass | None:
    fields = {heading(str(key)): value for key, value in item.items()} if isinstance(item, dict) else {}
    name, value, color = (
        next((fields[k] for k in keys if k in fields), None) for keys in (_NAME, _VALUE, _COLOR)
    )
    if not isinstance(name, str):
        return None
    is_number = isinstance(value, int | str) and str(value).isdecimal()
    return DeclaredClass(name=name, value=int(value or 0) if is_number else None, color=_color(color))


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
    row: Row, name: int, value: int | None, colors: list[int | None], path: str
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
        f"{path}, line {row.line}: {' '.join(row.cells).strip()!r} does not give a class as the other lines do: "
        "mend or remove it (colour channels run from 0 to 255)"
    )


def _split_line(row: Row) -> tuple[str, list[int]]:
    """A line's name, and the numbers before and after it. A hex colour counts as three."""
    line = re.sub(
        r"#([0-9a-fA-F]{6})\b", lambda m: " ".join(map(str, bytes.fromhex(m[1]))), "\t".join(row.cells)
    )
    words = [word for word in re.split(f"({_GAP}+)", line)]
    named = [at for at, word in enumerate(words) if at % 2 == 0 and word and not _is_number(word)]
    first, last = (named[0], named[-1]) if named else (len(words), len(words))
    numbers = [int(float(word)) for word in words[:first] + words[last + 1 :] if _is_number(word)]
    name = " ".join("".join(words[first : last + 1]).split()).strip('"')
    return name + ")" * (name.count("(") - name.count(")")), numbers


def _from_lines(rows: list[Row], path: str) -> list[DeclaredClass]:
    lines = [_split_line(row) for row in rows]
    counts = Counter(len(numbers) for _, numbers in lines if numbers)
    usual, agreeing = counts.most_common(1)[0] if counts else (0, 0)
    numbered = [name for name, numbers in lines if len(numbers) == usual]
    # In "grade 1", "grade 2" the number is part of the name.
    if not usual or (usual == 1 and (len(set(numbered)) < agreeing or 2 * agreeing <= len(lines))):
        return _from_names(rows)
    start = next(at for at, (_, numbers) in enumerate(lines) if len(numbers) == usual or len(numbers) > 2)
    classes = []
    for row, (name, numbers) in zip(rows[start:], lines[start:], strict=True):
        if len(numbers) == usual + 1 and len(row.cells) > 1:  # A name that ends in a number, in its own cell.
            name = next((cell for cell in row.cells if name and name in cell), name)
            numbers = _split_line(Row(row.line, [cell for cell in row.cells if cell != name]))[1]
        is_rgba = usual == 4 and all(other[-1] == 255 for _, other in lines[start:] if other)
        has_value = usual != 3 and not is_rgba
        color = _color(numbers[has_value : has_value + 3])
        if len(numbers) != usual or usual == 2 or not name or (usual > 1 and not color):
            raise _unlike(row, path)
        value = (255 if numbers[0] == -1 else numbers[0]) if has_value else None
        classes.append(DeclaredClass(name=name, value=value, color=color))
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
