"""Segmenting every image under a folder into one archive."""

import csv
import io
import logging
import shutil
import zipfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from segcore.errors import InputError
from segcore.images import SUFFIXES
from segcore.inference.evaluation import as_text_cell
from segcore.inference.files import replacing
from segcore.inference.formats import find_format
from segcore.inference.options import PredictOptions
from segcore.inference.predictor import Predictor
from segcore.inference.rendering import render
from segcore.read_ahead import read_ahead

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class FolderResult:
    archive: Path
    segmented: int
    failed: dict[str, str]
    """The reason, for each image that could not be segmented."""


def predict_folder(
    predictor: Predictor,
    folder: Path,
    output_dir: Path,
    *,
    format: str = "png",
    options: PredictOptions | None = None,
    boundary: Path | None = None,
    progress: Callable[[float], None] | None = None,
) -> FolderResult:
    """Called again with the same `output_dir`, it skips what is done. `progress` may raise to stop it."""
    (options or PredictOptions()).check(predictor.manifest)
    results = result_names(find_images(folder, output_dir), find_format(format, predictor.manifest).suffix)
    finished = output_dir / f"finished-{format}"

    def segment(image: Path) -> str | None:
        source, target = folder / image, finished / results[image]
        try:
            if boundary and not source.resolve().is_relative_to(boundary.resolve()):
                return "It is a link that leads outside the data root."
            if target.exists() and target.stat().st_mtime >= source.stat().st_ctime:
                return None
            content = render(predictor, source, format, options).content
        except (InputError, OSError) as error:
            return str(error)
        with replacing(target) as partial:
            partial.write_bytes(content)
        return None

    failed = {}
    for count, (image, reason) in enumerate(zip(results, read_ahead(segment, list(results)), strict=True), 1):
        if reason:
            failed[_printable(image)] = reason
            logger.warning("%s was not segmented. %s", _printable(image), reason)
        if progress:
            progress(count / len(results))
    if len(failed) == len(results):
        name, reason = next(iter(failed.items()))
        raise InputError(f"None of the {len(results)} images could be segmented. {name}: {reason}")

    archive = output_dir / "predictions.zip"
    _pack(archive, finished, results, failed)
    shutil.rmtree(finished)
    return FolderResult(archive, len(results) - len(failed), failed)


def find_images(folder: Path, output_dir: Path) -> list[Path]:
    found = (
        path.relative_to(folder)
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES and not path.is_dir() and not path.is_relative_to(output_dir)
    )
    images = sorted(
        path for path in found if not any(part.startswith((".", "__MACOSX")) for part in path.parts)
    )
    if not images:
        raise InputError(f"There are no images in {folder.name!r}. Give a folder of JPEG, PNG or TIFF files.")
    return images


def result_names(images: list[Path], suffix: str) -> dict[Path, Path]:
    """a.jpg gives a.png. If two images would then share a name, all keep their suffix: a.jpg.png."""
    if max(Counter(str(image.with_suffix("")).casefold() for image in images).values()) == 1:
        return {image: image.with_suffix(suffix) for image in images}
    return {image: image.with_name(image.name + suffix) for image in images}


def _pack(path: Path, finished: Path, results: dict[Path, Path], failed: dict[str, str]) -> None:
    report = io.StringIO()
    rows = csv.writer(report)
    rows.writerow(["image", "result", "error"])
    with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for image, result in results.items():
            reason = failed.get(_printable(image), "")
            if not reason:
                method = zipfile.ZIP_DEFLATED if result.suffix.endswith("json") else zipfile.ZIP_STORED
                archive.write(finished / result, _printable(result), method)
            rows.writerow(
                map(as_text_cell, [_printable(image), "" if reason else _printable(result), reason])
            )
        archive.writestr("report.csv", report.getvalue().encode(errors="backslashreplace"))


def _printable(path: Path) -> str:
    return path.as_posix().encode(errors="backslashreplace").decode()
