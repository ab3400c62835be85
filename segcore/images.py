"""The one image decoder, for scanning, training and serving alike."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, TiffImagePlugin, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from .errors import InputError

MAX_PIXELS = 150_000_000
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "PPM")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".ppm", ".pgm", ".pbm"}
)

Pixels = NDArray[np.uint8]
Size = tuple[int, int]

# Pillow's own limit is lower, and would warn about images that we accept.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS

_NATIVE_ORDER = {"F;32BF": "F;32NF", "I;16BS": "I;16NS", "I;32BS": "I;32NS"}
_JPEG_SCALES = {
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    1: 0,
}


class ImageTooLarge(InputError):
    """The header declares more pixels than we are willing to decode."""


@dataclass
class DecodedImage:
    pixels: Pixels
    """Upright RGB, [H, W, 3]. Smaller than `size` when a JPEG was decoded at reduced scale."""
    size: Size
    mode: str = "RGB"
    """The colour mode of the file, by Pillow's names."""
    orientation: int = 1
    value_range: tuple[float, float] | None = None
    """The lowest and highest value of a 16-bit or float image, before scaling."""


@contextmanager
def open_image(source: bytes | Path) -> Iterator[ImageFile]:
    """Open a header and check it. Faults of the file, in the body of the block too, are `InputError`s."""
    too_large = f"the image has more than {MAX_PIXELS // 10**6} megapixels: shrink it or cut it into tiles"
    try:
        # Given a path, Pillow would map a turned TIFF into memory with its sides swapped.
        with (
            io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file,
            _header(file) as image,
        ):
            if image.width * image.height > MAX_PIXELS:
                raise ImageTooLarge(too_large)
            yield image
    except InputError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ImageTooLarge(too_large) from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(
            f"the image cannot be opened ({error.strerror}): put it back, or scan its dataset again"
        ) from error
    except MemoryError:
        raise
    except Exception as error:  # Pillow's parsers raise many types on damaged files.
        raise InputError(f"the image is damaged or truncated ({error}): save or copy it again") from error


def _header(file: BinaryIO) -> ImageFile:
    try:
        image = Image.open(file, formats=FORMATS)
    except UnidentifiedImageError as error:
        file.seek(0)
        if file.read(4) in TiffImagePlugin.PREFIXES:
            raise InputError(
                "not a readable image: this TIFF is damaged or of a rare type; "
                "save it as grey of at most 32 bits, or as RGB of 8 or 16 bits"
            ) from error
        raise InputError(f"not a readable image: use one of {', '.join(FORMATS)}") from error
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        _mend_tiff(image)
    return image


def _mend_tiff(image: TiffImagePlugin.TiffImageFile) -> None:
    """Left alone, these would decode to wrong values without an error."""
    in_planes = image.tag_v2.get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2 and len(image.getbands()) > 1
    if in_planes and max(image.tag_v2[TiffImagePlugin.BITSPERSAMPLE]) > 8:
        raise InputError("this TIFF keeps 16-bit colours in separate planes: save it interleaved, or as PNG")
    # libtiff has already put the bytes in this machine's order, and Pillow would swap them again.
    for at, tile in enumerate(image.tile):
        if tile.codec_name == "libtiff" and isinstance(tile.args, tuple):
            image.tile[at] = tile._replace(
                args=(_NATIVE_ORDER.get(tile.args[0], tile.args[0]), *tile.args[1:])
            )


def image_size(source: bytes | Path) -> Size:
    """The upright size, from the header alone."""
    with open_image(source) as image:
        return upright_size(image.size, exif_orientation(image))


def decode_image(
    source: bytes | Path, *, intensity: tuple[float, float] | None = None, at_least: Size | None = None
) -> DecodedImage:
    """Decode to upright 8-bit RGB.

    `intensity` is the range of 16-bit or float data that maps to 0-255; without it the image's own values
    decide. A JPEG is decoded at the smallest of its scales that is no smaller than `at_least`.
    """
    with open_image(source) as image:
        orientation = exif_orientation(image)
        mode, size, value_range = image.mode, upright_size(image.size, orientation), None
        if image.format in ("JPEG", "MPO") and mode in ("RGB", "L"):
            pixels = _decode_directly(image, source, _jpeg_scale(size, at_least))
        elif (deep := _deep_values(image, source)) is not None:
            finite = deep[np.isfinite(deep)] if deep.dtype.kind == "f" else deep
            value_range = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
            pixels = _scale_to_bytes(deep, intensity or intensity_for(*value_range))
        elif (
            image.format == "PNG"
            and mode in ("RGB", "RGBA", "L")
            and not getattr(image, "is_animated", False)
        ):
            pixels = _decode_directly(image, source)
        else:
            pixels = _rgb(image)
    return DecodedImage(orient(pixels, orientation), size, mode, orientation, value_range)


