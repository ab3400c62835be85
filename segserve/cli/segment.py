"""Segmenting image files."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from segcore.errors import InputError
from segcore.read_ahead import read_ahead

from .connection import connect
from .options import AsJson, Flip, Home, MinArea, ModelRef, Url
from .output import print_json, progress_bar, say

_FAULTS_OF_ONE_IMAGE = (413, 415, 422)


def segment(
    ref: ModelRef,
    images: Annotated[list[Path], Argument(metavar="IMAGE...", help="Image files, or folders of them.")],
    format: Annotated[
        str,
        Option(
            help="overlay, png (a mask of class ids), json, geojson, coco or probabilities. "
            "A model trained on tags adds activations, and prm adds instances."
        ),
    ] = "overlay",
    output: Annotated[Path, Option("--output", "-o", help="The folder for the results.")] = Path("segmented"),
    flip: Flip = None,
    ensemble: Annotated[bool, Option("--ensemble", help="Average the networks of all folds.")] = False,
    min_area: MinArea = 0,
    as_json: AsJson = False,
    url: Url = None,
    home: Home = None,
) -> None:
    """Segment images, and write a file for each.

    A bad image does not stop the others, but makes the exit code 1.
    """
    from segcore.inference.formats import find_format
    from segserve.client import ServiceError

    # The format is in the name, so that a result never takes the place of an image or of another result.
    ending = f".{'mask' if format == 'png' else format}{find_format(format).suffix}"
    targets = _targets(_find_images(images, output), output, ending)
    written: dict[str, Path] = {}
    failed: dict[str, str] = {}
    with connect(url, home, queues=["infer"]) as client, progress_bar() as show:
        version = client.model(ref).ref

        def ask(image: Path) -> bytes | ServiceError:
            try:
                return client.segment(
                    version, image, format=format, flip=flip, ensemble=ensemble, min_area=min_area
                )
            except ServiceError as error:
                if error.status not in _FAULTS_OF_ONE_IMAGE:
                    raise
                return error

        for (image, target), content in zip(targets.items(), read_ahead(ask, targets), strict=True):
            show("Segmenting", (len(written) + len(failed)) / len(targets))
            if isinstance(content, ServiceError):
                failed[str(image)] = str(content)
            else:
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(content)
                written[str(image)] = target

    if as_json:
        print_json({"model": version, "written": written, "failed": failed})
    else:
        for target in written.values():
            say(target)
    if failed:
        name, reason = next(iter(failed.items()))
        others = f" ({len(failed) - 1} more failed; --json lists them)" if len(failed) > 1 else ""
        raise InputError(f"{name}: {reason}{others}")


def _find_images(arguments: list[Path], output: Path) -> list[Path]:
    from segcore.inference.folder import find_images

    images = []
    for path in map(Path, map(os.path.abspath, arguments)):
        if path.is_dir():
            images += [path / image for image in find_images(path, output.absolute())]
        elif path.exists():
            images.append(path)
        else:
            raise InputError(f"there is no file {path}")
    return images


def _targets(images: list[Path], output: Path, ending: str) -> dict[Path, Path]:
    """Results keep as much of the images' paths as tells them apart."""
    from segcore.inference.folder import result_names

    common = Path(os.path.commonpath([image.parent for image in images]))
    results = result_names([image.relative_to(common) for image in dict.fromkeys(images)], ending)
    return {common / image: output / result for image, result in results.items()}
