"""Tests of conversions between uint8 pixels and float images."""

import torch

from gan_cli.images.conversion import normalize_pixels, quantize_images
from gan_cli.utils.size import Size


def test_quantize_inverts_normalize_for_every_level():
    pixels = torch.arange(256, dtype=torch.uint8).view(1, 16, 16, 1)
    assert (quantize_images(normalize_pixels(pixels, Size(16, 16))) == pixels.numpy()).all()
