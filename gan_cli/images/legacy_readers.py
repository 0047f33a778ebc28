"""Reading of image files for stored runs, whose data.rules is under 3: in 8 bits, with Pillow."""

from collections.abc import Callable, Iterator
from typing import IO

import numpy as np
from PIL import Image

from gan_cli.images.bit_depth import get_source_dtype, read_high_depth_values, to_eight_bit
from gan_cli.images.formats import (
    IMAGE_FORMATS,
    LEGACY_IMAGE_FORMATS,
    ORIENTATION_TAG,
    check_pixel_count,
)
from gan_cli.images.page import DecodedPage
from gan_cli.images.readers import read_eight_bit_page
from gan_cli.images.value_range import ValueRange, measure_value_range

SUBFILE_TYPE_TAG = 254  # in TIFF
THUMBNAIL_OR_MASK_BITS = 0b101  # flags in the value of SUBFILE_TYPE_TAG


def read_legacy_pages(
    file: IO[bytes],
    value_range: ValueRange | None,
    min_side: int | None,
    max_pixels: int,
    rules: int,
) -> Iterator[DecodedPage]:
    """Yield each page of `file`, like `read_pages`. All pages of a TIFF share one image object."""
    formats = LEGACY_IMAGE_FORMATS if rules == 1 else IMAGE_FORMATS
    image = Image.open(file, formats=formats)

    def reopen_page() -> Image.Image:
        reopened = Image.open(file, formats=formats)
        if image.tell() > 0:
            reopened.seek(image.tell())
        return reopened

    page_count = getattr(image, "n_frames", 1) if image.format == "TIFF" and rules > 1 else 1
    for page_index in range(page_count):
        if page_index > 0:
            image.seek(page_index)
            if image.getexif().get(SUBFILE_TYPE_TAG, 0) & THUMBNAIL_OR_MASK_BITS:
                continue
        check_pixel_count(image.width, image.height, max_pixels)
        page = _read_high_depth_page(image, file, reopen_page, value_range, rules)
        yield page or read_eight_bit_page(image, file, min_side)


def _read_high_depth_page(
    image: Image.Image,
    file: IO[bytes],
    reopen_page: Callable[[], Image.Image],
    value_range: ValueRange | None,
    rules: int,
) -> DecodedPage | None:
    """Return the current page of `image` reduced to 8 bits, or None if it is read as 8-bit."""
    if rules == 1 and image.mode.startswith("RGB"):
        return None
    icc_profile = image.info.get("icc_profile")
    values = read_high_depth_values(image, file, reopen_page)
    if values is None:
        return None
    converted = to_eight_bit(values, value_range or _get_default_range(image, values))
    transparent_color = image.info.get("transparency")
    if transparent_color is not None:
        converted.putalpha(Image.fromarray(np.atleast_3d(values != transparent_color).any(2)))
    converted.getexif()[ORIENTATION_TAG] = image.getexif().get(ORIENTATION_TAG, 1)
    return DecodedPage(
        image=converted,
        reduced_size=None,
        icc_profile=icc_profile,
        value_ranges=[] if rules == 1 else measure_value_range(np.atleast_3d(values)[..., :3]),
        source_dtype=get_source_dtype(image, values),
    )


def _get_default_range(image: Image.Image, values: np.ndarray) -> ValueRange:
    """Return the conventional black and white levels for the dtype of a high-bit-depth image."""
    if image.mode != "F":
        return 0, 65535
    return (0, 1) if values.max() <= 1 else (0, 255)
