"""Tests of decoding single image files."""

import io
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms

from gan_cli.images.decode import DecodeOptions
from gan_cli.images.formats import ORIENTATION_TAG, allow_large_images
from gan_cli.utils.size import Size
from tests.data.helpers import load_images
from tests.helpers import write_images

QUADRANT_COLORS = np.array(
    [[(220, 40, 40), (40, 200, 40)], [(40, 40, 220), (230, 230, 60)]], np.uint8
)
QUADRANT_IMAGE = Image.fromarray(QUADRANT_COLORS.repeat(32, 0).repeat(48, 1))  # 96 wide, 64 high
# The transposition that each EXIF orientation reverses.
INVERSE_TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def encode_image(image, image_format="PNG", **save_options):
    file = io.BytesIO()
    image.save(file, image_format, **save_options)
    return file


def decode_file(file, size=16, **options):
    """Return the first page of `file` as integers [size, size, channels]."""
    decode_options = DecodeOptions(Size(size, size), **options)
    return decode_options.fit_page(next(decode_options.decode_pages(file))).astype(int)


def decode_quadrant_colors(file, **options):
    """Return one pixel from each quadrant of `file`, with shape [2, 2, channels]."""
    return decode_file(file, **options)[3::9, 3::9]


def encode_raw_png(width, height, bit_depth, color_type, rows, transparent_color=b""):
    """Return a PNG file with a combination of header fields that Pillow cannot write."""
    chunks = [(b"IHDR", struct.pack(">IIBBBBB", width, height, bit_depth, color_type, 0, 0, 0))]
    if transparent_color:
        chunks.append((b"tRNS", transparent_color))
    chunks.append((b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows))))
    chunks.append((b"IEND", b""))
    content = b"\x89PNG\r\n\x1a\n"
    for chunk_type, payload in chunks:
        checksum = struct.pack(">I", zlib.crc32(chunk_type + payload))
        content += struct.pack(">I", len(payload)) + chunk_type + payload + checksum
    return io.BytesIO(content)


@pytest.mark.parametrize(
    ("image_format", "mode"),
    [
        *((name, "RGB") for name in ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "BMP", "TIFF")),
        *((name, "P") for name in ("PNG", "GIF", "BMP", "TIFF")),
        *((name, "CMYK") for name in ("JPEG", "TIFF")),
    ],
)
def test_formats_and_modes_decode_to_same_colors(image_format, mode):
    image = QUADRANT_IMAGE.quantize(4) if mode == "P" else QUADRANT_IMAGE.convert(mode)
    colors = decode_quadrant_colors(encode_image(image, image_format))
    assert colors == pytest.approx(QUADRANT_COLORS, abs=8)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(image_format, orientation):
    stored_image = QUADRANT_IMAGE
    if orientation in INVERSE_TRANSPOSITIONS:
        stored_image = QUADRANT_IMAGE.transpose(INVERSE_TRANSPOSITIONS[orientation])
    exif = Image.Exif()
    exif[ORIENTATION_TAG] = orientation
    file = encode_image(stored_image, image_format, exif=exif.tobytes())
    upright_file = encode_image(QUADRANT_IMAGE)
    for fit in ("crop", "pad", "stretch"):
        difference = decode_file(file, fit=fit) - decode_file(upright_file, fit=fit)
        assert np.abs(difference).mean() < 5


@pytest.mark.parametrize(
    ("image_format", "dtype"), [("PNG", "<u2"), ("TIFF", "<u2"), ("TIFF", ">u2")]
)
def test_16_bit_values_are_scaled_to_8_bits(image_format, dtype):
    levels = np.array([[0, 50], [128, 255]])
    image = Image.fromarray((257 * levels).repeat(8, 0).repeat(8, 1).astype(dtype))
    colors = decode_quadrant_colors(encode_image(image, image_format), channels=1)
    assert (colors[..., 0] == levels).all()


def test_1_bit_image_decodes_to_black_and_white():
    image = Image.fromarray(np.eye(2, dtype=bool).repeat(8, 0).repeat(8, 1))
    assert (decode_quadrant_colors(encode_image(image))[..., 1] == 255 * np.eye(2)).all()


