"""The `segserve` command. Commands import what they need when they run, so that `--help` is quick."""

import sys

import typer

from segcore.errors import InputError

from . import keys, service

app = typer.Typer(
    help="Train segmentation models from folders of labelled images, and serve them over HTTP.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(service.app)
app.add_typer(keys.app, name="keys")


def main() -> None:
    try:
        app(prog_name="segserve")
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
