"""Image-to-image translation of a user's image at its original size.

Each translation function takes a decoded page and its decode options, and returns the output
image in the target domain's format. With its `target` bound, it is a `PageTransform`.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from gan_cli.config.domain_description import DomainDescription
from gan_cli.images.decode import DecodeOptions
from gan_cli.images.filters import (
    SUPER_RESOLUTION_SCALE,
    detect_edges,
    resize_bicubic,
    to_grayscale,
)
from gan_cli.images.formats import MAX_IMAGE_PIXELS
from gan_cli.images.page import DecodedPage
from gan_cli.images.raster import MAX_LEVEL, Box, Raster
from gan_cli.inference.upsampling import upsample_in_strips
from gan_cli.sampling import Sampler
from gan_cli.utils.errors import UserError

# The limits of the generator input's width and height. An image outside them is stretched.
MIN_INPUT_SIDE = 8
MAX_INPUT_SIDE = 2048

GUIDED_FILTER_WINDOW_SIZE = 5
GUIDED_FILTER_EPSILON = 100.0  # in squared 8-bit levels; a window with less variance counts as flat

MIN_SKETCH_BACKGROUND_FRACTION = 0.7  # a line drawing has at least this much uniform background
SKETCH_BACKGROUND_TOLERANCE = 20  # in 8-bit levels

# Super-resolution tiles, in input pixels. The margin covers the generator's receptive field.
TILE_SIZE = 128
TILE_MARGIN = 16


class SuperResolutionModel(nn.Module):
    """Upsamples images bicubically, and then has a pix2pix generator add the detail."""

    def __init__(self, generator: nn.Module) -> None:
        super().__init__()
        self.generator = generator

    def forward(self, images: Tensor) -> Tensor:
        """Upscale `images`, [batch, C, H, W] in [-1, 1], by SUPER_RESOLUTION_SCALE per side."""
        height, width = images.shape[2:]
        output_size = (SUPER_RESOLUTION_SCALE * height, SUPER_RESOLUTION_SCALE * width)
        return self.generator(resize_bicubic(images, output_size), "b")


@dataclass(frozen=True)
class TranslationTarget:
    """A generator, and the domain to which it translates.

    Attributes:
        sampler: Holds the generator.
        domain: "a" or "b".
        description: The format of the domain's files.
        is_described: Whether the run saved `description`. If not, the format is unknown, and the
            output of a high-bit-depth input has the input's dtype and range.
    """

    sampler: Sampler
    domain: str
    description: DomainDescription
    is_described: bool = True

    def get_description(self, page: DecodedPage, options: DecodeOptions) -> DomainDescription:
        """Return the format of the translation of `page`."""
        if self.is_described or page.source_dtype is None or not options.value_range:
            return self.description
        return replace(
            self.description,
            dtype=page.source_dtype.name,
            value_range=options.value_range,
            is_replicated_gray=page.image.mode in ("L", "LA"),
        )

    @torch.no_grad()
    def apply_generator(self, image: Raster, decode_options: DecodeOptions) -> Tensor:
        """Return the generator's output [1, channels, height, width] for `image`, on the CPU."""
        padded = image
        if decode_options.fit == "pad":  # a generator trained on padded images expects the padding
            stored = decode_options.pad_storage(_to_storage(image), decode_options.size)
            padded = _from_storage(stored, decode_options)
        inputs = padded.to_network_values().to(self.sampler.device)
        output = self.sampler.generator(inputs, self.domain).float().cpu()
        left = (padded.width - image.width) // 2
        top = (padded.height - image.height) // 2
        return output[..., top : top + image.height, left : left + image.width]


def render_input(page: DecodedPage, decode_options: DecodeOptions) -> Raster:
    """Return all of `page` at its own size, with the channels or classes of the source domain."""
    return _from_storage(decode_options.render_storage(page), decode_options)


def translate_image(
    page: DecodedPage, decode_options: DecodeOptions, *, target: TranslationTarget
) -> Raster:
    """Translate `page` at the training scale, and restore its size."""
    original = render_input(page, decode_options)
    resized = _resize_to_training_scale(original, decode_options)
    output = target.apply_generator(resized, decode_options)
    (translated,) = Raster.from_network_values(output, target.get_description(page, decode_options))
    return upsample_guided(translated, resized, original)


