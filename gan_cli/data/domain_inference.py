"""Inference of a domain's description and training size from the traits of its pages."""

import collections
import dataclasses
import statistics
from collections.abc import Sequence

import numpy as np

from gan_cli.config.domain_description import EIGHT_BIT_RANGE, MAX_CLASS_COUNT, DomainDescription
from gan_cli.config.field_types import IMAGE_SIDE_RANGE
from gan_cli.images.decode import DecodeOptions
from gan_cli.images.page import Pixel, PixelArray
from gan_cli.images.page_traits import PageTraits
from gan_cli.images.pair_decode import PairDecodeOptions
from gan_cli.images.storage_format import GRAY_OR_RGB, match_label_channels
from gan_cli.images.value_range import ValueRange
from gan_cli.utils.errors import UserError
from gan_cli.utils.size import Size

SMALL_FILE_FRACTION = 0.05  # of the pages, such as stray thumbnails, that do not limit the size
# Files with only the values from 0 to under this are index masks, however thin their regions are.
MAX_THIN_CLASS_COUNT = 8
IGNORE_INDEX = 255  # the conventional value of unlabeled pixels in an index mask
MIN_RECURRENCE_PAGE_COUNT = 8  # with this many pages, most classes occur in several


def infer_decode_options(
    pages: Sequence[PageTraits], options: DecodeOptions, value_range: ValueRange | None
) -> DecodeOptions:
    """Return `options` with the size and the description of a domain that consists of `pages`.

    `value_range` is that of the high-bit-depth pages, if there are any.
    """
    description = None
    if isinstance(options, PairDecodeOptions):
        description = _describe_label_maps(pages, options)
        is_label_map = bool(description or options.is_label_map)
        options = dataclasses.replace(options, is_label_map=is_label_map)
    if options.infers_size:
        options = dataclasses.replace(options, size=_infer_size(pages, options))
    return options.with_description(description or _describe_images(pages, options, value_range))


def _infer_size(pages: Sequence[PageTraits], options: DecodeOptions) -> Size:
    """Return the largest square up to `options.size` that does not enlarge `pages`."""
    sides = sorted(max(page.sides) if options.fit == "pad" else min(page.sides) for page in pages)
    side = min(sides[int(SMALL_FILE_FRACTION * len(sides))], *options.size)
    side = max(side, IMAGE_SIDE_RANGE[0])
    return Size(side, side)


def _describe_images(
    pages: Sequence[PageTraits], options: DecodeOptions, value_range: ValueRange | None
) -> DomainDescription:
    band_count = statistics.mode(page.color_channels for page in pages)
    if band_count == 1 and any(page.color_channels == 3 for page in pages):
        band_count = 3
    transparent_count = sum(page.is_transparent for page in pages)
    channels = options.channels
    if options.infers_channels:
        has_alpha = 2 * transparent_count > len(pages)
        channels = band_count + has_alpha
    elif band_count in GRAY_OR_RGB and channels <= 4:
        has_alpha = channels in (2, 4)
    elif channels == band_count or (transparent_count and channels == band_count + 1):
        has_alpha = channels > band_count
    else:
        raise UserError(
            f"The images have {band_count} channel(s), which cannot be converted to {channels}. "
            "Use data.channels=auto."
        )
    return DomainDescription(
        channels=channels,
        dtype=_find_common_dtype(pages),
        value_range=value_range or EIGHT_BIT_RANGE,
        has_alpha=has_alpha,
    )


def _find_common_dtype(pages: Sequence[PageTraits]) -> str:
    """Return the dtype that holds the values of all pages with more than 8 unsigned bits."""
    dtypes = {page.dtype for page in pages} - {"uint8"}
    return np.result_type(*dtypes).name if dtypes else "uint8"


def _describe_label_maps(
    pages: Sequence[PageTraits], options: PairDecodeOptions
) -> DomainDescription | None:
    """Return the classes of `pages`, or None if they are not label maps."""
    is_detected = options.is_label_map is None
    if options.is_label_map is False or (is_detected and options.value_range):
        return None
    if not all(page.label_values for page in pages):
        return None
    has_alpha = any(page.is_transparent for page in pages)
    has_colors = any(len(page.label_values[0]) >= 3 for page in pages)
    layout = DomainDescription(
        channels=(3 if has_colors else 1) + has_alpha,
        dtype=_find_common_dtype(pages),
        has_alpha=has_alpha,
    )
    page_counts = collections.Counter[Pixel]()
    for page in pages:
        page_counts.update(_get_class_values(page, layout))
        if len(page_counts) > MAX_CLASS_COUNT:
            return None
    if len(page_counts) < 2 or (is_detected and not _has_categories(pages, page_counts)):
        return None

    index_by_color = _find_common_palette(pages)
    class_values = sorted(page_counts, key=index_by_color.__getitem__ if index_by_color else None)
    return dataclasses.replace(
        layout,
        class_values=tuple(class_values),
        palette_indices=tuple(sorted(index_by_color.values())),
    )


def _get_class_values(page: PageTraits, layout: DomainDescription) -> set[Pixel]:
    """Return the `label_values` of `page`, with the channels of `layout`."""
    values = np.array([page.label_values])
    pixels = match_label_channels(PixelArray(values, values.shape[2] in (2, 4)), layout)
    return {tuple(pixel) for pixel in pixels[0].tolist()}


def _has_categories(pages: Sequence[PageTraits], page_counts: collections.Counter[Pixel]) -> bool:
    """Return whether the values of `pages` are classes, given each value's `page_counts`."""
    varied_pages = [page for page in pages if len(page.label_values) > 1]
    if not varied_pages:
        return False
    indices = sorted(set(page_counts) - {(IGNORE_INDEX,)})
    if 1 < len(indices) <= MAX_THIN_CLASS_COUNT and indices == [(i,) for i in range(len(indices))]:
        return True
    if 2 * sum(page.has_regions for page in varied_pages) <= len(varied_pages):
        return False
    # Flat artwork also has solid regions, but each image has colors of its own.
    if len(pages) < MIN_RECURRENCE_PAGE_COUNT or len(indices[0]) == 1:
        return True
    return bool(_find_common_palette(pages)) or statistics.median(page_counts.values()) > 1


def _find_common_palette(pages: Sequence[PageTraits]) -> dict[Pixel, int]:
    """Return the palette index of each color if all pages agree on them, or else an empty dict."""
    if not all(page.palette_indices for page in pages):
        return {}
    entries = {
        (tuple(color), index)
        for page in pages
        for color, index in zip(page.label_values, page.palette_indices, strict=True)
    }
    index_by_color = dict(entries)
    return index_by_color if len(set(index_by_color.values())) == len(entries) else {}
