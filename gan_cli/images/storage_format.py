"""Conversion of a page's values to the format in which a dataset stores them.

An image in the storage format is an array [height, width, channels]. It has uint8 levels if the
domain is 8-bit, one uint8 class index for a label map, and otherwise float32 values in [-1, 1].
"""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor

from gan_cli.config.domain_description import DomainDescription
from gan_cli.images.network_values import get_opaque_value
from gan_cli.images.page import PixelArray
from gan_cli.images.value_range import ValueRange
from gan_cli.utils.size import Size

LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R 601, as in Pillow
GRAY_OR_RGB = (1, 3)  # the numbers of color channels that can be converted to each other
MIN_OPACITY = 1e-4  # a resized pixel with less has no meaningful color
MAX_CHUNK_PIXELS = 2**20


class ChannelMismatchError(ValueError):
    """The channels of an image cannot be converted to those of its domain."""


class Region(NamedTuple):
    """A box (left, top, right, bottom) in an image, and the size to which it is resized."""

    box: tuple[float, float, float, float]
    size: Size


def get_storage_dtype(description: DomainDescription | None) -> np.dtype:
    """Return the dtype in which the images of `description` are stored. None means 8-bit."""
    is_bytes = description is None or description.is_eight_bit or description.is_label_map
    return np.dtype(np.uint8 if is_bytes else np.float32)


def convert_quantities(
    array: PixelArray,
    value_range: ValueRange,
    region: Region,
    resampling: Image.Resampling,
    description: DomainDescription,
    background: str,
) -> np.ndarray:
    """Return `region` of `array` as [H, W, channels] in the storage format of `description`.

    `value_range` has the black and white levels of `array`. For a label map, use `convert_labels`.

    Raises:
        ChannelMismatchError: If the channels of `array` cannot be converted.
    """
    channel_counts = (array.colors.shape[2], description.color_channels)
    if channel_counts[0] != channel_counts[1] and not set(channel_counts) <= set(GRAY_OR_RGB):
        raise ChannelMismatchError(
            f"the image has {channel_counts[0]} channel(s), and the run has {channel_counts[1]}"
        )
    opacity = np.ones((), np.float32)
    if array.has_alpha:
        opacity = _scale_to_unit(array.values[..., -1], (0, get_opaque_value(array.values.dtype)))
    # Colors are premultiplied, so that those of transparent pixels do not bleed.
    colors = np.dstack(
        [
            _resize_channel(_scale_to_unit(channel, value_range) * opacity, region, resampling)
            for channel in np.moveaxis(array.colors, 2, 0)
        ]
    )
    colors = _convert_channels(colors, description.color_channels)
    alpha = np.ones((*region.size, 1), np.float32)
    if array.has_alpha:
        alpha = _resize_channel(opacity, region, resampling)[..., None]

    background_color = _get_background_color(background, description)
    if not description.has_alpha:
        return _encode_fractions(colors + (1 - alpha) * background_color, description)
    colors = np.where(alpha > MIN_OPACITY, colors / alpha.clip(MIN_OPACITY), background_color)
    return _encode_fractions(np.dstack([colors.clip(0, 1), alpha]), description)


