"""Image filters, including those that derive the input of a pair from its target.

Images are tensors of shape [batch, channels, height, width] with values in [-1, 1].
"""

import functools
import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from gan_cli.utils.size import Size

SUPER_RESOLUTION_SCALE = 4
GAUSSIAN_CUTOFF_SIGMAS = 5


def gaussian_blur(images: Tensor, sigma: float) -> Tensor:
    """Blur `images`, [..., height, width], with a Gaussian of standard deviation `sigma` px."""
    height, width = images.shape[-2:]
    vertical_kernel = _create_gaussian_matrix(height, sigma, images.device)
    horizontal_kernel = _create_gaussian_matrix(width, sigma, images.device)
    return vertical_kernel @ images @ horizontal_kernel.T


@functools.lru_cache(maxsize=64)
def _create_gaussian_matrix(length: int, sigma: float, device: torch.device) -> Tensor:
    """Return a [length, length] matrix whose rows are truncated Gaussians that sum to 1."""
    coordinates = torch.arange(length, device=device)
    distances = (coordinates[:, None] - coordinates).abs() / sigma
    log_weights = -(distances**2) / 2
    return log_weights.masked_fill(distances > GAUSSIAN_CUTOFF_SIGMAS, -math.inf).softmax(1)


def to_grayscale(images: Tensor) -> Tensor:
    """Return the luma as [batch, 1, height, width], with the ITU-R 601 weights that Pillow uses.

    With fewer than three channels, the first is returned. Channels after the third are ignored.
    """
    if images.shape[1] < 3:
        return images[:, :1]
    return 0.299 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:3]


def compute_chroma_std(images: Tensor) -> Tensor:
    """Return a scalar: the root of the summed channel variances of `images` minus their luma."""
    chroma = images - to_grayscale(images)
    return (chroma.var((0, 2, 3)).sum() + 1e-6).sqrt()


def detect_edges(images: Tensor) -> Tensor:
    """Return [batch, 1, height, width] with dark lines on white at the edges in `images`.

    The filter is a difference of Gaussians (Winnemöller et al. 2012). Its lines lie on the dark
    side of each edge, so unlike Canny's they distinguish a dark object from a bright one.
    """
    luma = to_grayscale(images)
    line_width = max(1, min(images.shape[2:]) / 128)
    difference = gaussian_blur(luma, 1.6 * line_width) - gaussian_blur(luma, 0.7 * line_width)
    return 1 - 2 * (10 * difference.relu()).tanh()


def reduce_resolution(images: Tensor) -> Tensor:
    """Downsample `images` by SUPER_RESOLUTION_SCALE and upsample them to their original size.

    A super-resolution network then only has to add the detail.
    """
    size = Size(*images.shape[2:])
    reduced_size = size.scale_down(SUPER_RESOLUTION_SCALE)
    downsampled = F.interpolate(images, reduced_size, mode="bicubic", antialias=True)
    return resize_bicubic(downsampled.clamp(-1, 1), size)


def resize_bicubic(images: Tensor, size: tuple[int, int]) -> Tensor:
    """Resize `images` to `size`, which is (height, width), and clamp the result to [-1, 1]."""
    return F.interpolate(images, size, mode="bicubic").clamp(-1, 1)


# The filter for each value of data.derive.
INPUT_FILTERS: dict[str, Callable[[Tensor], Tensor]] = {
    "grey": to_grayscale,
    "edges": detect_edges,
    "low_res": reduce_resolution,
}
