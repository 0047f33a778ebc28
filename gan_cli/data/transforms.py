"""Differentiable color and geometric transforms of images [batch, channels, height, width].

Every transform has fixed shapes and no data-dependent branch, so a CUDA graph can capture it.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from gan_cli.config.domain_description import DomainDescription


def adjust_color(
    images: Tensor,
    brightness: Tensor,
    saturation: Tensor,
    contrast: Tensor,
    domains: Sequence[DomainDescription] = (),
) -> Tensor:
    """Add `brightness`, and then scale by `saturation` and `contrast`, each [batch, 1, 1, 1].

    The channels of `images` are those of each of `domains` in turn. Alpha channels and label maps
    are unchanged. Without `domains`, images with four channels are RGBA.
    """
    channels = images.shape[1]
    domains = domains or [DomainDescription(channels=channels, has_alpha=channels == 4)]
    if len(domains) == 1 and _count_color_channels(domains[0]) == channels:
        return _adjust_channels(images, brightness, saturation, contrast)
    parts = []
    domain_images = images.split([domain.network_channels for domain in domains], dim=1)
    for domain, values in zip(domains, domain_images, strict=True):
        color_count = _count_color_channels(domain)
        if color_count:
            parts.append(
                _adjust_channels(values[:, :color_count], brightness, saturation, contrast)
            )
        parts.append(values[:, color_count:])
    return torch.cat(parts, dim=1)


def _count_color_channels(domain: DomainDescription) -> int:
    return 0 if domain.is_label_map else domain.color_channels


def _adjust_channels(
    images: Tensor, brightness: Tensor, saturation: Tensor, contrast: Tensor
) -> Tensor:
    """Apply `adjust_color` to all channels of `images`."""
    gray = images.mean(1, keepdim=True)
    mean = gray.mean((2, 3), keepdim=True)
    # Saturation scales each pixel about its gray level, and contrast scales that about the mean.
    offset = (contrast * (1 - saturation)) * gray + ((1 - contrast) * mean + brightness)
    return torch.addcmul(offset, images, contrast * saturation)


def apply_random_affine(images: Tensor, strength: float) -> Tensor:
    """Scale, shear and translate each image at random, with nearest-neighbor sampling.

    Pixels move by up to about `strength` times half of the image's side.
    """
    limits = images.new_full((2, 3), 0.6 * strength)
    limits[0, 1] *= 2  # horizontal shear, or slant, varies most in handwriting
    matrices = limits * (2 * torch.rand(len(images), 2, 3, device=images.device) - 1)
    height, width = images.shape[2:]
    y = torch.arange(height, device=images.device)[:, None]
    x = torch.arange(width, device=images.device)
    x_weights, y_weights, translation = matrices[..., None, None].unbind(2)  # [batch, 2, 1, 1]
    displacement = (
        x_weights * (x - (width - 1) / 2)
        + y_weights * (y - (height - 1) / 2)
        + translation * (min(height, width) - 1) / 2
    )
    source_x = (x + displacement[:, 0]).round().long().clamp(0, width - 1)
    source_y = (y + displacement[:, 1]).round().long().clamp(0, height - 1)
    return _gather_pixels(images, source_y, source_x)


def shift_and_flip(images: Tensor, shift_quantiles: Tensor, flip_mask: Tensor) -> Tensor:
    """Shift each image by up to 1/8 of each side with reflection padding, and flip some.

    Args:
        images: The images. The result is in the channels-last memory format.
        shift_quantiles: The vertical and horizontal shifts, of shape [2, batch, 1] and in (0, 1).
            The value 0.5 is no shift.
        flip_mask: Whether to flip each image horizontally, of shape [batch, 1].
    """
    height, width = images.shape[2:]
    source_y = _compute_reflected_coordinates(height, shift_quantiles[0])
    source_x = _compute_reflected_coordinates(width, shift_quantiles[1])
    source_x = torch.where(flip_mask, (width - 1) - source_x, source_x)
    shifted = _gather_pixels(images, source_y[:, :, None], source_x[:, None, :])
    return shifted.contiguous(memory_format=torch.channels_last)


def _compute_reflected_coordinates(length: int, shift_quantiles: Tensor) -> Tensor:
    """Return [batch, length] shifted coordinates along one axis, reflected at both edges."""
    offsets = ((shift_quantiles - 0.5) * (length / 4)).round().long()
    coordinates = torch.arange(length, device=shift_quantiles.device) + offsets
    max_coordinate = length - 1
    return max_coordinate - (max_coordinate - coordinates.abs()).abs()


def shift_and_cutout(
    images: Tensor, shifts: Tensor, cutout_centers: Tensor, cutout_mask: Tensor
) -> Tensor:
    """Shift each image by up to 1/8 of each side with zero padding, and zero a rectangle in some.

    Args:
        images: The images.
        shifts: The vertical and horizontal shifts, of shape [2, batch] and in (-1/2, 1/2).
        cutout_centers: The y and x of the rectangles' centers, of shape [2, batch] and in (0, 1).
            A rectangle has half of the image's height and width.
        cutout_mask: Whether to zero the rectangle in each image, of shape [batch].
    """
    height, width = images.shape[2:]
    source_y, is_valid_y = _compute_clamped_coordinates(height, shifts[0])
    source_x, is_valid_x = _compute_clamped_coordinates(width, shifts[1])
    is_cutout_y = _compute_cutout_interval(height, cutout_centers[0])
    is_cutout_x = _compute_cutout_interval(width, cutout_centers[1])
    is_cutout = is_cutout_y[:, :, None] & cutout_mask[:, None, None] & is_cutout_x[:, None, :]
    is_visible = is_valid_y[:, :, None] & is_valid_x[:, None, :] & ~is_cutout
    shifted = _gather_pixels(images, source_y[:, :, None], source_x[:, None, :])
    return shifted * is_visible[:, None].to(images.dtype)


def _compute_clamped_coordinates(length: int, shifts: Tensor) -> tuple[Tensor, Tensor]:
    """Return [batch, length] shifted and clamped coordinates, and whether each was in bounds."""
    offsets = (shifts[:, None] * (2 * round(length / 8) + 1)).round().long()
    coordinates = torch.arange(length, device=shifts.device) + offsets
    clamped = coordinates.clamp(0, length - 1)
    return clamped, coordinates == clamped


def _compute_cutout_interval(length: int, centers: Tensor) -> Tensor:
    """Return a [batch, length] mask of the half of one axis that is nearest to `centers`."""
    pixel_centers = torch.arange(length, device=centers.device) + 0.5
    return (pixel_centers - length * centers[:, None]).abs() < length / 4


def _gather_pixels(images: Tensor, source_y: Tensor, source_x: Tensor) -> Tensor:
    """Return `images` at `source_y` and `source_x`, which broadcast to [batch, height, width].

    Unlike grid_sample, gather has a deterministic gradient on CUDA.
    """
    batch_size, channels, _, width = images.shape
    index = (source_y * width + source_x).view(batch_size, 1, -1).expand(-1, channels, -1)
    return images.flatten(2).gather(2, index).view(images.shape)