def predict_label_map(
    page: DecodedPage, decode_options: DecodeOptions, *, target: TranslationTarget
) -> Raster:
    """Return the most likely class of each pixel of `page`.

    The scores are upsampled and not the classes, so that boundaries stay smooth. A run without a
    saved description predicts colors, and each pixel gets the class with the nearest one.
    """
    original = render_input(page, decode_options)
    resized = _resize_to_training_scale(original, decode_options)
    output = target.apply_generator(resized, decode_options)[0]
    if target.is_described:
        maps = output.softmax(0)
    else:
        maps = (MAX_LEVEL / 2 * (output + 1)).round().clamp(0, MAX_LEVEL)
    colors = torch.tensor(target.description.class_values).float()
    label_map = Raster.create_blank(target.description, original.size)
    for box, strip in upsample_in_strips(maps.contiguous(), original.box, resized.box):
        if target.is_described:
            class_indices = strip.max(0).indices
        else:
            rows = [torch.cdist(row, colors).argmin(1) for row in strip.movedim(0, 2)]
            class_indices = torch.stack(rows)
        label_map.values[box.slices] = class_indices[..., None].numpy()
    return label_map


def colorize_image(
    page: DecodedPage, decode_options: DecodeOptions, *, target: TranslationTarget
) -> Raster:
    """Combine the full-size luminance of `page` with chroma predicted at the training scale."""
    original = render_input(page, decode_options)
    resized = _resize_to_training_scale(original, decode_options)
    description = replace(target.get_description(page, decode_options), is_replicated_gray=False)
    output = target.apply_generator(resized, decode_options)
    predicted = Raster.from_network_values(output, description)[0].get_levels()
    chroma = predicted - to_grayscale(predicted[None])[0]
    colorized = Raster.create_blank(description, original.size)
    for box, strip in upsample_in_strips(chroma, original.box, resized.box):
        luminance = original.get_levels(box)[0]
        # Clipping an out-of-gamut color would change its luminance, so it is desaturated instead.
        headroom = torch.where(strip > 0, MAX_LEVEL - luminance, luminance)
        saturation = (headroom / strip.abs().clamp(min=1e-3)).amin(0).clamp(max=1)
        colorized.paste_levels(luminance + saturation * strip, box)
    return colorized


def translate_sketch(
    page: DecodedPage, decode_options: DecodeOptions, *, target: TranslationTarget
) -> Raster:
    """Generate an image from a line drawing, or from the detected edges if `page` is a photo."""
    original = render_input(page, decode_options)
    resized = _resize_to_training_scale(original, decode_options)
    values = resized.to_network_values()

    histogram = np.array(original.to_image().histogram()) / (original.width * original.height)
    median_level = int(np.searchsorted(histogram.cumsum(), 0.5))
    min_level = max(0, median_level - SKETCH_BACKGROUND_TOLERANCE)
    max_level = median_level + SKETCH_BACKGROUND_TOLERANCE
    if histogram[min_level : max_level + 1].sum() > MIN_SKETCH_BACKGROUND_FRACTION:
        # Downscaling has made thin lines faint, so their contrast is normalized.
        contrast = (values - (median_level / 127.5 - 1)).abs()
        edge_map = 1 - 2 * (1.5 * contrast / max(0.1, float(contrast.max()))).clamp(max=1)
    else:
        edge_map = detect_edges(values)

    (edge_image,) = Raster.from_network_values(edge_map, resized.description)
    output = target.apply_generator(edge_image, decode_options)
    (translated,) = Raster.from_network_values(output, target.get_description(page, decode_options))
    return translated.resize(original.size)


@torch.no_grad()
def super_resolve_image(
    page: DecodedPage, decode_options: DecodeOptions, *, target: TranslationTarget
) -> Raster:
    """Upscale `page` in overlapping tiles, so that memory does not grow with the image size."""
    scale = SUPER_RESOLUTION_SCALE
    original = render_input(page, decode_options)
    if scale**2 * original.width * original.height > MAX_IMAGE_PIXELS:
        raise UserError(
            f"Upscaling {original.width}x{original.height} px by {scale} would exceed "
            f"{MAX_IMAGE_PIXELS // 10**6} megapixels. Crop or downscale the image."
        )
    model = SuperResolutionModel(target.sampler.generator)
    description = target.get_description(page, decode_options)
    upscaled = Raster.create_blank(description, (scale * original.width, scale * original.height))
    tile_tops = range(0, original.height, TILE_SIZE)
    tile_lefts = range(0, original.width, TILE_SIZE)
    for top, left in itertools.product(tile_tops, tile_lefts):
        tile_box = Box(left, top, left + TILE_SIZE, top + TILE_SIZE)
        input_box = tile_box.add_margin(TILE_MARGIN, original)
        inputs = original.crop(input_box).to_network_values().to(target.sampler.device)
        (output,) = Raster.from_network_values(model(inputs), description)
        y = scale * (top - input_box.top)
        x = scale * (left - input_box.left)
        tile = output.values[y : y + scale * TILE_SIZE, x : x + scale * TILE_SIZE]
        upscaled.values[Box(*(scale * coordinate for coordinate in tile_box)).slices] = tile
    return upscaled


