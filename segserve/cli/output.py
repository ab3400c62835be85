"""Tables for people and JSON for scripts on standard output; progress on standard error."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from segcore.metrics import Metrics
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
    if with_masks := {name: one for name, one in splits.items() if one.per_class}:
        print()
        _print_mask_scores(with_masks)
    for name, one in splits.items():
        if tags := one.tags:
            print()
            lines = [(tag.name, tag) for tag in tags.per_class] + [("mean", tags)]
            print_table(
                ["tag", *(f"{name} {measure}" for measure in ("precision", "recall", "AUPR"))],
                ([label, *map(score, (tag.precision, tag.recall, tag.aupr))] for label, tag in lines),
            )
    for note in scores.notes:
        print()
        say(note)


def print_caveats(listed: Iterable["Scores"]) -> None:
    """Explains the stars of `mious`."""
    splits = [one for scores in listed for one in (scores.val, scores.test) if one]
    for note in dict.fromkeys(one.note for one in splits if one.note and one.miou is not None):
        say("*", note)


def mious(scores: "Scores") -> list[str]:
    """For validation and test. A star refers to a note."""
    return [
        score(one.miou if one else None) + ("*" if one and one.note and one.miou is not None else "")
        for one in (scores.val, scores.test)
    ]


def _print_mask_scores(splits: dict[str, "Metrics"]) -> None:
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
