"""Decoding the files that a user gives to a trained model, at their full size."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import IO

import numpy as np
from PIL import Image

from gan_cli.images.decode import DecodeOptions
from gan_cli.images.formats import ORIENTATION_TAG, ImageTooLargeError, allow_large_images
from gan_cli.images.page import DecodedPage
from gan_cli.images.pair_decode import PairDecodeOptions
from gan_cli.images.value_range import ValueRange, estimate_common_range, estimate_full_range
from gan_cli.inference.side_by_side import detect_side_by_side
from gan_cli.utils.errors import UserError
from gan_cli.utils.log import logger
from gan_cli.utils.memory_errors import is_out_of_memory_error

# Inputs share the training data's scale if the ratio of their value spans is within these limits.
MIN_SPAN_RATIO = 1 / 64
MAX_SPAN_RATIO = 8


@dataclass(frozen=True)
class DecodedFile:
    """The pages of one file, their decode options, and whether they are side-by-side halves."""

    pages: list[DecodedPage]
    decode_options: DecodeOptions
    is_half: bool = False

    @property
    def needs_value_range(self) -> bool:
        """Whether the pages are high-bit-depth quantities, whose black and white must be chosen."""
        description = self.decode_options.description
        is_label_map = description is not None and description.is_label_map
        return not is_label_map and any(page.source_dtype is not None for page in self.pages)


def decode_file(
    file: IO[bytes],
    decode_options: DecodeOptions,
    side_by_side: bool | None = None,
    max_total_pixels: float = np.inf,
) -> DecodedFile:
    """Decode all pages of `file`, which together may have `max_total_pixels`.

    If `decode_options` select one half, only a side-by-side file is cropped to it. With None,
    `side_by_side` is detected.
    """
    page_options = decode_options
    is_half = False
    if isinstance(decode_options, PairDecodeOptions) and decode_options.half is not None:
        whole_options = replace(decode_options, half=None)
        if side_by_side is None:
            first_page = next(whole_options.decode_pages(file, full_resolution=True))
            side_by_side = detect_side_by_side(first_page, decode_options.size)
        is_half = side_by_side
        page_options = decode_options if is_half else whole_options

    pages = []
    pixel_count = 0
    for page in page_options.decode_pages(file, full_resolution=True):
        pixel_count += page.image.width * page.image.height
        if pixel_count > max_total_pixels:
            raise ImageTooLargeError(f"the pages have over {max_total_pixels:,.0f} pixels")
        pages.append(page if page_options.keeps_precision else _copy_page(page))
    if not pages:
        raise ValueError("the file has no page")
    return DecodedFile(pages, decode_options, is_half)


@allow_large_images()
def decode_single_file(
    file: IO[bytes], decode_options: DecodeOptions, max_megapixels: float = 300
) -> DecodedFile:
    """Decode `file` in the run's value range if it has that scale, and otherwise in its own.

    Raises:
        UserError: If the file cannot be decoded, or its pages have more than `max_megapixels`.
    """
    max_pixels = int(max_megapixels * 1e6)
    decode_options = replace(decode_options, max_pixels=max_pixels)
    try:
        decoded = decode_file(file, decode_options, max_total_pixels=max_pixels)
    except Image.DecompressionBombError:
        raise UserError(f"The image exceeds {max_megapixels} megapixels. Downscale it.") from None
    except UserError:  # such as a missing extra
        raise
    except Exception as error:  # decoders raise many exception types
        if is_out_of_memory_error(error):
            raise
        raise UserError("The file is not an image, or is corrupt.") from None
    if not decoded.needs_value_range:
        return decoded
    resolved_options = resolve_value_range(decode_options, [decoded])
    return decoded if resolved_options is decode_options else decode_file(file, resolved_options)


def validate_channels(page: DecodedPage, decode_options: DecodeOptions) -> None:
    """Raise UserError if the channels of `page` cannot be converted to those of the run."""
    expected = decode_options.description
    actual = page.description
    if expected is None or not (expected.is_multiband or actual.is_multiband):
        return
    if actual.color_channels != expected.color_channels:
        raise UserError(
            f"The image has {actual.color_channels} channel(s), and the run takes "
            f"{expected.color_channels}."
        )


def resolve_value_range(
    decode_options: DecodeOptions, files: Iterable[DecodedFile]
) -> DecodeOptions:
    """Return `decode_options`, with the range of `files` if the run's is unset or does not suit.

    The run's range suits inputs that have its dtype and lie within it, and inputs whose span is
    between MIN_SPAN_RATIO and MAX_SPAN_RATIO times its own.
    """
    input_ranges = []
    extremes: list[ValueRange] = []
    input_dtypes = set()
    for page in itertools.chain.from_iterable(file.pages for file in files):
        input_ranges += page.value_ranges
        extremes += page.extremes
        if page.source_dtype is not None:
            input_dtypes.add(page.source_dtype.name)
    if extremes:
        input_range = estimate_full_range(input_ranges, extremes)
    else:
        input_range = estimate_common_range(input_ranges or [(0, 1)])
    run_range = decode_options.value_range
    if run_range:
        description = decode_options.description
        has_run_dtype = description is not None and input_dtypes == {description.dtype}
        is_within_range = all(
            min(run_range) <= value <= max(run_range) for pair in input_ranges for value in pair
        )
        span_ratio = np.ptp(input_range) / np.ptp(run_range)
        if (has_run_dtype and is_within_range) or MIN_SPAN_RATIO < span_ratio < MAX_SPAN_RATIO:
            return decode_options
    black_level, white_level = input_range
    logger.info(f"In the input files, {black_level:g} maps to black and {white_level:g} to white.")
    return decode_options.with_value_range(input_range)


def _copy_page(page: DecodedPage) -> DecodedPage:
    """Return `page` with its own image, because Pillow reuses one image for a TIFF's pages."""
    image = page.image.copy()
    image.info = {}
    image.getexif()[ORIENTATION_TAG] = page.image.getexif().get(ORIENTATION_TAG, 1)
    return page._replace(image=image)
