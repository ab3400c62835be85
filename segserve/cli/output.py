"""Tables for people and JSON for scripts on standard output; progress on standard error."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from segserve.replies import Scores

_NONE = "-"


def printable(value: object) -> str:
    """One line, with nothing in it that a terminal would obey."""
    return "".join(char if char.isprintable() else " " for char in str(value))


def say(*parts: object) -> None:
    print(*map(printable, parts))


def score(value: float | None) -> str:
    return _NONE if value is None else f"{value:.3f}"


def amount(value: float | None, unit: str = "") -> str:
    return _NONE if value is None else f"{value:,.0f} {unit}".strip()


def moment(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}"


def print_json(value: object) -> None:
    from pydantic_core import to_json

    print(to_json(value, indent=2).decode())


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, text_columns: int = 1) -> None:
    """The first `text_columns` are aligned left and the rest right. No cell is ever cut short."""
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for number, header in enumerate(headers):
        table.add_column(header, justify="left" if number < text_columns else "right")
    for row in rows:
        table.add_row(*(_NONE if cell is None else printable(cell) for cell in row))
    Console(markup=False, emoji=False, highlight=False, width=10_000).print(table)


def print_scores(scores: "Scores") -> None:
    splits = {name: one for name, one in {"val": scores.val, "test": scores.test}.items() if one}
    if not splits:
        return
    columns = []
    for metrics in splits.values():
        by_name = {one.name: one for one in metrics.per_class}
        columns.append(({name: one.iou for name, one in by_name.items()}, metrics.miou))
        columns.append(({name: one.dice for name, one in by_name.items()}, metrics.dice))
    names = dict.fromkeys(name for by_class, _ in columns for name in by_class)
    rows = [[name, *(score(by_class.get(name)) for by_class, _ in columns)] for name in names]
    headers = ["class", *(f"{split} {measure}" for split in splits for measure in ("IoU", "Dice"))]
    print_table(headers, [*rows, ["mean", *(score(mean) for _, mean in columns)]])


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Yields a function of a label and the fraction done. The bar shows only on a terminal."""
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns()[:3], TimeElapsedColumn())
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as progress:
        task = progress.add_task("", total=1)
        yield lambda label, fraction: progress.update(task, description=label, completed=fraction)
