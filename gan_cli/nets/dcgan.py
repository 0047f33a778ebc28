"""DCGAN (Radford et al. 2016): each strided convolution halves the size and doubles the width."""

import math
from collections.abc import Callable

from torch import nn

from gan_cli.config.components.nets import DcganNetOptions, ResnetNetOptions
from gan_cli.nets.base import Discriminator, Generator, Networks, Shapes
from gan_cli.nets.layers.activation import LeakyReLU
from gan_cli.nets.layers.convolution import Conv2d, ConvTranspose2d
from gan_cli.nets.layers.reshape import ToFeatureMap, ToVector
from gan_cli.nets.normalization import (
    create_norm_activation,
    create_norm_layers,
    initialize_weights,
)

MAX_BASE_RESOLUTION = 6  # The coarsest feature map has a shorter side of at most this many pixels.
MAX_CHANNELS = 512  # The limit of channel doubling. A larger `net.width` is kept.

# Takes a channel count and a norm name, and returns the block to add at one resolution.
BlockFactory = Callable[[int, str], nn.Module]


def build_dcgan(shapes: Shapes, options: DcganNetOptions) -> Networks:
    """Yield DCGAN's generator and then its discriminator, for images of `shapes`."""
    return build_pyramid_networks(shapes, options)


def build_pyramid_networks(
    shapes: Shapes,
    options: DcganNetOptions | ResnetNetOptions,
    create_block: BlockFactory | None = None,
) -> Networks:
    """Yield DCGAN's generator and discriminator for `shapes`.

    `create_block(channels, norm)`, if given, returns a block to add at each hidden resolution.
    """
    sizes = shapes.picture.get_pyramid(MAX_BASE_RESOLUTION)[::-1]  # finest first: 28, 14, 7, 4
    levels = range(1, len(sizes))
    max_channels = max(options.width, MAX_CHANNELS)
    channels = [shapes.channels]
    channels += [min(options.width * 2 ** (level - 1), max_channels) for level in levels]

    body = nn.Sequential(
        nn.Linear(shapes.code, channels[-1] * sizes[-1].area), ToFeatureMap(channels[-1], sizes[-1])
    )
    for level in reversed(levels):
        if create_block is not None:
            body.append(create_block(channels[level], options.g_norm))
        body.extend(create_norm_activation(options.g_norm, channels[level]))
        body.append(ConvTranspose2d(channels[level], channels[level - 1], sizes[level - 1]))
    yield initialize_weights(Generator(body, shapes), options.g_norm)

    trunk = nn.Sequential()
    for level in levels:
        trunk.append(Conv2d(channels[level - 1], channels[level], stride=2))
        if create_block is not None:
            trunk.append(create_block(channels[level], options.d_norm))
        if level > 1:  # As in the paper, the input layer is not normalized.
            trunk.extend(create_norm_layers(options.d_norm, channels[level]))
        trunk.append(LeakyReLU())
    trunk.append(ToVector())
    output_area = math.prod(length // 2 ** len(levels) for length in shapes.picture)
    discriminator = Discriminator(trunk, channels[-1] * output_area, shapes)
    yield initialize_weights(discriminator, options.d_norm)
