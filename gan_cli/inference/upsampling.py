"""Upsampling low-resolution maps to the size of a user's image, with bounded memory."""

from collections.abc import Iterator

import torch
from PIL import Image
from torch import Tensor

from gan_cli.images.conversion import image_to_pixels
from gan_cli.images.raster import Box

STRIP_HEIGHT = 256  # rows processed at a time, so that memory does not grow with the image height
MAX_STRIP_CHANNELS = 8  # with more channels, strips have proportionally fewer rows


def split_into_strips(box: Box, channel_count: int) -> Iterator[Box]:
    """Yield the horizontal strips of `box`, from top to bottom."""
    height = max(1, STRIP_HEIGHT * MAX_STRIP_CHANNELS // max(MAX_STRIP_CHANNELS, channel_count))
    for top in range(box.top, box.bottom, height):
        yield box._replace(top=top, bottom=min(top + height, box.bottom))


def upsample_in_strips(
    maps: Tensor, target_box: Box, source_box: tuple[float, float, float, float]
) -> Iterator[tuple[Box, Tensor]]:
    """Resize a region of `maps` to `target_box` bicubically, and yield it in horizontal strips.

    Args:
        maps: A float32 tensor [channels, height, width] on the CPU.
        target_box: The rectangle to fill, in pixels of the output.
        source_box: The left, top, right and bottom of the region, in pixels of `maps`.

    Yields:
        The box of each strip in the output, and its values [channels, strip height, width].
    """
    channel_images = [Image.fromarray(channel.numpy()) for channel in maps]
    source_left, source_top, source_right, source_bottom = source_box
    scale = (source_bottom - source_top) / (target_box.bottom - target_box.top)

    def compute_source_y(target_y: int) -> float:
        return min(source_top + (target_y - target_box.top) * scale, source_bottom)

    for strip_box in split_into_strips(target_box, len(maps)):
        top = compute_source_y(strip_box.top)
        crop_box = (source_left, top, source_right, compute_source_y(strip_box.bottom))
        channels = [
            image_to_pixels(image.resize(strip_box.size, Image.Resampling.BICUBIC, crop_box))
            for image in channel_images
        ]
        yield strip_box, torch.stack([channel[..., 0] for channel in channels])
