"""Fully connected networks. On MNIST at width 256: 100-256-512-1024-784 and 784-1024-512-256-1."""

import math
from itertools import pairwise

from torch import nn

from gan_cli.config.components.nets import MlpNetOptions
from gan_cli.nets.base import LEAKY_RELU_SLOPE, Discriminator, Generator, Networks, Shapes
from gan_cli.nets.layers.activation import LeakyReLU
from gan_cli.nets.layers.dropout import Dropout
from gan_cli.nets.layers.reshape import ToFeatureMap, ToVector
from gan_cli.nets.normalization import create_norm_layers, initialize_weights
from gan_cli.utils.errors import UserError


def build_mlp(shapes: Shapes, options: MlpNetOptions) -> Networks:
    """Yield a fully connected generator and then a discriminator, for samples of `shapes`.

    With `options.g_layers` of 0 the generator is linear, so on points it can only fit a Gaussian.
    """
    if options.d_norm == "instance":
        raise UserError(
            "net.d_norm=instance requires feature maps, and net=mlp has none. Use net.d_norm=layer."
        )
    multipliers = (1, 1, 1) if shapes.is_vector else (1, 2, 4)
    hidden_dims = [options.width * multiplier for multiplier in multipliers]
    yield _build_generator(shapes, hidden_dims[: options.g_layers], options.g_norm)
    yield _build_discriminator(shapes, hidden_dims[::-1], options.d_norm, options.dropout)


def _build_generator(shapes: Shapes, hidden_dims: list[int], norm: str) -> Generator:
    """Return a generator with one hidden layer for each of `hidden_dims`."""
    dims = [shapes.code, *hidden_dims]
    body = nn.Sequential()
    for in_features, out_features in pairwise(dims):
        body.append(nn.Linear(in_features, out_features))
        body.extend(create_norm_layers(norm, out_features, is_vector=True))
        body.append(nn.LeakyReLU(LEAKY_RELU_SLOPE, inplace=True))
    body.append(nn.Linear(dims[-1], math.prod(shapes.sample_shape)))
    if not shapes.is_vector:
        body.append(ToFeatureMap(shapes.channels, shapes.picture))
    return Generator(body, shapes)


def _build_discriminator(
    shapes: Shapes, hidden_dims: list[int], norm: str, dropout: float
) -> Discriminator:
    """Return a discriminator with one hidden layer for each of `hidden_dims`."""
    dims = [math.prod(shapes.sample_shape), *hidden_dims]
    trunk = nn.Sequential()
    if not shapes.is_vector:
        trunk.append(ToVector())
    for layer_index, (in_features, out_features) in enumerate(pairwise(dims)):
        trunk.append(nn.Linear(in_features, out_features))
        if layer_index > 0:
            trunk.extend(create_norm_layers(norm, out_features, is_vector=True))
        trunk.extend([LeakyReLU(), Dropout(dropout)])
    discriminator = Discriminator(trunk, dims[-1], shapes)
    if norm == "spectral":  # Other norms keep torch's default initialization, as tutorials do.
        initialize_weights(discriminator, norm)
    return discriminator
