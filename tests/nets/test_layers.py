"""Tests that the custom layers compute the same values and derivatives as torch's."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils import parametrize

from gan_cli.config.components.nets import (
    BigGanNetOptions,
    DcganNetOptions,
    PatchNetOptions,
    ResnetNetOptions,
)
from gan_cli.config.registry import load_builder
from gan_cli.nets import Shapes
from gan_cli.nets.layers.activation import LeakyReLU
from gan_cli.nets.layers.attention import compute_attention
from gan_cli.nets.layers.convolution import Conv2d, ConvAvgPool2d, ConvTranspose2d, UpsampleConv2d
from gan_cli.nets.layers.dropout import Dropout
from gan_cli.nets.layers.instance_norm import InstanceNorm
from gan_cli.nets.layers.spectral_norm import (
    SpectralNorm,
    SpectralNormWeight,
    update_singular_vectors,
)

NET_OPTIONS = {
    "dcgan": DcganNetOptions(width=8, g_norm="none", d_norm="none"),
    "resnet": ResnetNetOptions(width=8, g_norm="none", d_norm="none"),
    "patch": PatchNetOptions(width=8, g_norm="none", d_norm="none"),
    "biggan": BigGanNetOptions(width=2),
}


def run_torch_conv_transpose(layer, x):
    output = nn.ConvTranspose2d.forward(layer, x)
    return output[..., : layer.output_size.height, : layer.output_size.width]


TORCH_FORWARDS = {
    Conv2d: nn.Conv2d.forward,
    ConvTranspose2d: run_torch_conv_transpose,
    ConvAvgPool2d: ConvAvgPool2d.forward_unfused,
    UpsampleConv2d: UpsampleConv2d.forward_unfused,
    LeakyReLU: nn.LeakyReLU.forward,
}


def compute_outputs_and_derivatives(networks, z):
    """Return the images, the discriminator's input gradient, and a penalized loss's gradients."""
    generator, discriminator = networks
    with sdpa_kernel(SDPBackend.MATH):  # A gradient penalty selects this kernel too.
        images = generator(z)
        logits = discriminator(images)
    (input_gradient,) = torch.autograd.grad(logits.sum(), images, create_graph=True)
    loss = logits.square().sum() + 100 * input_gradient.square().sum()
    return [images, input_gradient, *torch.autograd.grad(loss, list(networks.parameters()))]


@pytest.mark.parametrize("size", [16, 19, 28, 38])
@pytest.mark.parametrize("net", NET_OPTIONS)
def test_custom_layers_match_torch_up_to_second_derivatives(monkeypatch, net, size):
    torch.manual_seed(size)
    shapes = Shapes((3, size, size), 8)
    networks = nn.Sequential(*load_builder("net", net)(shapes, NET_OPTIONS[net]))
    for layer in list(filter(parametrize.is_parametrized, networks.modules())):
        parametrize.remove_parametrizations(layer, "weight")  # Spectral norm has its own test.
    networks.to(memory_format=torch.channels_last)
    z = torch.randn(3, 8)

    actual = compute_outputs_and_derivatives(networks, z)
    for layer_class, torch_forward in TORCH_FORWARDS.items():
        monkeypatch.setattr(layer_class, "forward", torch_forward)
    expected = compute_outputs_and_derivatives(networks, z)

    tolerance = 1e-5
    if net == "biggan":
        tolerance *= max(tensor.abs().max().item() for tensor in expected)
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=tolerance)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("shape", [(2, 3, 4, 5), (1, 2, 1, 6), (2, 1, 3, 1)])
def test_instance_norm_matches_torch_and_passes_gradcheck(shape, memory_format):
    x = 3 * torch.randn(shape, dtype=torch.float64, generator=torch.manual_seed(0)) + 1
    x = x.contiguous(memory_format=memory_format).requires_grad_()
    norm = InstanceNorm()
    torch.testing.assert_close(norm(x), F.instance_norm(x))
    assert torch.autograd.gradcheck(norm, x)
    assert torch.autograd.gradgradcheck(norm, x)


@pytest.mark.parametrize("key_dim, value_dim", [(1, 1), (1, 4), (4, 16)])
def test_attention_uses_fused_kernel_and_matches_formula(key_dim, value_dim):
    torch.manual_seed(0)
    queries = torch.randn(2, 36, key_dim, requires_grad=True)
    keys = torch.randn(2, 9, key_dim, requires_grad=True)
    values = torch.randn(2, 9, value_dim, requires_grad=True)
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):  # This raises if the kernel is not applicable.
        actual = compute_attention(queries, keys, values)
    expected = (queries @ keys.mT).softmax(2) @ values
    grad_output = torch.randn_like(expected)
    torch.testing.assert_close(
        [actual, *torch.autograd.grad(actual, [queries, keys, values], grad_output)],
        [expected, *torch.autograd.grad(expected, [queries, keys, values], grad_output)],
        rtol=1e-4,
        atol=1e-4,
    )


@pytest.mark.parametrize("shape", [(1, 5), (7, 3), (6, 4, 3, 3)])
def test_spectral_norm_converges_to_exact_value_and_gradient(shape):
    weight, other_weight = torch.randn(2, *shape, generator=torch.manual_seed(0)).requires_grad_()
    norm = SpectralNorm(other_weight.detach())  # `u` starts at another weight's singular vector.
    for _ in range(200):
        update_singular_vectors([SpectralNormWeight(weight, norm.u)])
    actual = norm(weight)
    torch.testing.assert_close(norm.eval()(weight), actual)
    expected = weight / torch.linalg.matrix_norm(weight.flatten(1), 2)
    torch.testing.assert_close(
        [actual, *torch.autograd.grad(actual, weight, grad_outputs=other_weight)],
        [expected, *torch.autograd.grad(expected, weight, grad_outputs=other_weight)],
        rtol=1e-3,
        atol=1e-4,
    )


def test_dropout_drops_elements_independently_and_preserves_mean():
    torch.manual_seed(0)
    output = Dropout(0.3)(torch.ones(50_000, 4))
    assert output.unique().tolist() == pytest.approx([0, 1 / 0.7])
    assert output.mean(0).tolist() == pytest.approx([1] * 4, abs=0.01)
    assert output.T.corrcoef() == pytest.approx(torch.eye(4), abs=0.02)
