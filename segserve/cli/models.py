"""Listing, promoting, exporting and importing models."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Context, Option, Typer

from .connection import connect
from .options import AsJson, Home, ModelRef, Url
from .output import mious, moment, print_caveats, print_json, print_scores, print_table, say

if TYPE_CHECKING:
    from segserve.replies import Version, VersionSummary

app = Typer()


@app.callback(invoke_without_command=True)
def list_models(context: Context, as_json: AsJson = False, url: Url = None, home: Home = None) -> None:
    """List model versions; show, promote or import one."""
    if context.invoked_subcommand:
        return
    with connect(url, home) as client:
        models = list(client.models())
        if as_json:
            print_json([version for model in models for version in client.versions(model.name)])
        elif versions := [version for model in models for version in model.versions]:
            _print_versions(versions)
            print_caveats(version.metrics for version in versions)
        else:
            say("No models yet. Make one with: segserve train FOLDER")


@app.command()
def show(ref: ModelRef, as_json: AsJson = False, url: Url = None, home: Home = None) -> None:
    """Show a model's scores by class."""
    with connect(url, home) as client:
        version = client.model(ref)
    _print_version(version, as_json)
    if not as_json:
        print_scores(version.metrics)


@app.command()
def promote(
    ref: ModelRef,
    alias: Annotated[str, Option(help="A bare model name means its production alias.")] = "production",
    as_json: AsJson = False,
    url: Url = None,
    home: Home = None,
) -> None:
    """Point an alias at a version."""
    with connect(url, home) as client:
        version = client.model(ref)
        _print_version(client.set_alias(version.name, alias, version.version), as_json)


@app.command("import")
def import_bundle(
    bundle: Annotated[Path, Argument(metavar="FILE", help="A bundle that `segserve export` wrote.")],
    name: Annotated[str, Argument(metavar="NAME", help="The model that gets the new version.")],
    as_json: AsJson = False,
    url: Url = None,
    home: Home = None,
) -> None:
    """Add a bundle as a new version."""
    with connect(url, home) as client:
        _print_version(client.upload_model(name, bundle), as_json)


def export(
    ref: ModelRef,
    format: Annotated[
        Literal["bundle", "onnx"], Option(help="A bundle is for segcore.load or another server.")
    ] = "bundle",
    output: Annotated[Path, Option("--output", "-o", help="The file, or a folder for it.")] = Path(),
    as_json: AsJson = False,
    url: Url = None,
    home: Home = None,
) -> None:
    """Write a model to a file."""
    from segcore.inference.bundle import BUNDLE_SUFFIX

    with connect(url, home) as client:
        version = client.model(ref)
        if output.is_dir():
            output /= f"{version.name}-{version.version}{'.onnx' if format == 'onnx' else BUNDLE_SUFFIX}"
        client.export(version.ref, output, format=format)
    if as_json:
        print_json({"model": version.ref, "file": output})
    else:
        say(output)


def _print_version(version: "Version", as_json: bool) -> None:
    if as_json:
        print_json(version)
    else:
        _print_versions([version])


def _print_versions(versions: list["VersionSummary"]) -> None:
    print_table(
        ["model", "aliases", "created", "precision", "classes", "val mIoU", "test mIoU"],
        (
            [
                *(one.ref, ", ".join(one.aliases) or None, moment(one.created_at), one.precision),
                one.class_count,
                *mious(one.metrics),
            ]
            for one in versions
        ),
        text_columns=4,
    )
