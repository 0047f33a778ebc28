"""Reading inpainting masks, and blending generated content into the masked region."""

from dataclasses import replace

import torch
from PIL import Image
from torch import Tensor

from gan_cli.editing.edit_transfer import AlignedImage
from gan_cli.editing.overlays import dilate_mask, validate_overlay_content
from gan_cli.editing.preprocessing import fit_overlay, get_eight_bit_options
from gan_cli.images.decode import DecodeOptions
from gan_cli.images.filters import gaussian_blur
from gan_cli.images.page import DecodedPage
from gan_cli.images.raster import Raster
from gan_cli.utils.errors import UserError


def render_mask(page: DecodedPage, decode_options: DecodeOptions) -> Image.Image:
    """Return `page` as a full-size binary mask, which is white where the photo is inpainted.

    The page is thresholded, because JPEG compression leaves noise in black regions.

    Raises:
        UserError: If the mask has no white pixels in the crop that the run sees.
    """
    grayscale = _get_mask_decode_options(decode_options).render_full_size(page)
    mask = grayscale.point(lambda level: 255 if level > 127 else 0)
    validate_overlay_content(mask, decode_options, "white pixels")
    return mask


def preprocess_mask(mask: Image.Image, decode_options: DecodeOptions) -> Tensor:
    """Return a binary map [1, 1, height, width] of the generator pixels that `mask` overlaps.

    Raises:
        UserError: If no pixel is left unmasked.
    """
    pixels = fit_overlay(mask, _get_mask_decode_options(decode_options))
    hole_mask = torch.from_numpy(pixels > 0).float().movedim(2, 0)[None]
    is_resized = AlignedImage(Raster.from_image(mask), decode_options).scales.max() != 1
    if is_resized:  # the resampling filter leaks masked content into adjacent pixels
        hole_mask = dilate_mask(hole_mask, 1)
    if hole_mask.all():
        raise UserError("The mask covers the whole photo. Make only the region to inpaint white.")
    return hole_mask


def interpolate_into_hole(values: Tensor, hole_mask: Tensor) -> Tensor:
    """Return `values` with the pixels under `hole_mask` interpolated smoothly from the others.

    `values` is [1, channels, height, width], and `hole_mask` is [1, 1, height, width] with 1 in
    the hole. The method is normalized convolution, from the coarsest scale to the finest.
    """
    valid_mask = 1 - hole_mask
    interpolated = torch.zeros_like(values)
    coarsest_level = max(hole_mask.shape[2:]).bit_length()
    for level in range(coarsest_level, -1, -1):
        sigma = 2.0**level
        valid_fraction = gaussian_blur(valid_mask, sigma)
        local_mean = gaussian_blur(values * valid_mask, sigma) / valid_fraction.clamp(min=1e-6)
        interpolated = torch.lerp(interpolated, local_mean, (8 * valid_fraction).clamp(max=1))
    return torch.lerp(values, interpolated, hole_mask)


def _get_mask_decode_options(decode_options: DecodeOptions) -> DecodeOptions:
    return replace(get_eight_bit_options(decode_options, 1), background="black")
