"""Conversions between the values of a domain's files and the tensors that networks use."""

import numpy as np
import torch
from torch import Tensor

from gan_cli.config.domain_description import DomainDescription
from gan_cli.images.conversion import normalize_pixels, quantize_images


def get_opaque_value(dtype: np.dtype | str) -> float:
    """Return the alpha of an opaque pixel in a file of type `dtype`."""
    return 1.0 if np.dtype(dtype).kind == "f" else float(np.iinfo(dtype).max)


def to_network_values(stored: Tensor, description: DomainDescription) -> Tensor:
    """Convert [batch, height, width, channels] in the storage format to a network's input.

    Returns:
        A float tensor [batch, network_channels, height, width]. It is one-hot for a label map, and
        otherwise in [-1, 1].
    """
    if description.is_label_map:
        class_indices = torch.arange(description.network_channels, device=stored.device)
        return (stored == class_indices).float().permute(0, 3, 1, 2)
    if stored.dtype == torch.uint8:
        return normalize_pixels(stored)
    return stored.permute(0, 3, 1, 2)


def to_file_values(images: Tensor, description: DomainDescription) -> np.ndarray:
    """Convert a network's output to [batch, height, width, channels] of `description.dtype`.

    For a label map, `images` are logits or probabilities, and the result has the values of the
    most likely classes.
    """
    if description.is_label_map:
        class_values = np.array(description.class_values, description.dtype)
        return class_values[images.argmax(1).cpu().numpy()]
    images = images.detach().float()
    if description.is_replicated_gray:
        colors = images[:, : description.color_channels].mean(1, keepdim=True)
        images = torch.cat([colors, images[:, description.color_channels :]], dim=1)
    if description.is_eight_bit:
        return quantize_images(images)

    fractions = (images.clamp(-1, 1).permute(0, 2, 3, 1).cpu().numpy().astype(np.float64) + 1) / 2
    black, white = description.value_range
    values = black + fractions * (white - black)
    if description.has_alpha:
        values[..., -1] = fractions[..., -1] * get_opaque_value(description.dtype)
    if np.dtype(description.dtype).kind != "f":
        limits = np.iinfo(description.dtype)
        values = values.round().clip(limits.min, limits.max)
    return values.astype(description.dtype, order="C")
