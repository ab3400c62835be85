"""The first pass of a scan: decode every image and mask once, and keep what later steps need."""

import hashlib
from dataclasses import dataclass, field

from ..errors import InputError
from ..images import Size, decode_image, upright_size
from .duplicates import SIDE, signature
from .listing import Item
from .masks import Mask, read_mask
from .schema import Sample
from .survey import Histogram
from .tree import Tree


@dataclass(slots=True)
class Reading:
    sample: Sample | None = None
    faults: list[tuple[str, str, str]] = field(default_factory=list)
    """The code, the message and the file of whatever keeps the item out of the dataset."""
    masks: list[tuple[Mask, Histogram]] = field(default_factory=list)
    label_digest: bytes = b""
    mode: str = ""
    value_range: tuple[float, float] | None = None
    orientation: int = 1
    fits: tuple[bool, bool] = (True, True)
    """Whether the labels fit the upright frame, and the stored one."""


def read_item(tree: Tree, item: Item) -> Reading:
    reading, path = Reading(), item.image
    labels = hashlib.sha256()
    try:
        data = tree.read(path)
        image = decode_image(data, at_least=(2 * SIDE, 2 * SIDE))
        for file in item.masks:
            path = file.path
            labels.update(stored := tree.read(path))
            mask = read_mask(stored)
            reading.masks.append((mask, mask.runs.histogram()))
    except InputError as error:
        return Reading(faults=[("unreadable", f"Left out, because {error}", path)])
    frames = {file.path: mask.runs.size for file, (mask, _) in zip(item.masks, reading.masks, strict=True)}
    frames |= {item.image: item.frame} if item.frame else {}
    stored_size = upright_size(image.size, image.orientation)
    reading.fits = (set(frames.values()) <= {image.size}, set(frames.values()) <= {stored_size})
    if not any(reading.fits):
        message = "Left out, because the labels are of another size than the image: export them at its size"
        return Reading(
            faults=[("size_mismatch", message, p) for p, size in frames.items() if size != image.size]
        )
    # A reduced decode cannot tell all images apart, so a JPEG is known by its file.
    is_whole = image.pixels.shape[1::-1] == image.size and image.value_range is None
    reading.sample = Sample(
        name=item.image,
        size=image.size,
        split=item.split,
        masks=item.masks,
        shapes=item.shapes,
        tags=item.tags,
        digest=hashlib.sha256(image.pixels.data if is_whole else data).hexdigest()[:24],
        signature=signature(image.pixels),
    )
    if item.relative:
        _scale_shapes(reading.sample, image.size)
        reading.fits = (True, False)
    reading.label_digest, reading.mode = labels.digest(), image.mode
    reading.value_range, reading.orientation = image.value_range, image.orientation
    return reading


def _scale_shapes(sample: Sample, size: Size) -> None:
    for shape in sample.shapes:
        shape.points = [round(point * size[at % 2], 2) for at, point in enumerate(shape.points)]


def choose_frames(tree: Tree, readings: list[Reading]) -> None:
    """Where EXIF turns an image, use the frame that its labels fit. If both do, follow the other images."""
    turned = [(r, r.sample) for r in readings if r.sample and r.orientation != 1]
    turned = [(reading, sample) for reading, sample in turned if sample.masks or sample.shapes]
    only_stored, only_upright = (
        sum(r.fits == fits for r, _ in turned) for fits in ((False, True), (True, False))
    )
    prefer_stored = (
        tree.options.mask_frame == "stored" if tree.options.mask_frame else only_stored > only_upright
    )
    names: dict[bool, list[str]] = {True: [], False: []}
    for reading, sample in turned:
        is_stored = prefer_stored if all(reading.fits) else reading.fits[1]
        sample.label_orientation = reading.orientation if is_stored else 1
        names[is_stored].append(sample.name)
    for is_stored, frame in ((True, "stored frame, and are turned with them"), (False, "upright frame")):
        message = f"These images carry an EXIF orientation. Their labels fit the {frame}"
        tree.report_files("info", "exif", message, names[is_stored])
    message = (
        'Labels fit these images with and without their EXIF orientation: check one, and set "mask_frame"'
    )
    if not tree.options.mask_frame:
        tree.report_files("warning", "exif", message, [s.name for r, s in turned if all(r.fits)])