def resize_image(pixels: Pixels, size: Size) -> Pixels:
    """Antialiased resize: halve by exact averaging while that fits, then interpolate the remainder."""
    width, height = size
    result: NDArray[Any] = pixels
    while result.shape[1] >= 2 * width or result.shape[0] >= 2 * height:
        half_width, half_height = (result.shape[1] + 1) // 2, (result.shape[0] + 1) // 2
        step = (
            half_width if result.shape[1] >= 2 * width else result.shape[1],
            half_height if result.shape[0] >= 2 * height else result.shape[0],
        )
        # At a factor of two, bilinear weights are those of a box filter, and far faster than INTER_AREA.
        result = cv2.resize(result, step, interpolation=cv2.INTER_LINEAR)
    if result.shape[:2] != (height, width):
        result = cv2.resize(result, size, interpolation=cv2.INTER_LINEAR)
    return result


def intensity_for(low: float, high: float) -> tuple[float, float]:
    """The range to scale by: the full bit depth for unsigned integers, so that later images fit too."""
    if low >= 0 and high <= 1:
        return 0.0, 1.0
    if low >= 0 and high.is_integer():
        return 0.0, float(2 ** max(8, int(high).bit_length()) - 1)
    return low, high if high > low else low + 1


def exif_orientation(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow turns these upright by itself.
        return 1
    try:
        # The base method, because the PNG one decodes the whole file in search of a late chunk.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, struct.error):  # Viewers, too, show such a file as it is stored.
        return 1
    return orientation if isinstance(orientation, int) and 1 <= orientation <= 8 else 1


def upright_size(size: Size, orientation: int) -> Size:
    return (size[1], size[0]) if orientation > 4 else size


def orient(array: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Turn an [H, W, ...] array from a file's stored frame to the upright one."""
    if orientation > 4:
        array = array.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        array = array[:, ::-1]
    if orientation in (3, 4, 7, 8):
        array = array[::-1]
    return np.ascontiguousarray(array)


def _jpeg_scale(size: Size, at_least: Size | None) -> int:
    width, height = at_least or size
    return next((s for s in _JPEG_SCALES if size[0] >= width * s and size[1] >= height * s), 1)


def _opencv_decode(source: bytes | Path, flags: int) -> NDArray[Any] | None:
    data = source if isinstance(source, bytes) else source.read_bytes()
    return cv2.imdecode(np.frombuffer(data, np.uint8), flags)


def _decode_directly(image: Image.Image, source: bytes | Path, scale: int = 1) -> Pixels:
    """OpenCV decodes straight into an array. Where it refuses, Pillow says what is wrong."""
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION | _JPEG_SCALES[scale]
    pixels = _opencv_decode(source, flags)
    return _rgb(image) if pixels is None else pixels


def _rgb(image: Image.Image) -> Pixels:
    if image.mode == "P":
        image.info.pop("transparency", None)
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def _deep_values(image: ImageFile, source: bytes | Path) -> NDArray[Any] | None:
    """The values of an image with more than 8 bits a channel, or None for any other."""
    if image.mode.startswith(("I", "F")):
        return np.asarray(image)
    if image.mode not in ("RGB", "RGBA") or not _has_deep_colour(image):
        return None
    # Pillow keeps only the high byte of 16-bit colour, which leaves 12-bit data nearly black.
    values = _opencv_decode(source, cv2.IMREAD_UNCHANGED)
    if values is None or values.dtype != np.uint16 or values.shape[:2] != (image.height, image.width):
        return None
    return values[..., 2::-1] if values.ndim == 3 else values


def _has_deep_colour(image: ImageFile) -> bool:
    if image.format == "PPM":  # Its decoder is given the header's highest value, unless that is 255.
        return any(isinstance(tile.args, tuple) and tile.args[1] > 255 for tile in image.tile)
    return any(";16" in str(tile.args) for tile in image.tile)


def _scale_to_bytes(values: NDArray[Any], intensity: tuple[float, float]) -> Pixels:
    low, high = intensity
    scaled = np.nan_to_num((values.astype(np.float32) - low) * (255 / (high - low)), copy=False)
    pixels: Pixels = np.rint(scaled.clip(0, 255)).astype(np.uint8)
    return pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)
