"""The `segserve` command. Commands import what they need when they run, so that `--help` is quick."""

import sys

import typer

from segcore.errors import InputError

from . import datasets, jobs, keys, label, models, segment, service, train, upkeep

app = typer.Typer(
    help="Train segmentation models from folders of labelled images, and serve them over HTTP.\n\n"
    "Commands use the service at SEGSERVE_URL, or the one running on this machine. "
    "With neither, they run one for as long as they need it.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(datasets.inspect)
app.command()(train.train)
app.command()(segment.segment)
app.command()(label.label)
app.command()(jobs.compare)
app.command()(models.export)
app.command()(datasets.download)
app.add_typer(jobs.app, name="jobs")
app.add_typer(models.app, name="models")
app.add_typer(keys.app, name="keys")
app.add_typer(service.app)
app.add_typer(upkeep.app)


def main() -> None:
    try:
        app(prog_name="segserve")
    except (InputError, OSError) as error:
        from .output import printable

        sys.exit(f"error: {printable(error)}")
