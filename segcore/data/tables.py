"""Small text tables, as editors and spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from typing import NamedTuple

from ..errors import InputError
from .tree import Tree, fold

_DELIMITERS = ("\t", ";", ",", "|")

# Lists of images often carry a column of run lengths, far longer than the default limit.
csv.field_size_limit(2**28)


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def read_rows(tree: Tree, path: str) -> list[Row]:
    """The rows that hold anything, with cells trimmed and empty cells at either side of the table cut."""
    text = re.sub(r"(?im)\A\"?sep=.\"?\s*?$", "", re.sub(r"\r\n?", "\n", tree.text(path)))
    text = re.sub(r"(?m)^[ \t]*#(?![0-9a-fA-F]{6}\b|\w*\.\w).*$", "", text).replace("\xa0", " ")
    try:
        reader = csv.reader(io.StringIO(text), delimiter=_delimiter(text), skipinitialspace=True)
        rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}): check its quotes") from error
    rows = [row for row in rows if any(row.cells)]
    used = sorted({column for row in rows for column, cell in enumerate(row.cells) if cell})
    return [
        Row(row.line, [row.cell(column) for column in used])
        for row in rows
        if "".join(row.cells).strip(" ,;")
    ]


def _delimiter(text: str) -> str:
    """The one that the most lines hold, and then the one that cuts them most evenly."""
    lines = [re.sub(r'"[^"]*"', "", line) for line in text[:200_000].splitlines() if line.strip(" ,;\t")]

    def agreement(delimiter: str) -> tuple[int, int]:
        widths = Counter(line.count(delimiter) for line in lines if delimiter in line)
        return widths.total(), max(widths.values(), default=0)

    best = max(_DELIMITERS, key=agreement)
    return best if 2 * agreement(best)[0] > len(lines) or agreement(best)[0] > 2 else "\t"


def heading(cell: str) -> str:
    return re.sub(r"[\W_]+", "", fold(cell))


def find_column(header: Row, *names: str) -> int | None:
    """The column whose heading is the earliest of `names`."""
    headings = [heading(cell) for cell in header.cells]
    return next((headings.index(name) for name in names if name in headings), None)
