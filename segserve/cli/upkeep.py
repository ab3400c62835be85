"""Commands that look after an installation. They work on its home and database, not through the API."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Typer

from .options import AsJson, BrokerUrl, DatabaseUrl, DataRoot, Home, load_settings
from .output import print_json, print_table, say

Archive = Annotated[Path, Argument(metavar="FILE", help="A .tar file.")]

app = Typer()


@app.command()
def backup(archive: Archive, home: Home = None, database_url: DatabaseUrl = None) -> None:
    """Save the database, models and keys to one file."""
    from segserve.backup import write_backup

    write_backup(load_settings(home=home, database_url=database_url), archive)
    say(f"Wrote {archive}. It holds the owner's key: keep it private.")


@app.command()
def restore(archive: Archive, home: Home = None, database_url: DatabaseUrl = None) -> None:
    """Fill an empty home and database from a backup."""
    from segserve.backup import restore_backup

    settings = load_settings(home=home, database_url=database_url)
    restore_backup(settings, archive)
    say(f"Restored {archive} into {settings.home}.")


@app.command()
def doctor(
    as_json: AsJson = False,
    home: Home = None,
    data_root: DataRoot = None,
    database_url: DatabaseUrl = None,
    broker_url: BrokerUrl = None,
) -> None:
    """Check the database, broker, files, disk and GPU."""
    from segserve.doctor import run_checks

    settings = load_settings(home=home, data_root=data_root, database_url=database_url, broker_url=broker_url)
    checks = list(run_checks(settings))
    if as_json:
        print_json([check._asdict() for check in checks])
    else:
        rows = ([check.name, "ok" if check.ok else "FAILED", check.detail] for check in checks)
        print_table(["check", "result", "detail"], rows, text_columns=3)
    if not all(check.ok for check in checks):
        raise Exit(1)
