"""A style-based generator (Karras et al. 2019): a mapping network, and one style for each layer.

The styles of coarse layers control pose and shape, and those of fine layers color and texture.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_cli.config.components.nets import StyleNetOptions
from gan_cli.nets.base import (
    LEAKY_RELU_SLOPE,
    Discriminator,
    Networks,
    Shapes,
    append_label_embedding,
)
from gan_cli.nets.layers.activation import LeakyReLU
from gan_cli.nets.layers.convolution import Conv2d, UpsampleConv2d
from gan_cli.nets.layers.reshape import ToFeatureMap, ToVector
from gan_cli.nets.normalization import create_norm_layers, initialize_weights
from gan_cli.utils.size import Size

STYLE_DIM = 128  # The learned dimensions that the mapping network appends to z to form w.
# The generator's channels at each resolution from 4 px upward, in multiples of `net.width`.
CHANNEL_MULTIPLIERS = (12, 8, 4, 2, 1, 1, 0.5, 0.5, 0.5)
MIN_CHANNELS = 4
MAX_BASE_RESOLUTION = 6  # The coarsest feature map has a shorter side of at most this many pixels.


class MappingNetwork(nn.Module):
    """Maps z [batch, latent] and optional labels [batch] to w [batch, shapes.code + STYLE_DIM].

    w starts with z itself. Without that, early samples are nearly identical and diversity
    improves slowly.
    """

    def __init__(self, shapes: Shapes) -> None:
        super().__init__()
        self.embed = nn.Embedding(shapes.classes, shapes.latent) if shapes.classes else None
        self.layers = nn.Sequential(
            nn.Linear(shapes.code, STYLE_DIM), nn.LeakyReLU(LEAKY_RELU_SLOPE)
        )

    def forward(self, z: Tensor, labels: Tensor | None = None) -> Tensor:
        z = append_label_embedding(z, labels, self.embed)
        return torch.cat([z, self.layers(z)], dim=1)


class SynthesisLayer(nn.Module):
    """Applies `upsample`, normalizes, and modulates each channel with a style's gain and bias."""

    def __init__(self, upsample: nn.Module, channels: int, norm: str) -> None:
        super().__init__()
        self.grow = upsample  # The attribute name is a state-dict key.
        self.style = nn.Linear(STYLE_DIM, 2 * channels)
        if norm == "batch":  # The style replaces its affine parameters.
            self.norm = nn.Sequential(nn.BatchNorm2d(channels, affine=False))
        else:
            self.norm = nn.Sequential(*create_norm_layers(norm, channels))

    def forward(self, x: Tensor, style: Tensor) -> Tensor:
        gain, bias = self.style(style)[..., None, None].chunk(2, 1)
        modulated = torch.addcmul(bias, self.norm(self.grow(x)), 1 + gain)
        return F.leaky_relu_(modulated, LEAKY_RELU_SLOPE)


class SynthesisNetwork(nn.Module):
    """Maps styles [batch, layers, w_dim], coarsest layer first, to images in [-1, 1]."""

    def __init__(self, shapes: Shapes, sizes: list[Size], channels: list[int], norm: str) -> None:
        super().__init__()
        self.input_dim = shapes.code
        # StyleGAN starts from a constant. A projection of the first style learns layouts sooner.
        input_projection = nn.Sequential(
            nn.Linear(shapes.code, channels[0] * sizes[0].area), ToFeatureMap(channels[0], sizes[0])
        )
        upsamplers: list[nn.Module] = [input_projection]
        for (in_channels, out_channels), size in zip(pairwise(channels), sizes[1:], strict=True):
            upsamplers.append(UpsampleConv2d(in_channels, out_channels, size))
        self.layers = nn.ModuleList(
            SynthesisLayer(upsample, out_channels, norm)
            for upsample, out_channels in zip(upsamplers, channels, strict=True)
        )
        # The attribute name is a state-dict key.
        self.to_picture = nn.Conv2d(channels[-1], shapes.channels, 3, padding=1)

    def forward(self, styles: Tensor) -> Tensor:
        x = styles[:, 0, : self.input_dim]
        layer_styles = styles[..., self.input_dim :].unbind(1)
        for layer, style in zip(self.layers, layer_styles, strict=True):
            x = layer(x, style)
        return self.to_picture(x).float().tanh()


class StyleGenerator(nn.Module):
    """Maps z [batch, latent] and optional labels to images, through `mapping` and `synthesis`."""

    def __init__(self, mapping: MappingNetwork, synthesis: SynthesisNetwork, latent: int) -> None:
        super().__init__()
        self.mapping = mapping
        self.synthesis = synthesis
        self.latent = latent

    def styles(self, w: Tensor) -> Tensor:
        """Broadcast `w` [batch, w_dim] to all layers, as [batch, layers, w_dim].

        For style mixing, combine the layers of two such tensors.
        """
        return w[:, None].expand(-1, len(self.synthesis.layers), -1)

    def forward(self, z: Tensor, labels: Tensor | None = None) -> Tensor:
        return self.synthesis(self.styles(self.mapping(z, labels)))


def build_style(shapes: Shapes, options: StyleNetOptions) -> Networks:
    """Yield a style-based generator and then a convolutional discriminator, for `shapes`."""
    sizes = shapes.picture.get_pyramid(MAX_BASE_RESOLUTION)
    channels = [
        max(MIN_CHANNELS, int(options.width * multiplier))
        for multiplier in CHANNEL_MULTIPLIERS[: len(sizes)]
    ]
    mapping = MappingNetwork(shapes)
    synthesis = SynthesisNetwork(shapes, sizes, channels, options.g_norm)
    yield StyleGenerator(mapping, synthesis, shapes.latent)
    yield _build_discriminator(shapes, sizes, options.width, options.d_norm)


def _build_discriminator(shapes: Shapes, sizes: list[Size], width: int, norm: str) -> Discriminator:
    """Return a discriminator whose strided 3x3 convolutions reduce images to `sizes[0]`."""
    trunk = nn.Sequential()
    in_channels = shapes.channels
    for level in range(len(sizes) - 1):
        out_channels = width * min(4, 2**level)
        trunk.append(Conv2d(in_channels, out_channels, stride=2, kernel_size=3))
        trunk.extend([*create_norm_layers(norm, out_channels), LeakyReLU()])
        in_channels = out_channels
    trunk.append(ToVector())
    discriminator = Discriminator(trunk, in_channels * sizes[0].area, shapes)
    if norm == "spectral":
        initialize_weights(discriminator, norm)
    return discriminator
