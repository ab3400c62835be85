"""Commands that look after an installation. They work on its home and database, not through the API."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Typer

from .options import API_FLAGS, STORE_FLAGS, AsJson, with_settings
from .output import print_json, print_table, say

if TYPE_CHECKING:
    from segserve.settings import Settings

Archive = Annotated[Path, Argument(metavar="FILE", help="A .tar file.")]

app = Typer()


@app.command()
@with_settings(STORE_FLAGS)
def backup(settings: "Settings", archive: Archive) -> None:
    """Save the database, models and keys to one file."""
    from segserve.backup import write_backup

    write_backup(settings, archive)
    say(f"Wrote {archive}. It holds the owner's key: keep it private.")


@app.command()
@with_settings(STORE_FLAGS)
def restore(settings: "Settings", archive: Archive) -> None:
    """Fill an empty home and database from a backup."""
    from segserve.backup import restore_backup

    restore_backup(settings, archive)
    say(f"Restored {archive} into {settings.home}.")


@app.command()
@with_settings(API_FLAGS)
def doctor(settings: "Settings", as_json: AsJson = False) -> None:
    """Check the database, broker, files, disk and GPU."""
    from segserve.doctor import run_checks

    checks = list(run_checks(settings))
    if as_json:
        print_json([check._asdict() for check in checks])
    else:
        rows = ([check.name, "ok" if check.ok else "FAILED", check.detail] for check in checks)
        print_table(["check", "result", "detail"], rows, text_columns=3)
    if not all(check.ok for check in checks):
        raise Exit(1)
