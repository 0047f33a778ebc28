"""Conversions between PIL images, uint8 pixel arrays and the float tensors that networks use.

"Pixels" are uint8 with channels last. "Images" are float tensors with channels first, in [-1, 1].
"""

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from gan_cli.utils.size import Size

MAX_TILED_CHANNELS = 4


def normalize_pixels(pixels: Tensor, size: Size | None = None) -> Tensor:
    """Convert uint8 [batch, height, width, channels] to float [batch, channels, height, width].

    The result is in [-1, 1], and is resized to `size` if that is given.
    """
    images = (pixels / 127.5 - 1).permute(0, 3, 1, 2)
    if size and images.shape[2:] != size:
        images = F.interpolate(images, size, mode="bilinear", antialias=True)
    return images


def quantize_images(images: Tensor) -> np.ndarray:
    """Convert [batch, channels, height, width] in [-1, 1] to uint8 with channels last."""
    pixels = ((images + 1) * 127.5).round().clamp(0, 255).to(torch.uint8)
    return pixels.permute(0, 2, 3, 1).contiguous().cpu().numpy()


def quantize_channel_tiles(images: Tensor) -> np.ndarray:
    """Convert `images`, [batch, C, H, W] in [-1, 1], to uint8 [batch, H, width, 1 or 3].

    Images with 1 or 3 channels are converted as in `quantize_images`. Otherwise the first
    MAX_TILED_CHANNELS channels are tiled horizontally into one grayscale image.
    """
    if images.shape[1] not in (1, 3):
        images = torch.cat(images[:, :MAX_TILED_CHANNELS].split(1, dim=1), dim=3)
    return quantize_images(images)


def pixels_to_image(pixels: np.ndarray) -> Image.Image:
    """Convert uint8 [height, width, channels] to a PIL image."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def image_to_pixels(image: Image.Image) -> Tensor:
    """Convert a PIL image to a tensor of shape [height, width, channels]."""
    return torch.atleast_3d(torch.from_numpy(np.array(image)))


def upscale_pixels(pixels: np.ndarray, scale: int) -> np.ndarray:
    """Resize uint8 [count, height, width, channels] by the factor `scale` with a Lanczos filter."""
    if scale == 1:
        return pixels
    _, height, width, _ = pixels.shape
    output_size = (scale * width, scale * height)
    resized_images = (
        pixels_to_image(sample).resize(output_size, Image.Resampling.LANCZOS) for sample in pixels
    )
    return np.stack([image_to_pixels(image).numpy() for image in resized_images])
