"""A measure of whether a translation preserves its input's content, ignoring color and texture."""

import torch
from torch import Tensor
from torch.nn import functional as F

from gan_cli.images.filters import gaussian_blur

RESOLUTION = 32
TIE_TOLERANCE = 1e-4  # cosine similarities that differ by less count as equal


def compute_edge_descriptors(images: Tensor) -> Tensor:
    """Return band-pass filtered edge maps of `images` as unit vectors, [batch, RESOLUTION²].

    `images` is [batch, channels, H, W]. An edge counts in any channel and with either sign.
    """
    resized = F.interpolate(images.cpu(), (RESOLUTION, RESOLUTION), mode="bilinear", antialias=True)
    gradients = torch.stack(torch.gradient(resized, dim=(2, 3)))
    magnitudes = gradients.square().sum((0, 2)).sqrt()
    return F.normalize((gaussian_blur(magnitudes, 0.7) - gaussian_blur(magnitudes, 4)).flatten(1))


def compute_content_mismatch_rate(input_descriptors: Tensor, output_descriptors: Tensor) -> float:
    """Return the fraction of outputs whose nearest input is not the one that produced them.

    Both arguments come from `compute_edge_descriptors`, and row i of each belongs to the same
    translation. A tie between equal inputs is not a mismatch. A blank output is one, unless its
    input is blank too.
    """
    similarities = output_descriptors @ input_descriptors.T
    paired_similarities = similarities.diagonal()
    is_nearer_other_input = paired_similarities < similarities.amax(1) - TIE_TOLERANCE
    is_unrelated = (paired_similarities <= 0) & input_descriptors.any(1)
    return float((is_nearer_other_input | is_unrelated).float().mean())
