"""Reading one mask file, with no decision yet on what its values mean."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ImageFile import ImageFile

from ..errors import InputError
from ..images import exif_orientation, open_image, orient
from .colors import GREY, pack, unpack
from .runs import Runs

Reading = Literal["palette", "grey", "color"]


@dataclass(frozen=True, slots=True)
class Mask:
    runs: Runs
    stored_as: Reading
    palette: NDArray[np.int32] | None
    lossy: bool

    def read(self, values: NDArray[np.int32], reading: Reading) -> NDArray[np.int32]:
        """Stored values as indices, grey levels or colours."""
        if reading == self.stored_as or (reading == "palette" and self.stored_as == "grey"):
            return values
        if self.stored_as == "grey":
            return np.minimum(values, 255) * GREY
        colors = values if self.palette is None else self.palette[values]
        return colors if reading == "color" else colors & 255

    def levels(self, values: NDArray[np.int32]) -> NDArray[np.int32]:
        """Stored values as strengths of foreground: the brightest channel."""
        if self.stored_as == "grey":
            return values
        levels: NDArray[np.int32] = unpack(self.read(values, "color")).max(axis=-1)
        # Some tools save indices under a palette of black entries alone.
        return values if self.palette is not None and not self.palette.any() else levels


def read_mask(source: bytes | Path) -> Mask:
    with open_image(source) as image:
        if image.format == "PPM" and image.mode in ("L", "I"):
            _keep_numbers(image)
        array = orient(_stored_values(image, source), exif_orientation(image))
        runs, lossy = Runs.of(array), image.format in ("JPEG", "MPO")
        if image.mode in ("P", "PA"):
            palette = np.zeros(256, np.int32)
            colors = pack(np.array(image.getpalette() or [], np.uint8).reshape(-1, 3))
            palette[: len(colors)] = colors
            return Mask(runs, "palette", palette, lossy)
        if array.dtype == np.uint32:
            return Mask(runs.with_values(runs.values & 0xFFFFFF), "color", None, lossy)
        return Mask(runs, "grey", None, lossy)


def _keep_numbers(image: ImageFile) -> None:
    """A PGM states its highest value, and Pillow would stretch each file's class ids by that."""
    (tile,) = image.tile
    if isinstance(tile.args, tuple):
        image.tile = [tile._replace(args=(tile.args[0], 255 if image.mode == "L" else 65535))]


def _stored_values(image: Image.Image, source: bytes | Path) -> NDArray[Any]:
    """Indices or levels; colours as uint32, with an alpha byte on top that means nothing."""
    if image.mode in ("L", "P"):
        return _copy_bytes(image)
    if image.mode.startswith("I;16"):
        return np.asarray(image)
    if image.mode == "1":
        return np.asarray(image.convert("L"))
    if image.mode in ("LA", "PA"):
        return np.asarray(image)[..., 0]
    if image.mode in ("I", "F"):
        values = np.nan_to_num(np.asarray(image))
        is_fraction = image.mode == "F" and values.max() <= 1 and (values % 1).any()
        return np.where(values < 0, 255, np.rint(values * 255 if is_fraction else values)).astype(np.int32)
    if image.format == "PNG" and image.mode in ("RGB", "RGBA"):
        data = source if isinstance(source, bytes) else source.read_bytes()
        decoded = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
        if decoded is None:
            raise InputError("the image is damaged or truncated: save or copy it again")
        if decoded.dtype == np.uint16:
            decoded = (decoded if decoded[..., :3].max() < 256 else decoded // 256).astype(np.uint8)
        bgra = decoded if decoded.shape[2] == 4 else cv2.cvtColor(decoded, cv2.COLOR_BGR2BGRA)
        return bgra.view(np.uint32)[..., 0]
    data = image.convert("RGB").tobytes("raw", "BGRX")
    return np.frombuffer(data, np.uint32).reshape(image.height, image.width)


def _copy_bytes(image: Image.Image) -> NDArray[np.uint8]:
    """`np.asarray` copies twice while holding the interpreter, which costs as much as decoding a mask."""
    array = np.empty((image.height, image.width), np.uint8)
    view = Image.frombuffer(image.mode, image.size, array, "raw", image.mode, 0, 1)
    view.readonly = False
    view.paste(image)
    return array