def restore_transparency(
    translated: Raster, page: DecodedPage, decode_options: DecodeOptions
) -> Raster:
    """Return the opaque `translated` with the alpha channel of `page`, if that has transparency."""
    if not page.description.has_alpha:
        return translated
    source = Raster(decode_options.get_file_values(page), page.description)
    alpha = source.get_alpha()
    if (alpha.values >= alpha.description.value_range[1]).all():
        return translated
    return translated.add_alpha(alpha.resize(translated.size).get_levels()[0])


def upsample_guided(translated: Raster, resized: Raster, original: Raster) -> Raster:
    """Upsample `translated` to the size of `original`, and restore the detail that resizing lost.

    As in the guided filter of He et al., each window of `translated` is fitted as a linear
    function of the luminance of `resized`, the generator's input. The original's detail is added
    in proportion to the slope, so structures that the translation removed do not reappear.
    """
    is_enlarged = original.width > resized.width or original.height > resized.height
    if not is_enlarged or original.description.is_label_map:  # class indices are no luminance
        return translated.resize(original.size)
    guide = _compute_luminance(resized, resized.box)
    target = translated.get_levels()
    guide_mean = _apply_box_filter(guide)
    covariance = _apply_box_filter(guide * target) - guide_mean * _apply_box_filter(target)
    variance = _apply_box_filter(guide * guide) - guide_mean**2
    slope = _apply_box_filter(covariance / (variance + GUIDED_FILTER_EPSILON))
    coefficients = torch.cat([slope, target - slope * guide])

    upsampled = Raster.create_blank(translated.description, original.size)
    for box, strip in upsample_in_strips(coefficients, original.box, resized.box):
        slopes, intercepts = strip.chunk(2)
        upsampled.paste_levels(slopes * _compute_luminance(original, box) + intercepts, box)
    return upsampled


def _compute_luminance(image: Raster, box: Box) -> Tensor:
    """Return the levels [1, height, width] of the luma of RGB, or of the mean of other bands."""
    colors = image.get_levels(box)[: image.description.color_channels]
    if len(colors) != 3:
        return colors.mean(0, keepdim=True)
    red, green, blue = colors.split(1)
    return (299 * red + 587 * green + 114 * blue) / 1000  # exact for 8-bit levels, as in Pillow


def _apply_box_filter(maps: Tensor) -> Tensor:
    window_size = GUIDED_FILTER_WINDOW_SIZE
    return F.avg_pool2d(
        maps, window_size, stride=1, padding=window_size // 2, count_include_pad=False
    )


def _resize_to_training_scale(original: Raster, decode_options: DecodeOptions) -> Raster:
    """Resize `original` without cropping it. The generator only works at its training scale."""
    scaled_size = decode_options.get_scaled_size(original.width, original.height)
    width, height = np.clip(scaled_size, MIN_INPUT_SIDE, MAX_INPUT_SIDE).tolist()
    resampling = Image.Resampling.BICUBIC
    if original.is_photo:  # a run without a saved description detects label maps among these
        resampling = decode_options.select_resampling(original.to_image())
    return original.resize((width, height), resampling, reducing_gap=3.0)


def _from_storage(stored: np.ndarray, decode_options: DecodeOptions) -> Raster:
    """Return `stored`, [H, W, C] in the storage format, as a Raster with floats in [0, 1]."""
    if decode_options.description is None:
        return Raster.from_pixels(stored)
    description = replace(decode_options.description, is_replicated_gray=False)
    if stored.dtype == np.uint8:
        return Raster(stored, description)
    return Raster((stored + 1) / 2, replace(description, dtype="float32", value_range=(0, 1)))


def _to_storage(image: Raster) -> np.ndarray:
    return image.values if image.values.dtype == np.uint8 else 2 * image.values - 1
