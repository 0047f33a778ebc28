"""Tests of the style-based generator: output sizes, style mixing and truncation."""

import numpy as np
import pytest
import torch

from gan_cli.config.components.nets import StyleNetOptions
from gan_cli.nets import Shapes
from gan_cli.nets.style import build_style
from gan_cli.sampling import Sampler, latents


@pytest.mark.parametrize("size", [16, 28, 33, 64, 100, 256])
def test_style_networks_support_every_size(size):
    generator, discriminator = build_style(Shapes((4, size, size), 8), StyleNetOptions(width=2))
    images = generator(torch.randn(3, 8))
    assert images.shape == (3, 4, size, size)
    assert discriminator(images).shape == (3,)


def test_style_of_each_layer_affects_output():
    torch.manual_seed(0)
    generator = next(build_style(Shapes((3, 32, 32), 8), StyleNetOptions(width=4))).eval()
    coarse_styles, fine_styles = generator.styles(generator.mapping(torch.randn(2, 8)))
    mixed_styles = [
        torch.cat([coarse_styles[:crossover], fine_styles[crossover:]])
        for crossover in range(len(coarse_styles) + 1)
    ]
    images = generator.synthesis(torch.stack(mixed_styles))
    assert (images.diff(dim=0).flatten(1).abs().amax(1) > 0).all()


@pytest.mark.parametrize("class_count", [0, 3])
def test_truncation_moves_styles_toward_class_mean(class_count):
    torch.manual_seed(0)
    shapes = Shapes((3, 16, 16), 8, class_count)
    generator = next(build_style(shapes, StyleNetOptions(width=4)))
    sampler = Sampler(generator, shapes)
    z = latents(0, 3, 8)
    labels = torch.arange(3)
    reference_z = torch.randn(50_000, 8)
    with torch.no_grad():
        mean_w = torch.stack(
            [generator.mapping(reference_z, label.expand(50_000)).mean(0) for label in labels]
        )
        truncated_w = mean_w + 0.4 * (generator.mapping(z, labels) - mean_w)
        expected = generator.synthesis(generator.styles(truncated_w))
    w_truncation_error = (sampler.generate(z, np.arange(3), truncation=0.4) - expected).norm()
    z_truncation_error = (sampler.generate(0.4 * z, np.arange(3)) - expected).norm()
    assert w_truncation_error < 0.2 * z_truncation_error
