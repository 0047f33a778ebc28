"""The interface and building blocks of the image-to-image networks, and their discriminator."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from gan_cli.nets.base import LEAKY_RELU_SLOPE, Shapes
from gan_cli.nets.layers.activation import LeakyReLU
from gan_cli.nets.layers.convolution import Conv2d
from gan_cli.nets.layers.instance_norm import InstanceNorm
from gan_cli.nets.normalization import create_norm_layers, initialize_weights

DOMAINS = ("a", "b")
DIRECTIONS = (("a", "b"), ("b", "a"))  # (source domain, target domain)
OPPOSITE_DOMAIN = dict(DIRECTIONS)
# Scales a decoder's initial output, because the noise of a random decoder is slow to train away.
OUTPUT_INIT_SCALE = 0.05
MIN_SHRINKABLE_RESOLUTION = 16  # Below it, two 4x4 kernels with padding 1 leave too few logits.

type PaddingMode = Literal["zeros", "reflect"]


class Translator(nn.Module):
    """Base class of generators that translate images from one domain to another."""

    def forward(self, images: Tensor, target: str) -> Tensor:
        """Translate `images` [batch, channels, height, width] in [-1, 1] to the domain `target`.

        `target` is "a" or "b". The output has the input's height and width, which can be any.
        """
        raise NotImplementedError


def _create_conv_layers(conv: nn.Module, norm: str) -> list[nn.Module]:
    """Return `conv` with leaky ReLU if `norm` is "none", or else with instance norm and ReLU."""
    if norm == "none":
        return [conv, nn.LeakyReLU(LEAKY_RELU_SLOPE)]
    conv.register_parameter("bias", None)  # Instance norm would subtract the bias again.
    return [conv, InstanceNorm(), nn.ReLU()]


class ReflectionConv2d(nn.Conv2d):
    """A 3x3 convolution that pads its input by reflection.

    The layer concatenates slices because `F.pad` has a nondeterministic gradient on CUDA in this
    mode.
    """

    def forward(self, x: Tensor) -> Tensor:
        x = torch.cat([x[..., 1:2, :], x, x[..., -2:-1, :]], dim=-2)
        return super().forward(torch.cat([x[..., 1:2], x, x[..., -2:-1]], dim=-1))


def _create_conv3x3(
    in_channels: int, out_channels: int, padding_mode: PaddingMode, bias: bool = True
) -> nn.Conv2d:
    """Return a 3x3 convolution that preserves the height and width."""
    if padding_mode == "reflect":
        return ReflectionConv2d(in_channels, out_channels, 3, bias=bias)
    return nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=bias)


class ResidualBlock(nn.Sequential):
    """Adds the output of two 3x3 convolutions to a feature map."""

    def __init__(
        self, channels: int, norm: str = "instance", padding_mode: PaddingMode = "zeros"
    ) -> None:
        super().__init__(
            *_create_conv_layers(
                _create_conv3x3(channels, channels, padding_mode, bias=False), norm
            ),
            _create_conv3x3(channels, channels, padding_mode, bias=False),
            *create_norm_layers(norm, channels),
        )

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


def build_encoder(
    in_channels: int, width: int, norm: str = "instance", padding_mode: PaddingMode = "zeros"
) -> nn.Sequential:
    """Return layers that map images to 4 * `width` channels at a quarter size, rounded up."""
    stem = _create_conv3x3(in_channels, width, padding_mode)
    encoder = nn.Sequential(*_create_conv_layers(stem, norm))
    for channels in (width, 2 * width):
        conv = nn.Conv2d(channels, 2 * channels, 3, stride=2, padding=1)
        encoder.extend(_create_conv_layers(conv, norm))
    return encoder


def build_decoder(
    out_channels: int, width: int, norm: str = "instance", padding_mode: PaddingMode = "zeros"
) -> nn.Sequential:
    """Return layers that map 4 * `width` channels to `out_channels` at four times the size."""
    output_conv = _create_conv3x3(width, out_channels, padding_mode)
    for parameter in output_conv.parameters():
        parameter.data *= OUTPUT_INIT_SCALE
    decoder = nn.Sequential()
    for channels in (2 * width, width):
        conv = nn.ConvTranspose2d(2 * channels, channels, 4, stride=2, padding=1)
        decoder.extend(_create_conv_layers(conv, norm))
    return decoder.append(output_conv)


def crop_to_size(decoded: Tensor, size: Sequence[int]) -> Tensor:
    """Return `decoded` [batch, channels, height, width] in fp32, cropped to `size[-2:]`.

    This removes the rows and columns that the encoder added by rounding up.
    """
    return decoded[..., : size[-2], : size[-1]].float()


def build_patch_gan(
    in_channels: int, shapes: Shapes, width: int, norm: str, kernel_size: int = 3
) -> nn.Sequential:
    """Return a PatchGAN (Isola et al. 2017), which outputs logits [batch, 1, rows, columns].

    `kernel_size` is that of the last two layers. From a resolution of 64, the receptive field is
    54 px with 3, and 70 px with 4.
    """

    def create_stride_1_conv(input_channels: int, output_channels: int) -> nn.Conv2d:
        if kernel_size == 4 and min(shapes.picture) >= MIN_SHRINKABLE_RESOLUTION:
            return nn.Conv2d(input_channels, output_channels, kernel_size, padding=1)
        return Conv2d(input_channels, output_channels, stride=1, kernel_size=kernel_size)

    downsample_count = 2 if min(shapes.picture) < 64 else 3
    layers = nn.Sequential(Conv2d(in_channels, width, stride=2), LeakyReLU())
    for level in range(1, downsample_count + 1):
        channels = width * 2**level
        if level < downsample_count:
            layers.append(Conv2d(channels // 2, channels, stride=2))
        else:
            layers.append(create_stride_1_conv(channels // 2, channels))
        layers.extend([*create_norm_layers(norm, channels), LeakyReLU()])
    layers.append(create_stride_1_conv(channels, 1))
    if norm == "spectral":
        initialize_weights(layers, norm)
    return layers


def build_domain_discriminators(
    shapes: Shapes, width: int, norm: str, kernel_size: int = 3
) -> nn.ModuleDict:
    """Return one PatchGAN for each domain, keyed by the domain's name."""
    return nn.ModuleDict(
        {
            domain: build_patch_gan(shapes.get_channels(domain), shapes, width, norm, kernel_size)
            for domain in DOMAINS
        }
    )