@pytest.mark.parametrize(
    ("bit_depth", "color_type", "transparent_half", "black_half", "transparent_color"),
    [
        (4, 0, b"\x55" * 4, b"\x00" * 4, b"\0\x05"),
        (16, 0, b"\x12\x34" * 8, b"\0\0" * 8, b"\x12\x34"),
        (16, 2, b"\x12\x34" * 24, b"\0\0" * 24, b"\x12\x34" * 3),
    ],
)
def test_png_transparent_color_applies_at_any_bit_depth(
    bit_depth, color_type, transparent_half, black_half, transparent_color
):
    rows = [transparent_half + black_half] * 16
    file = encode_raw_png(16, 16, bit_depth, color_type, rows, transparent_color)
    assert decode_quadrant_colors(file, background="red")[0].tolist() == [[255, 0, 0], [0, 0, 0]]


def test_alpha_is_composited_on_background_or_preserved():
    transparent_green = (0, 255, 0, 0)
    pixels = np.array(
        [[transparent_green, (200, 0, 0, 255)], [(0, 0, 0, 128), transparent_green]], np.uint8
    )
    file = encode_image(Image.fromarray(pixels.repeat(32, 0).repeat(32, 1)))
    expected_colors = [[[255] * 3, [200, 0, 0]], [[127] * 3, [255] * 3]]
    assert decode_quadrant_colors(file).tolist() == expected_colors
    assert decode_file(file, background="black")[..., 1].max() == 0  # the green does not bleed
    assert decode_quadrant_colors(file, channels=4)[..., 3].tolist() == [[0, 255], [128, 0]]


def test_fit_crops_pads_or_stretches():
    pixels = np.zeros((32, 64), np.uint8)
    pixels[:, :8] = 200
    file = encode_image(Image.fromarray(pixels))
    assert decode_file(file, channels=1, fit="crop").max() == 0
    padded_column = decode_file(file, channels=1, fit="pad")[:, 8, 0]
    assert padded_column.tolist() == [255] * 4 + [0] * 8 + [255] * 4
    assert (decode_file(file, channels=1, fit="stretch")[:, 0] > 190).all()


@pytest.mark.parametrize("image_format", ["PNG", "JPEG"])
def test_downscaling_does_not_alias(image_format):
    stripes = Image.fromarray(np.tile(np.array([0, 255, 0], np.uint8), (1000, 333)))
    assert decode_file(encode_image(stripes, image_format), size=20) == pytest.approx(85, abs=6)


def test_icc_profile_is_applied():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    bgr = srgb.replace(b"rXYZ", b"tmp!").replace(b"bXYZ", b"rXYZ").replace(b"tmp!", b"bXYZ")
    colors = decode_quadrant_colors(encode_image(QUADRANT_IMAGE, icc_profile=bgr))
    assert colors == pytest.approx(QUADRANT_COLORS[..., ::-1], abs=3)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_oversized_image_is_rejected_from_header():
    with pytest.raises(ValueError, match="300 megapixels"), allow_large_images():
        decode_file(encode_raw_png(20_000, 15_001, 8, 0, rows=[]))


def test_importing_and_loading_leave_pillow_pixel_limit_unchanged():
    script = (
        "from PIL import Image; default_limit = Image.MAX_IMAGE_PIXELS; "
        "import gan_cli.loading; assert Image.MAX_IMAGE_PIXELS == default_limit"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    default_limit = Image.MAX_IMAGE_PIXELS
    load_images(write_images(Path("photos"), 1))
    assert default_limit == Image.MAX_IMAGE_PIXELS


@pytest.mark.parametrize(
    "image_format", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF"]
)
def test_truncated_file_raises(image_format):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8))
    content = encode_image(noise, image_format).getvalue()
    with pytest.raises((OSError, ValueError, EOFError, SyntaxError, RuntimeError)):
        decode_file(io.BytesIO(content[: len(content) * 2 // 3]))
