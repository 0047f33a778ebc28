"""Image features that need no labels, training or download.

Small patches of the real images serve as convolution filters (after Coates et al. 2011). They
respond to the dataset's strokes and edges and hardly to faint noise, but carry no semantics.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gan_cli.data.dataset import ImageDataset
from gan_cli.utils.seeds import create_rng

RESOLUTION = 32  # larger images are both resized and center-cropped to it
PATCH_SIZE = 6
FILTER_COUNT = 64
MAX_CHANNELS = 8  # images with more are projected onto their principal channels

type ImageFunction = Callable[[Tensor], Tensor]


def create_patch_extractors(
    real_images: ImageDataset, indices: np.ndarray, device: torch.device
) -> list[ImageFunction]:
    """Return the extractors of shape, coarse color and, for larger images, fine texture.

    Each maps images on `device` to features [batch, dim]. The filters are patches of
    `real_images` at `indices`.
    """
    project_channels = _fit_channel_projection(real_images, indices)

    def create_extractor(transform: ImageFunction, grid_size: int) -> ImageFunction:
        chunks = real_images.iter_chunks(indices)
        # Cloning a crop releases the full-size chunk that it is a view of.
        patch_source = torch.cat([project_channels(transform(chunk)).clone() for chunk in chunks])
        filters = _fit_filters(patch_source).to(device, memory_format=torch.channels_last)
        return lambda images: _pool_responses(
            project_channels(transform(images)), filters, grid_size
        )

    extractors = [
        create_extractor(_resize_images, grid_size=4),
        lambda images: _pool_colors(project_channels(images)),
    ]
    if min(real_images.size) >= 1.5 * RESOLUTION:
        extractors.append(create_extractor(_crop_center, grid_size=1))
    return extractors


def _fit_channel_projection(real_images: ImageDataset, indices: np.ndarray) -> ImageFunction:
    """Return a function that reduces images to at most MAX_CHANNELS channels by PCA."""
    if real_images.channels <= MAX_CHANNELS:
        return lambda images: images
    resized = torch.cat([_resize_images(chunk) for chunk in real_images.iter_chunks(indices)])
    pixels = resized.movedim(1, -1).flatten(0, 2)
    components = torch.linalg.eigh(pixels.T.cov().double()).eigenvectors[:, -MAX_CHANNELS:].float()
    return lambda images: torch.einsum("bchw,ck->bkhw", images, components.to(images.device))


def _resize_images(images: Tensor) -> Tensor:
    """Resize `images`, [batch, channels, H, W], to a square of RESOLUTION / 2 to RESOLUTION px."""
    side = min(RESOLUTION, max(RESOLUTION // 2, *images.shape[2:]))
    if images.shape[2:] == (side, side):
        return images
    return F.interpolate(images, side, mode="bilinear", antialias=True)


def _crop_center(images: Tensor) -> Tensor:
    """Return the central RESOLUTION x RESOLUTION pixels of `images`, [batch, channels, H, W]."""
    top = (images.shape[2] - RESOLUTION) // 2
    left = (images.shape[3] - RESOLUTION) // 2
    return images[..., top : top + RESOLUTION, left : left + RESOLUTION]


def _pool_colors(images: Tensor) -> Tensor:
    """Return the mean colors of `images`, [batch, channels, H, W], in cells of H // 4 x W // 4.

    The result is [batch, channels * cells]. The zero-mean patch filters cannot detect brightness.
    """
    return F.avg_pool2d(images, [length // 4 for length in images.shape[2:]]).flatten(1)


def _fit_filters(images: Tensor) -> Tensor:
    """Return FILTER_COUNT whitened random patches of `images`, each [channels, 6, 6].

    They are scaled so that their responses to the patches of `images` have a std of about 1.
    """
    patches = F.unfold(images, PATCH_SIZE, stride=2).transpose(1, 2).flatten(0, 1)
    patches -= patches.mean(1, keepdim=True)
    # Patches are sampled in proportion to their contrast, because blank ones are poor filters.
    contrast = torch.linalg.vector_norm(patches, dim=1).double().square() + 1e-6
    rng = create_rng("judge")
    patch_indices = torch.multinomial(contrast, FILTER_COUNT, replacement=True, generator=rng)
    # Partial whitening makes the filters respond to fine structure as well as to strong edges.
    eigenvalues, eigenvectors = torch.linalg.eigh((patches.T @ patches).double())
    scales = (eigenvalues + 0.1 * eigenvalues.max() + 1e-6).sqrt()
    whitening = eigenvectors / scales @ eigenvectors.T
    filters = F.normalize(patches[patch_indices] @ whitening.float(), dim=1)
    filters /= (patches @ filters.T).std() + 1e-3
    return filters.view(FILTER_COUNT, -1, PATCH_SIZE, PATCH_SIZE)


def _pool_responses(images: Tensor, filters: Tensor, grid_size: int) -> Tensor:
    """Return each filter's peak response in each grid cell, [batch, filters * grid_size²]."""
    responses = F.conv2d(images, filters, stride=2)
    stride = responses.shape[-1] // grid_size
    kernel_size = responses.shape[-1] - (grid_size - 1) * stride
    peaks = F.max_pool2d(responses, kernel_size, stride)
    # A response below one standard deviation does not count as a match.
    return (peaks - 1).relu().flatten(1)
