"""Tests of the output shapes and published layer sizes of the built-in architectures."""

import re

import pytest
import torch
from torch import nn

from gan_cli.config.components.nets import (
    DcganNetOptions,
    MaxoutNetOptions,
    MlpNetOptions,
    PatchNetOptions,
    ResnetNetOptions,
)
from gan_cli.config.registry import load_builder
from gan_cli.nets import Shapes
from gan_cli.nets.maxout import build_maxout
from gan_cli.nets.mlp import build_mlp
from tests.helpers import build_trainer, prepare_model_overrides

OPTIONS_CLASSES = {
    "mlp": MlpNetOptions,
    "dcgan": DcganNetOptions,
    "resnet": ResnetNetOptions,
    "patch": PatchNetOptions,
}


def build_networks(net, shapes, **options):
    return load_builder("net", net)(shapes, OPTIONS_CLASSES[net](**options))


def get_linear_dims(network):
    """Return (in_features, out_features) of each linear layer of `network`."""
    layers = [module for module in network.modules() if isinstance(module, nn.Linear)]
    return [(layer.in_features, layer.out_features) for layer in layers]


@pytest.mark.parametrize("size", [16, 17, 28, 32, 48, 64, 100, 128, 255, 256])
@pytest.mark.parametrize("net", OPTIONS_CLASSES)
def test_networks_support_every_size_and_channel_count(net, size):
    for channels in (1, 3, 4):
        generator, discriminator = build_networks(net, Shapes((channels, size, size), 8), width=2)
        images = generator(torch.randn(2, 8))
        assert images.shape == (2, channels, size, size)
        assert images.abs().max() <= 1
        assert discriminator(images).shape == (2,)


@pytest.mark.parametrize("size", [17, 18, 19, 35, 45])
@pytest.mark.parametrize("net", ["dcgan", "patch"])
def test_discriminator_output_depends_on_every_pixel(net, size):
    shapes = Shapes((1, size, size), 8)
    _, discriminator = build_networks(net, shapes, width=8, g_norm="none", d_norm="none")
    images = torch.randn(2, 1, size, size, requires_grad=True)
    (gradient,) = torch.autograd.grad(discriminator(images).sum(), images)
    assert gradient.all()


def test_default_mlp_has_tutorial_layer_sizes():
    generator, discriminator = build_mlp(Shapes((1, 28, 28), 100), MlpNetOptions())
    assert get_linear_dims(generator) == [(100, 256), (256, 512), (512, 1024), (1024, 784)]
    assert get_linear_dims(discriminator) == [(784, 1024), (1024, 512), (512, 256), (256, 1)]


def test_paper_gan_has_published_layer_sizes():
    _, trainer = build_trainer("experiment=paper_gan data=mnist_5k")
    assert get_linear_dims(trainer.method.discriminator) == [(784, 1200), (240, 1200), (240, 1)]
    assert get_linear_dims(trainer.method.generator) == [(100, 1200), (1200, 1200), (1200, 784)]


def test_maxout_generator_uses_uniform_noise_with_unit_variance():
    generator = next(build_maxout(Shapes((1, 16, 16), 8), MaxoutNetOptions(units=2)))
    noise = generator.body[0](torch.randn(9999, generator=torch.manual_seed(0)))
    assert noise.abs().max() <= 3**0.5
    assert noise.var().item() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("model", ["gan", "dcgan", "wgan", "wgan_gp", "cyclegan", "pix2pix"])
def test_paper_experiment_uses_no_tuned_rule(gan_train, model):
    is_translation = model in ("cyclegan", "pix2pix")
    data_overrides = "data.a=a data.b=b" if is_translation else "data=mnist_5k"
    prepare_model_overrides(model)
    output = gan_train(f"experiment=paper_{model} {data_overrides} --cfg job --resolve").out
    tuned_keys = re.findall(r"(\w+): .* # auto: the rule", output)
    # A translator does not use net.latent, so its value does not matter.
    assert tuned_keys == (["latent"] if is_translation else [])
