"""The properties of one page from which the description of its domain is inferred."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from gan_cli.images.network_values import get_opaque_value
from gan_cli.images.page import DecodedPage
from gan_cli.images.value_range import ValueRange

MAX_LABEL_COLORS = 256
# In a gradient of more values than this, this fraction of the steps lead to the next value.
MIN_GRADIENT_VALUE_COUNT = 8
MIN_GRADIENT_STEP_FRACTION = 0.75
REGION_CHECK_SIDE = 256  # pixels; a larger label map is subsampled to check its regions


class PageTraits(NamedTuple):
    """The format and content of one page. Cache index files store the fields in this order.

    Attributes:
        dtype: The NumPy name of the type of a value.
        color_channels: The number of channels other than alpha.
        is_transparent: Whether any pixel is not opaque.
        sides: The shorter and the longer side, in pixels.
        extremes: The `extremes` of the page.
        label_values: The distinct pixels, if there are few enough for a label map.
        palette_indices: The palette index of each of `label_values`, for a palette image.
        has_regions: Whether `label_values` form solid regions, unlike lines, noise or gradients.
    """

    dtype: str
    color_channels: int
    is_transparent: bool
    sides: Sequence[int]
    extremes: Sequence[ValueRange] = ()
    label_values: Sequence[Sequence[int]] = ()
    palette_indices: Sequence[int] = ()
    has_regions: bool = False


def measure_traits(page: DecodedPage) -> PageTraits:
    """Return the traits of `page`, with the label map fields left at their defaults."""
    description = page.description
    color_channels = description.color_channels
    if page.palette_indices and all(len(set(color)) == 1 for color in page.palette_indices):
        color_channels = 1
    is_transparent = False
    if description.has_alpha:
        alpha = page.array.values[..., -1] if page.array else page.image.getchannel("A")
        is_transparent = bool(np.asarray(alpha).min() < get_opaque_value(description.dtype))
    sides = sorted(round(page.reduction * side) for side in page.reduced_size or page.image.size)
    return PageTraits(description.dtype, color_channels, is_transparent, sides, page.extremes)


def add_label_traits(
    traits: PageTraits, page: DecodedPage, max_class_count: int, resolution: int
) -> PageTraits:
    """Return `traits` with those of a label map, if `page` has at most `max_class_count` values.

    `has_regions` is set if the regions remain solid when resized to `resolution` px.
    """
    image = page.image
    if image.format in ("JPEG", "MPO"):  # compression has added values at every boundary
        return traits
    if page.array is None:
        color_counts = image.getcolors(max_class_count) or []
        label_values = sorted(np.atleast_1d(color).tolist() for _, color in color_counts)
    else:
        whole_numbers = _find_whole_numbers(page.array.values, max_class_count)
        label_values = [[int(number)] for number in whole_numbers]
        if label_values:
            class_indices = np.searchsorted(whole_numbers, page.array.values[..., 0])
            image = Image.fromarray(class_indices.astype(np.uint8))
    if not label_values:
        return traits
    palette = page.palette_indices
    has_regions = detect_label_map(image, min(resolution, *image.size))
    return traits._replace(
        label_values=label_values,
        palette_indices=[palette[tuple(color)] for color in label_values] if palette else (),
        has_regions=has_regions and _has_distinct_regions(image),
    )


def detect_label_map(image: Image.Image, resolution: int) -> bool:
    """Return whether `image` has few colors, in regions that remain uniform at `resolution`.

    A line drawing also has few colors, but its lines do not form uniform regions.
    """
    color_counts = image.getcolors(MAX_LABEL_COLORS)
    if not color_counts or resolution < 2:
        return False
    resized = image.resize((resolution, resolution), Image.Resampling.NEAREST)
    pixels = np.atleast_3d(np.array(resized))
    background_count, background_color = max(color_counts)
    is_foreground = (pixels[:-1, :-1] != background_color).any(2)
    foreground_fraction = 1 - background_count / (image.width * image.height)
    return bool((_find_uniform_pixels(pixels) & is_foreground).mean() >= foreground_fraction / 3)


def _find_uniform_pixels(pixels: np.ndarray) -> np.ndarray:
    """Return [height - 1, width - 1] with whether a pixel equals its right and lower neighbors."""
    interior = pixels[:-1, :-1]
    return ((interior == pixels[1:, :-1]) & (interior == pixels[:-1, 1:])).all(2)


def _has_distinct_regions(image: Image.Image) -> bool:
    """Return whether most colors of `image` fill an area, and are not the steps of a gradient.

    The colors that antialiasing adds fill no area.
    """
    stride = math.ceil(max(image.size) / REGION_CHECK_SIDE)
    pixels = np.atleast_3d(np.asarray(image))[::stride, ::stride]
    colors = pixels @ 256 ** np.arange(pixels.shape[2])
    solid_colors = colors[:-1, :-1][_find_uniform_pixels(pixels)]
    distinct_colors, ranks = np.unique(colors, return_inverse=True)
    if len(distinct_colors) > MIN_GRADIENT_VALUE_COUNT:
        steps = np.abs(np.concatenate([np.diff(ranks, axis=axis).ravel() for axis in (0, 1)]))
        if np.sum(steps == 1) > MIN_GRADIENT_STEP_FRACTION * np.count_nonzero(steps):
            return False
    return 2 * len(np.unique(solid_colors)) > len(distinct_colors)


def _find_whole_numbers(values: np.ndarray, max_count: int) -> np.ndarray:
    """Return the sorted distinct `values`, [H, W, 1], if they are at most `max_count` integers.

    Otherwise, or with several channels, return an empty array.
    """
    if values.shape[2] > 1 or len(np.unique(values[::8, ::8])) > max_count:
        return np.empty(0)
    numbers = np.unique(values)
    is_whole = np.isfinite(numbers).all() and (numbers % 1 == 0).all()
    return numbers if is_whole and len(numbers) <= max_count else np.empty(0)
