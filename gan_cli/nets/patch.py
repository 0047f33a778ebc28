"""Networks designed for CPUs: a few wide layers that operate on 4x4 patches.

A CPU multiplies wide matrices many times faster than it runs the narrow, full-resolution layers
of a DCGAN. These networks converge sooner on grayscale images, and DCGAN does on color images.
"""

import math

from torch import nn

from gan_cli.config.components.nets import PatchNetOptions
from gan_cli.nets.base import LEAKY_RELU_SLOPE, Discriminator, Generator, Networks, Shapes
from gan_cli.nets.layers.activation import LeakyReLU
from gan_cli.nets.layers.convolution import Conv2d, ConvTranspose2d
from gan_cli.nets.layers.reshape import ToFeatureMap, ToVector
from gan_cli.nets.normalization import (
    create_norm_activation,
    create_norm_layers,
    initialize_weights,
)
from gan_cli.utils.size import Size

PATCH_SIZE = 4
MAX_BASE_RESOLUTION = 8  # The largest shorter side of the feature map next to the linear layers.
HIDDEN_MULTIPLIER = 4  # The width of the hidden linear layer, in multiples of `net.width`.


def build_patch(shapes: Shapes, options: PatchNetOptions) -> Networks:
    """Yield a generator and then a discriminator that work on 4x4 patches of images of `shapes`."""
    # Coarsest first: [7] for 28 px images, and [8, 16] for 64 px.
    sizes = shapes.picture.scale_down(PATCH_SIZE).get_pyramid(MAX_BASE_RESOLUTION)
    yield _build_generator(shapes, sizes, options.width, options.g_norm)
    yield _build_discriminator(shapes, sizes, options.width, options.d_norm)


def _build_generator(shapes: Shapes, sizes: list[Size], width: int, norm: str) -> Generator:
    """Return a generator whose feature maps have `sizes`, the last with one pixel per patch."""
    hidden_dim = HIDDEN_MULTIPLIER * width
    body = nn.Sequential(
        nn.Linear(shapes.code, hidden_dim),
        nn.LeakyReLU(LEAKY_RELU_SLOPE),
        nn.Linear(hidden_dim, width * sizes[0].area),
        ToFeatureMap(width, sizes[0]),
    )
    for size in sizes[1:]:
        body.extend(create_norm_activation(norm, width))
        body.append(ConvTranspose2d(width, width, size))
    body.extend(create_norm_activation(norm, width))
    body.append(nn.Conv2d(width, 2 * width, 3, padding=1))
    body.extend(create_norm_activation(norm, 2 * width))
    body.append(ConvTranspose2d(2 * width, shapes.channels, shapes.picture, stride=PATCH_SIZE))
    return initialize_weights(Generator(body, shapes), norm)


def _build_discriminator(shapes: Shapes, sizes: list[Size], width: int, norm: str) -> Discriminator:
    """Return a discriminator that embeds patches, then downsamples `len(sizes) - 1` times."""
    hidden_dim = HIDDEN_MULTIPLIER * width
    downsample_count = len(sizes) - 1
    trunk = nn.Sequential()
    # Without padding to whole patches, the last rows and columns would not affect the output.
    bottom_padding = -shapes.picture.height % PATCH_SIZE
    right_padding = -shapes.picture.width % PATCH_SIZE
    if bottom_padding or right_padding:
        trunk.append(nn.ZeroPad2d((0, right_padding, 0, bottom_padding)))
    trunk.extend([Conv2d(shapes.channels, width, stride=PATCH_SIZE), LeakyReLU()])
    for level in range(len(sizes)):
        trunk.append(Conv2d(width, width, stride=1 if level == 0 else 2))
        trunk.extend([*create_norm_layers(norm, width), LeakyReLU()])
    output_area = math.prod(length // 2**downsample_count for length in sizes[-1])
    trunk.extend([ToVector(), nn.Linear(width * output_area, hidden_dim), LeakyReLU()])
    return initialize_weights(Discriminator(trunk, hidden_dim, shapes), norm)
