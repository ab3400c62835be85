import io
import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from segcore.data.masks import read_mask
from segcore.errors import InputError
from segcore.images import ImageTooLarge, decode_image, image_size, resize_image
from tests.data.trees import photo


def saved(image, form, **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, form, **options)
    return file.getvalue()


@pytest.mark.parametrize("form", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_images_come_out_upright(form, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = saved(photo(0, (40, 20)), form, exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))), int)
    decoded = decode_image(data)
    assert decoded.size == image_size(data) == ((20, 40) if orientation > 4 else (40, 20))
    assert np.abs(decoded.pixels - expected).max() <= 2


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("mode", ["L", "P", "RGBA", "I;16"])
def test_a_turned_tiff_is_the_same_by_path_as_by_content(tmp_path, orientation, mode):
    image = Image.fromarray(photo(0, (40, 20))).convert("L").convert(mode)
    image.save(path := tmp_path / "turned.tif", tiffinfo={0x0112: orientation})
    np.testing.assert_array_equal(decode_image(path).pixels, decode_image(path.read_bytes()).pixels)


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP"])
def test_damaged_exif_costs_only_the_orientation(form):
    damaged = saved(photo(0), form, exif=b"Exif\0\0garbage!!!!", dpi=(72, 72))
    np.testing.assert_array_equal(decode_image(damaged).pixels, decode_image(saved(photo(0), form)).pixels)


def as_tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "int32", "float32"])
@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_tiff_keeps_its_values_in_either_byte_order(dtype, byteorder, compression):
    ramp = np.arange(256).reshape(16, 16)
    data = as_tiff(ramp.astype(dtype), byteorder=byteorder, compression=compression)
    np.testing.assert_array_equal(decode_image(data).pixels[..., 0], ramp)
    assert read_mask(data).runs.values.tolist() == list(range(256))


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "cause"),
    [
        ((3, 8, 8), "uint16", {"photometric": "rgb", "planarconfig": "separate"}, "separate planes"),
        ((8, 8), "int64", {}, "at most 32 bits"),
        ((8, 8, 3), "float32", {"photometric": "rgb"}, "RGB of 8 or 16 bits"),
    ],
)
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_tiff_that_cannot_be_read_says_how_to_save_it(shape, dtype, options, cause, compression):
    with pytest.raises(InputError, match=cause):
        decode_image(as_tiff(np.ones(shape, dtype), compression=compression, **options))


@pytest.mark.parametrize(
    "data",
    [b"P5 3 1 2\n\0\1\2", b"P5 3 1 255\n\0\1\2", b"P2 3 1 7\n0 1 2\n", b"P5 3 1 300\n\0\0\0\1\0\2"],
)
def test_a_pgm_mask_keeps_its_ids_whatever_highest_value_it_states(data):
    assert read_mask(data).runs.values.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("mode", "form"), [("L", "JPEG"), ("LA", "PNG"), ("CMYK", "JPEG"), ("P", "GIF"), ("1", "BMP")]
)
@pytest.mark.parametrize("size", [(350, 525), (33, 47), (1, 1)])
def test_every_mode_and_size_gives_rgb(mode, form, size):
    image = Image.fromarray(photo(0, size)).convert(mode)
    pixels = decode_image(saved(image, form, quality=98)).pixels
    assert (pixels.shape, pixels.dtype) == ((*size[::-1], 3), np.uint8)
    assert np.abs(pixels - np.asarray(image.convert("RGB"), int)).mean() < 3


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("suffix", [".png", ".tif", ".pnm"])
@pytest.mark.parametrize("top", [4095, 65535])
def test_16_bit_ramps_stay_ramps(top, suffix, channels):
    ramp = np.dstack([np.linspace(0, top, 256).round().astype(np.uint16)[None]] * channels)
    assert decode_image(cv2.imencode(suffix, ramp)[1].tobytes()).pixels[0, :, 0].tolist() == list(range(256))


@pytest.mark.parametrize("top", [15, 255, 1023, 4095])
@pytest.mark.parametrize("as_text", [False, True])
def test_a_ppm_s_highest_value_is_white(top, as_text):
    values = np.array([top, 0, top // 3], ">u2" if top > 255 else "u1")
    body = " ".join(map(str, values)).encode() + b"\n" if as_text else values.tobytes()
    header = f"P{3 if as_text else 6}\n1 1\n{top}\n".encode()
    assert decode_image(header + body).pixels.tolist() == [[[255, 0, 85]]]


def test_a_jpeg_is_decoded_no_smaller_than_asked():
    decoded = decode_image(saved(photo(0, (400, 200)), "JPEG"), at_least=(90, 40))
    assert (decoded.size, decoded.pixels.shape) == ((400, 200), (50, 100, 3))


@pytest.mark.parametrize("form", ["JPEG", "PNG", "BMP", "WEBP", "GIF"])
def test_a_truncated_file_is_an_input_error(form):
    data = saved(photo(0), form)
    with pytest.raises(InputError, match=r"damaged or truncated|not a readable image"):
        decode_image(data[: len(data) * 3 // 4])


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_300, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    data = bytearray(saved(photo(0), "PNG"))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(ImageTooLarge, match="150 megapixels"):
        decode_image(bytes(data))


def test_resizing_does_not_alias():
    stripes = np.zeros((512, 512, 3), np.uint8)
    stripes[:, ::2] = 254
    assert np.abs(resize_image(stripes, (57, 300)).astype(int) - 127).max() <= 1
