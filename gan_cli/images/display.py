"""Conversions of label maps and multi-band images to channels that can be viewed.

Images are network values [batch, channels, height, width]. A `description` of None stands for
grayscale, RGB or RGBA images.
"""

import functools
import itertools

import numpy as np
import torch
from torch import Tensor

from gan_cli.config.domain_description import DomainDescription
from gan_cli.images.conversion import quantize_images

MAX_VIEW_COUNT = 4  # of one image; each shows up to three bands
MIN_COLOR_DISTANCE = 20  # in 8-bit levels, between two classes that are shown in their own colors
COLOR_LEVELS = (0, 255, 128, 43, 85, 170, 213)  # their 343 combinations suffice for any class count


@functools.cache
def get_class_colors(description: DomainDescription) -> np.ndarray:
    """Return a distinguishable color for each class of a label map, as uint8 [classes, 3].

    They are the colors of the files if those are far enough apart.
    """
    values = np.array(description.class_values)
    if description.dtype == "uint8" and values.shape[1] >= 3:
        distances = torch.pdist(torch.tensor(values[:, :3]).float())
        if (distances >= MIN_COLOR_DISTANCE).all():
            return values[:, :3].astype(np.uint8)

    candidates = np.array(list(itertools.product(COLOR_LEVELS, repeat=3)))
    nearest_distances = np.full(len(candidates), np.inf)
    colors = []
    for _ in values:  # farthest point sampling, from black
        colors.append(candidates[nearest_distances.argmax()])
        new_distances = np.linalg.norm(candidates - colors[-1], axis=1)
        nearest_distances = np.minimum(nearest_distances, new_distances)
    return np.array(colors, np.uint8)


@functools.cache  # a CUDA graph cannot capture the copy from the host
def _get_color_matrix(description: DomainDescription, device: torch.device) -> Tensor:
    """Return the class colors in [-1, 1], as [classes, 3] on `device`."""
    return torch.tensor(get_class_colors(description), device=device) / 127.5 - 1


def to_one_hot(logits: Tensor) -> Tensor:
    """Return the one-hot argmax of `logits`, both [batch, classes, height, width]."""
    class_indices = torch.arange(logits.shape[1], device=logits.device).view(-1, 1, 1)
    return (logits.argmax(1, keepdim=True) == class_indices).float()


def average_bands(images: Tensor, max_channels: int) -> Tensor:
    """Reduce `images`, [batch, C, H, W], to `max_channels` or fewer by averaging adjacent ones."""
    if images.shape[1] <= max_channels:
        return images
    return torch.stack([group.mean(1) for group in images.tensor_split(max_channels, dim=1)], 1)


def to_photo_channels(images: Tensor, description: DomainDescription | None) -> Tensor:
    """Convert `images` differentiably to grayscale, RGB or RGBA, for a network trained on photos.

    A label map, which must be one-hot, gets its class colors. Bands are averaged to three, so that
    each of them affects the result.
    """
    if description is None:
        return images
    if description.is_label_map:
        return torch.einsum("bkhw,kc->bchw", images, _get_color_matrix(description, images.device))
    if description.color_channels == 3 or description.channels == 1:
        return images
    colors = average_bands(images[:, : description.color_channels], 3)
    if colors.shape[1] == 2:
        colors = torch.cat([colors, colors.mean(1, keepdim=True)], 1)
    return torch.cat([colors.expand(-1, 3, -1, -1), images[:, description.color_channels :]], 1)


def split_into_views(images: Tensor, description: DomainDescription | None) -> dict[str, Tensor]:
    """Return grayscale, RGB or RGBA images that together show `images`.

    Multi-band images have a false-color view of each three bands, and a grayscale view of each
    remaining band. The keys are the band numbers, such as "1-3". Other images have one view, with
    the key "". A label map may be given as logits.
    """
    if description is not None and description.is_label_map:
        images = to_one_hot(images)
    if description is None or not description.is_multiband:
        return {"": to_photo_channels(images, description)}
    band_count = description.color_channels
    grouped_count = band_count - band_count % 3
    views = {
        f"{start + 1}-{start + 3}": images[:, start : start + 3]
        for start in range(0, grouped_count, 3)
    }
    for band in range(grouped_count, band_count):
        views[str(band + 1)] = images[:, band : band + 1].expand(-1, 3, -1, -1)
    return dict(itertools.islice(views.items(), MAX_VIEW_COUNT))


def render_pixels(images: Tensor, description: DomainDescription | None) -> np.ndarray:
    """Return each image's views side by side, as uint8 [batch, height, width, 1, 3 or 4]."""
    return quantize_images(torch.cat(list(split_into_views(images, description).values()), dim=3))
