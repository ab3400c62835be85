"""Tags in a table: a column of image names, and a column of tags or a 0/1 column for each class."""

import re
from collections import Counter

from ...errors import InputError
from ..declared_splits import split_in
from ..listing import ImageIndex, Item, Listing, Vocabulary, add_unlabelled
from ..tables import Row, find_column, heading, read_rows
from ..tree import Tree, fold, stem_of

_TAG_HEADINGS = (
    "tags", "tag", "labels", "label", "classes", "class", "classname", "categories", "category",
    "findinglabels",
)  # fmt: skip
_SPLIT_HEADINGS = ("split", "set", "subset")
_TRUE = re.compile(r"1([.,]0*)?(e\+00)?|true|yes|y|x", re.IGNORECASE)
_FALSE = re.compile(r"|0([.,]0*)?(e\+00)?|-1|false|no|n", re.IGNORECASE)
_NO_TAGS = {"", "-", "none", "n/a", "na", "nan", "null", "no finding"}


def read_tag_table(tree: Tree) -> Listing | None:
    paths = tree.annotations(".csv", ".tsv", *([".txt"] if tree.options.annotations else []))
    paths = [path for path in paths if path != tree.options.group_file and "submission" not in fold(path)]
    index = ImageIndex(tree.images)
    tables = {path: table for path in paths if (table := _read_table(tree, path, index))}
    if not tables:
        return None
    vocabulary = Vocabulary(tree)
    items: dict[str, tuple[str, Item]] = {}
    for path, (header, rows, column) in tables.items():
        split_column, missing = find_column(header, *_SPLIT_HEADINGS), []
        for row, names in zip(rows, _tags(header, rows, column, vocabulary, path), strict=True):
            if not (image := index.one(row.cell(column), path)):
                missing.append(row.cell(column) or f"line {row.line}")
                continue
            split = split_in(row.cell(split_column)) or split_in(stem_of(path))
            earlier, item = items.setdefault(image, (path, Item(image, split=split)))
            if earlier != path:
                raise InputError(
                    f'{earlier} and {path} both tag {image}: choose with {{"annotations": "{path}"}}'
                )
            item.tags += [vocabulary.value(name) for name in names]
        tree.report_files(
            "warning", "no_image", f"{path} lists images that are missing, or not unique", missing
        )
    listing = Listing("tags", [item for _, item in items.values()], vocabulary.classes())
    add_unlabelled(tree, listing, tree.images)
    return listing


def _read_table(tree: Tree, path: str, index: ImageIndex) -> tuple[Row, list[Row], int] | None:
    """The header, the rows under it and the column of image names."""
    rows = read_rows(tree, path)
    sampled = rows[:: max(1, len(rows) // 200)]
    hits = Counter(at for row in sampled for at, cell in enumerate(row.cells) if index.find(cell))
    if not hits or len(rows[0].cells) < 2:
        return None
    # Row numbers and 0/1 flags can match images that are named by numbers.
    column = max(
        hits,
        key=lambda at: (
            len({r.cell(at) for r in sampled if index.find(r.cell(at))}),
            len(sampled[-1].cell(at)),
        ),
    )
    first = next(at for at, row in enumerate(rows) if index.find(row.cell(column)))
    headed = [at for at in range(first) if sum(map(bool, rows[at].cells)) > 1]
    start = next((at for at in headed if find_column(rows[at], *_TAG_HEADINGS) is not None), None)
    start = (
        next((at for at in headed if all(rows[at].cells[1:]) and "." not in rows[at].cell(column)), None)
        if start is None
        else start
    )
    if start is None:
        return Row(0, []), rows[first:], column
    return rows[start], [row for row in rows[start + 1 :] if row.cells != rows[start].cells], column


def _tags(header: Row, rows: list[Row], images: int, vocabulary: Vocabulary, path: str) -> list[list[str]]:
    width = len(rows[0].cells)
    others = [at for at in range(width) if at not in (images, find_column(header, *_SPLIT_HEADINGS))]
    column = find_column(header, *_TAG_HEADINGS)
    if column is None and header.cells:
        odd = {at: [row for row in rows if not _is_flag(row.cell(at))] for at in others}
        flags = [at for at in others if heading(header.cell(at)) and 2 * len(odd[at]) < len(rows)]
        flags = [at for at in flags if not odd[at] or any(_TRUE.fullmatch(row.cell(at)) for row in rows)]
        for at in flags:
            if odd[at]:
                raise InputError(
                    f"{path}, line {odd[at][0].line}: {odd[at][0].cell(at)!r} under {header.cell(at)} "
                    "is neither 0 nor 1: mend it"
                )
            vocabulary.value(header.cell(at), occurs=False)
        if flags:
            return [[header.cell(at) for at in flags if _TRUE.fullmatch(row.cell(at))] for row in rows]
        if len([at for at in others if header.cell(at)]) != 1:
            raise InputError(
                f'{path} has no clear column of tags: head it "tags", or give a 0/1 column a class'
            )
    # Unquoted commas spill a row's tags into columns that have no heading.
    columns = [at for at in others if column is None or at == column or (at > column and not header.cell(at))]
    cells = ["|".join(filter(None, map(row.cell, columns))).strip("[]") for row in rows]
    separator = r"[,;|]" if _spaces_are_in_names(cells, header.cell(column), vocabulary) else r"[,;|\s]"
    return [
        [name for part in re.split(separator, cell) if (name := part.strip(" '\""))]
        if fold(cell) not in _NO_TAGS
        else []
        for cell in cells
    ]


def _is_flag(cell: str) -> bool:
    return bool(_TRUE.fullmatch(cell) or _FALSE.fullmatch(cell))


def _spaces_are_in_names(cells: list[str], title: str, vocabulary: Vocabulary) -> bool:
    """Spaces separate tags, unless something else does, or the words between them never stand alone."""
    spaced = {fold(cell) for cell in cells if " " in cell} - _NO_TAGS
    if any(re.search(r"[,;|]", cell) for cell in cells) or any(map(vocabulary.is_declared, spaced)):
        return True
    alone = {fold(cell) for cell in cells}
    is_plural = heading(title).endswith("s") and heading(title) != "class"
    return not is_plural and not any(set(cell.split()) <= alone for cell in spaced)
