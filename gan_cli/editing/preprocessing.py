"""Converting full-size photos and overlays to the generator's resolution."""

from dataclasses import replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from gan_cli.images.decode import DecodeOptions
from gan_cli.images.network_values import to_network_values
from gan_cli.images.page import DecodedPage, PixelArray
from gan_cli.images.raster import MAX_LEVEL, Raster
from gan_cli.images.readers import create_array_page, get_black_and_white
from gan_cli.inference.image_input import validate_channels


def get_eight_bit_options(decode_options: DecodeOptions, channels: int) -> DecodeOptions:
    """Return options with the run's geometry that decode to grayscale, RGB or RGBA."""
    return replace(decode_options, channels=channels, description=None)


def render_original(page: DecodedPage, decode_options: DecodeOptions) -> Raster:
    """Return `page` at its full size and bit depth, upright and in sRGB.

    The result has color or an alpha channel if either the page or the run has it.
    """
    validate_channels(page, decode_options)
    run_description = decode_options.description
    assert run_description
    has_alpha = page.description.has_alpha or run_description.has_alpha
    color_channels = max(page.description.color_channels, run_description.color_channels)
    if page.array is None:
        options = get_eight_bit_options(decode_options, 4 if has_alpha else color_channels)
        return Raster.from_image(options.render_full_size(page))

    values = page.array.values
    if page.description.color_channels < color_channels:
        values = np.dstack([values[..., :1]] * (color_channels - 1) + [values])
    value_range = get_black_and_white(page.array, decode_options.value_range)
    description = replace(page.description, channels=values.shape[2], value_range=value_range)
    original = Raster(values, description)
    if has_alpha and not description.has_alpha:
        return original.add_alpha(torch.full(values.shape[:2], MAX_LEVEL))
    return original


def fit_image(image: Raster, decode_options: DecodeOptions) -> np.ndarray:
    """Crop, pad or stretch `image` as in training, to [height, width, channels] as stored."""
    value_range = image.description.value_range
    if not image.description.is_eight_bit:
        decode_options = decode_options.with_value_range(value_range)
    array = PixelArray(image.values, image.description.has_alpha)
    return decode_options.fit_page(create_array_page(array, value_range))


def fit_overlay(overlay: Image.Image, decode_options: DecodeOptions) -> np.ndarray:
    """Fit a mask or a stroke layer as in training, and return uint8 [height, width, channels]."""
    options = get_eight_bit_options(decode_options, len(overlay.getbands()))
    return fit_image(Raster.from_image(overlay), options)


def preprocess_image(image: Raster, decode_options: DecodeOptions) -> Tensor:
    """Fit `image` as in training, and return it as [1, channels, height, width] in [-1, 1]."""
    assert decode_options.description
    stored = torch.tensor(fit_image(image, decode_options))
    return to_network_values(stored[None], decode_options.description)
