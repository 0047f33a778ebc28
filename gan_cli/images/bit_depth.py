"""Decoding and 8-bit conversion of images with more than 8 bits per channel."""

import re
from collections.abc import Callable
from typing import IO, Any

import numpy as np
from PIL import Image

from gan_cli.images.value_range import ValueRange

BITS_PER_SAMPLE_TAG = 258  # in TIFF
PLANAR_CONFIGURATION_TAG = 284  # in TIFF
SEPARATE_PLANES = 2  # a value of PLANAR_CONFIGURATION_TAG


def read_high_depth_values(
    image: Image.Image, file: IO[bytes], reopen_image: Callable[[], Image.Image]
) -> np.ndarray | None:
    """Decode an image at its full bit depth.

    Args:
        image: An opened image whose pixels have not been loaded.
        file: The file that `image` was opened from.
        reopen_image: A function that opens the same image again.

    Returns:
        An array [height, width] or [height, width, channels], or None if `image` has at most
        8 bits per channel.
    """
    if image.mode.startswith("I") or image.mode == "F":
        return np.asarray(image)
    values = _decode_without_pillow(image, file)
    if values is not None:
        return values
    if all(_swap_byte_order(tile) == tile for tile in getattr(image, "tile", [])):
        return None
    # Pillow keeps only the high byte of 16-bit color. With the byte order swapped, it keeps the
    # low byte.
    high_bytes = np.asarray(image).astype(np.uint16)
    swapped_image: Any = reopen_image()
    swapped_image.tile = [_swap_byte_order(tile) for tile in swapped_image.tile]
    return high_bytes << 8 | np.asarray(swapped_image)


def _decode_without_pillow(image: Any, file: IO[bytes]) -> np.ndarray | None:
    """Return [height, width, channels] if Pillow would drop the low bytes of `image`, or None."""
    width, height = image.size
    tile = next(iter(getattr(image, "tile", [])), None)
    if (
        image.format == "TIFF"
        and image.tag_v2.get(PLANAR_CONFIGURATION_TAG) == SEPARATE_PLANES
        and 16 in image.tag_v2[BITS_PER_SAMPLE_TAG]
    ):
        import tifffile

        file.seek(0)
        return np.moveaxis(tifffile.imread(file, key=image.tell()), 0, -1)
    if tile and tile.args == "LA;16B":
        import png

        file.seek(0)
        _, _, rows, _ = png.Reader(file=file).read()
        gray_and_alpha = np.array(list(rows), np.uint16).reshape(height, width, 2)
        return gray_and_alpha[..., [0, 0, 0, 1]]
    if tile and tile.codec_name == "ppm" and tile.args[-1] > 255:
        file.seek(tile.offset)
        return np.frombuffer(file.read(6 * width * height), ">u2").reshape(height, width, 3)
    return None


def _swap_byte_order(tile: Any) -> Any:
    """Return a Pillow tile with the opposite byte order if it is 16-bit color, else `tile`."""
    decoder_args = tile.args if isinstance(tile.args, tuple) and tile.args else (tile.args,)
    raw_mode, *other_args = decoder_args
    if not (isinstance(raw_mode, str) and re.fullmatch(r"RGB[AX]?;16[BLN]", raw_mode)):
        return tile
    byte_order = "L" if raw_mode.endswith("B") else "B"
    swapped_mode = raw_mode[:-1] + byte_order
    return tile._replace(args=(swapped_mode, *other_args) if other_args else swapped_mode)


def get_source_dtype(image: Image.Image, values: np.ndarray) -> np.dtype:
    """Return the dtype that the file of `image` stores, given its decoded `values`.

    The result is `values.dtype` except for a signed 16-bit TIFF and a 16-bit PGM, which Pillow
    widens to 32 bits.
    """
    bits_per_sample = getattr(image, "tag_v2", {}).get(BITS_PER_SAMPLE_TAG)
    if image.mode == "I" and bits_per_sample == (16,):
        return np.dtype(np.int16)
    if image.mode == "I" and image.format == "PPM":
        return np.dtype(np.uint16)
    return values.dtype


def to_eight_bit(values: np.ndarray, value_range: ValueRange) -> Image.Image:
    """Convert `values`, [H, W] or [H, W, C], to an 8-bit image with `value_range` as [0, 255]."""
    black, white = value_range
    levels = np.subtract(values, black, dtype=np.result_type(values, np.float32))
    levels *= 255 / (white - black)
    if values.shape[2:] == (4,):  # alpha always spans the full 16-bit range
        levels[..., 3] = values[..., 3] / 257
    return Image.fromarray(np.nan_to_num(levels, copy=False).clip(0, 255).round().astype(np.uint8))
