"""Editing a generated image with colored brush strokes, as in iGAN (Zhu et al., 2016)."""

from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor

from gan_cli.editing.inversion import Inversion, minimize_loss
from gan_cli.editing.latent_statistics import LatentStatistics
from gan_cli.editing.overlays import dilate_mask, validate_overlay_content
from gan_cli.editing.preprocessing import fit_overlay, get_eight_bit_options
from gan_cli.images.conversion import normalize_pixels
from gan_cli.images.decode import DecodeOptions
from gan_cli.images.filters import gaussian_blur, to_grayscale
from gan_cli.images.page import DecodedPage
from gan_cli.utils.errors import UserError

STROKE_STEPS = 40
STROKE_LEARNING_RATE = 0.2
OFFSET_LOSS_WEIGHT = 0.01
MIN_STROKE_ALPHA = 0.02

# Both are fractions of the image resolution.
INFLUENCE_RADIUS_FRACTION = 1 / 16  # how far beyond a stroke the image may change
COLOR_SIGMA_FRACTION = 1 / 40  # a stroke constrains the mean color at this scale, not the texture


@dataclass(frozen=True)
class Strokes:
    """Brush strokes at the generator's resolution."""

    colors: Tensor  # [1, channels, height, width] in [-1, 1]
    alpha: Tensor  # [1, 1, height, width] in [0, 1]


def render_stroke_layer(page: DecodedPage, decode_options: DecodeOptions) -> Image.Image:
    """Return `page` as a full-size RGBA image of strokes on a transparent background.

    Raises:
        UserError: If the page is opaque, or has no strokes in the crop that the run sees.
    """
    layer = get_eight_bit_options(decode_options, 4).render_full_size(page)
    alpha = layer.getchannel("A")
    if alpha.getextrema() == (255, 255):
        raise UserError("The image has no transparency. Save only the stroke layer, as a PNG.")
    validate_overlay_content(alpha, decode_options, "strokes")
    return layer


def preprocess_strokes(layer: Image.Image, decode_options: DecodeOptions) -> Strokes:
    """Convert the RGBA `layer` to the generator's resolution and channels.

    Unless the run is in RGB, each of its bands gets the luma of the strokes.
    """
    description = decode_options.description
    assert description
    pixels = torch.tensor(fit_overlay(layer, decode_options))
    colors, alpha = normalize_pixels(pixels[None]).split([3, 1], 1)
    if description.color_channels != 3:
        colors = to_grayscale(colors).expand(-1, description.color_channels, -1, -1)
    if description.has_alpha:
        colors = torch.cat([colors, torch.ones_like(alpha)], 1)
    return Strokes(colors=colors, alpha=(alpha + 1) / 2)


def apply_strokes(statistics: LatentStatistics, inversion: Inversion, strokes: Strokes) -> Tensor:
    """Return the image [1, channels, height, width] of a nearby code that has the strokes' colors.

    Pixels that are far from every stroke keep their values from the image of `inversion`.
    """
    latent_space = statistics.latent_space
    resolution = latent_space.shapes.picture.resolution
    before = latent_space.generate_images(inversion.code, inversion.generator)
    alpha = strokes.alpha.to(before)
    target = torch.lerp(before, strokes.colors.to(before), alpha)
    influence = _compute_influence_mask(alpha, resolution)
    sigma = COLOR_SIGMA_FRACTION * resolution
    offset = torch.zeros_like(inversion.code, requires_grad=True)

    def generate_offset_image() -> Tensor:
        code = inversion.code + statistics.code_std * offset
        return latent_space.generate_images(code, inversion.generator)

    def compute_color_error(generated: Tensor) -> Tensor:
        weighted_error = gaussian_blur(alpha * (target - generated), sigma)
        return weighted_error / gaussian_blur(alpha, sigma).clamp(min=1e-3)

    def compute_loss() -> Tensor:
        generated = generate_offset_image()
        squared_error = (alpha * compute_color_error(generated).square()).mean()
        stroke_loss = squared_error / alpha.mean().clamp(min=1e-6)
        background_loss = ((1 - influence) * (generated - before).square()).mean()
        return stroke_loss + background_loss + OFFSET_LOSS_WEIGHT * offset.square().mean()

    minimize_loss(compute_loss, [offset], STROKE_STEPS, STROKE_LEARNING_RATE)
    after = torch.lerp(before, generate_offset_image(), influence).detach()
    # The generator cannot produce colors absent from its training data, so the remaining error is
    # added on top of the generated texture.
    correction = gaussian_blur(alpha, sigma / 2) * influence * compute_color_error(after)
    return (after + correction).clamp(-1, 1)


def _compute_influence_mask(alpha: Tensor, resolution: int) -> Tensor:
    """Return a soft mask, [1, 1, H, W], around the strokes in `alpha`, which has that shape.

    The mask is exactly 0 beyond INFLUENCE_RADIUS_FRACTION of `resolution`, or 2 px if that is more.
    """
    radius = max(2, round(INFLUENCE_RADIUS_FRACTION * resolution))
    stroke_mask = (alpha > MIN_STROKE_ALPHA).float()
    soft_mask = gaussian_blur(dilate_mask(stroke_mask, radius // 2), radius / 4)
    return soft_mask * dilate_mask(stroke_mask, radius)