def convert_labels(array: PixelArray, region: Region, description: DomainDescription) -> np.ndarray:
    """Return the class index of each pixel in `region` of `array`, as uint8 [height, width, 1].

    A pixel that has the value of no class gets the nearest one.
    """
    from scipy.cluster.vq import vq

    left, top, right, bottom = region.box
    rows = _get_nearest_indices(top, bottom, region.size.height)
    columns = _get_nearest_indices(left, right, region.size.width)
    class_values = np.array(description.class_values, np.float64)
    chunks = []
    for chunk_rows in np.array_split(rows, 1 + region.size.area // MAX_CHUNK_PIXELS):
        chunk = array._replace(values=array.values[np.ix_(chunk_rows, columns)])
        pixels = match_label_channels(chunk, description).reshape(-1, description.channels)
        class_indices, _ = vq(np.nan_to_num(pixels.astype(np.float64)), class_values)
        chunks.append(class_indices.astype(np.uint8))
    return np.concatenate(chunks).reshape(*region.size, 1)


def match_label_channels(array: PixelArray, description: DomainDescription) -> np.ndarray:
    """Return the label map `array` as [height, width, description.channels].

    All fully transparent pixels are one class, whose values are 0.
    """
    colors = array.colors
    if colors.shape[2] not in GRAY_OR_RGB:
        raise ChannelMismatchError(f"the image has {colors.shape[2]} channels, so is no label map")
    if colors.shape[2] != description.color_channels:
        colors = colors[..., :1].repeat(description.color_channels, 2)
    if not description.has_alpha:
        return colors
    alpha = array.values[..., -1:] if array.has_alpha else np.full_like(colors[..., :1], 255)
    return np.dstack([colors, alpha]) * (alpha > 0)


def pad_image(
    stored: np.ndarray, size: Size, description: DomainDescription, background: str
) -> np.ndarray:
    """Center `stored`, [height, width, channels] in the storage format, on a canvas of `size`.

    The canvas has the first class of a label map, and otherwise the color `background`. It is
    transparent if `description` has alpha.
    """
    height, width, channels = stored.shape
    if (height, width) == size:
        return stored
    canvas = np.zeros((*size, channels), stored.dtype)
    if not description.is_label_map:
        fractions = np.zeros(channels, np.float32)
        fractions[: description.color_channels] = _get_background_color(background, description)
        canvas[:] = _encode_fractions(fractions, description)
    top = (size.height - height) // 2
    left = (size.width - width) // 2
    canvas[top : top + height, left : left + width] = stored
    return canvas


def _scale_to_unit(channel: np.ndarray, value_range: ValueRange) -> np.ndarray:
    """Return `channel`, [H, W], as float32 with `value_range` mapped to [0, 1] and NaN to 0."""
    black, white = value_range
    with np.errstate(over="ignore"):  # a value that marks missing data may be near the float limit
        fractions = np.subtract(channel, black, dtype=np.result_type(channel, np.float32))
        fractions /= white - black
    return np.nan_to_num(fractions, copy=False).clip(0, 1).astype(np.float32, copy=False)


def _resize_channel(
    channel: np.ndarray, region: Region, resampling: Image.Resampling
) -> np.ndarray:
    output_size = (region.size.width, region.size.height)
    resized = Image.fromarray(channel).resize(output_size, resampling, region.box, reducing_gap=3.0)
    return np.asarray(resized).clip(0, 1)


def _get_nearest_indices(start: float, end: float, count: int) -> np.ndarray:
    """Return [count] source indices, at the centers of `count` pixels from `start` to `end`."""
    return (start + (np.arange(count) + 0.5) * ((end - start) / count)).astype(np.intp)


def _convert_channels(colors: np.ndarray, channels: int) -> np.ndarray:
    """Convert gray or RGB `colors` [..., channels] to `channels`. Other bands all get the luma."""
    if colors.shape[-1] == channels:
        return colors
    gray = colors if colors.shape[-1] == 1 else (colors @ LUMA_WEIGHTS)[..., None]
    return gray.repeat(channels, -1)


def _get_background_color(background: str, description: DomainDescription) -> np.ndarray:
    color = np.array(ImageColor.getrgb(background)[:3], np.float32) / 255
    return _convert_channels(color, description.color_channels)


def _encode_fractions(fractions: np.ndarray, description: DomainDescription) -> np.ndarray:
    """Convert `fractions` in [0, 1] elementwise to the storage format of `description`."""
    fractions = fractions.clip(0, 1)
    if description.is_eight_bit:
        return (255 * fractions).round().astype(np.uint8)
    return 2 * fractions - 1
