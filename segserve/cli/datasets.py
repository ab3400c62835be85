"""Turning a folder that the user names into a dataset, and reporting on it."""

import hashlib
import re
import tempfile
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from segcore.errors import InputError
from segserve.packing import files_under, pack_folder

from .connection import connect
from .options import AsJson, DatasetOptions, Folder, Home, Url, parse_assignments
from .output import amount, print_json, print_table, progress_bar, say

if TYPE_CHECKING:
    from segserve.client import Client
    from segserve.replies import Dataset

_FILES_SHOWN = 3


def inspect(
    folder: Folder, option: DatasetOptions = None, as_json: AsJson = False, url: Url = None, home: Home = None
) -> None:
    """Report a dataset's classes, splits and faults."""
    options = parse_assignments(option)
    with connect(url, home, queues=["data"], folder=local_folder(folder)) as client:
        dataset = scanned_dataset(client, folder, options, remote=url is not None)
    if as_json:
        print_json(dataset)
        return
    print_summary(dataset)
    say("sizes:", ", ".join(f"{size} ({count})" for size, count in dataset.image_sizes.items()))
    print()
    _print_classes(dataset)
    if dataset.findings:
        print()
    print_findings(dataset, ("info", "warning", "error"))


def download(
    name: Annotated[str, Argument(metavar="DATASET", help="An uploaded or a model-labelled dataset.")],
    output: Annotated[Path, Option("--output", "-o", help="The zip file, or a folder for it.")] = Path(),
    url: Url = None,
    home: Home = None,
) -> None:
    """Write a dataset that the service holds to a zip file."""
    target = output / f"{name}.zip" if output.is_dir() else output
    with connect(url, home) as client:
        client.download_dataset(name, target)
    say(target)


def _print_classes(dataset: "Dataset") -> None:
    if dataset.kind == "tags":
        rows = ([info.id, info.name, info.color, info.images] for info in dataset.classes[1:])
        print_table(["id", "tag", "color", "images"], rows, text_columns=3)
        return
    print_table(
        ["id", "class", "color", "pixels", "images", "object size"],
        (
            [
                *(info.id, info.name, info.color, f"{info.share:.2%}", info.images),
                amount(info.object_sizes.median if info.object_sizes else None, "px"),
            ]
            for info in dataset.classes
        ),
        text_columns=3,
    )


def print_summary(dataset: "Dataset") -> None:
    splits = ", ".join(f"{count} {split}" for split, count in dataset.splits.items())
    classes = (
        f"{len(dataset.classes) - 1} tags" if dataset.kind == "tags" else f"{len(dataset.classes)} classes"
    )
    form = "model-labelled" if dataset.model_labelled else f"read as {dataset.layout}"
    say(f"{dataset.name}: {dataset.samples} images ({splits}), {classes}, {form}")
    if dataset.options and dataset.origin != "labelled":
        say("options:", ", ".join(f"{name}={value}" for name, value in dataset.options.items()))


def print_findings(dataset: "Dataset", levels: tuple[str, ...]) -> None:
    for finding in dataset.findings:
        if finding.level in levels:
            say(f"{finding.level}: {finding.message}")
            for file in finding.files[:_FILES_SHOWN]:
                say("   ", file)
            if len(finding.files) > _FILES_SHOWN:
                say(f"    and {len(finding.files) - _FILES_SHOWN} more")


def local_folder(argument: str) -> Path | None:
    return Path(argument).resolve() if Path(argument).is_dir() else None


def name_after(argument: str) -> str:
    """The nearest valid dataset or model name to a folder's own."""
    return re.sub(r"[^A-Za-z0-9._-]+", "-", Path(argument).resolve().name).strip(".-")[:80] or "dataset"


def scanned_dataset(client: "Client", argument: str, options: dict[str, Any], *, remote: bool) -> "Dataset":
    """Registers the folder in place if the service can read it there, and uploads it if not."""
    from segserve.client import ServiceError

    try:
        return _scanned_dataset(client, argument, options, remote)
    except ServiceError as error:
        if error.status != HTTPStatus.CONFLICT:
            raise
    # Another command took the name in the same moment, and is now among the known ones.
    return _scanned_dataset(client, argument, options, remote)


def _scanned_dataset(client: "Client", argument: str, options: dict[str, Any], remote: bool) -> "Dataset":
    known = {dataset.name: dataset for dataset in client.datasets()}
    folder, name = local_folder(argument), name_after(argument)
    with progress_bar() as show:
        if folder is None:
            if argument not in known:
                raise InputError(f"{argument!r} is neither a folder nor the name of a registered dataset")
            name = argument
        elif not remote and _can_read(client, folder):
            if name in known and known[name].path != str(folder):
                name = f"{name}-{_digest(folder)}"
            if name not in known:
                client.add_dataset(name, str(folder), **options)
        else:
            stamps = [(file, file.stat().st_size, file.stat().st_mtime) for file in files_under(folder)]
            name = f"{name}-{_digest(stamps)}"
            if name not in known:
                show("Uploading", 0)
                _upload(client, name, folder)
        # A folder that was read in place before may have changed since.
        is_stale = name in known and (known[name].status == "failed" or known[name].path == str(folder))
        if is_stale or not options.items() <= client.dataset(name).options.items():
            client.rescan_dataset(name, **options)
        return client.wait_for_dataset(name, lambda dataset: show("Scanning", dataset.progress))


def _can_read(client: "Client", folder: Path) -> bool:
    from segserve.client import ServiceError

    try:
        client.request("GET", "/v1/folders", params={"path": str(folder), "limit": 1})
    except ServiceError as error:
        if error.status not in (404, 422):
            raise
        return False
    return True


def _upload(client: "Client", name: str, folder: Path) -> None:
    with tempfile.NamedTemporaryFile(suffix=".zip") as packed:
        pack_folder(folder, Path(packed.name))
        client.upload_dataset(name, packed.name)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:8]
