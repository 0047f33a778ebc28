"""The MNIST networks of Goodfellow et al. (2014), as in their published config."""

import math

from torch import Tensor, nn

from gan_cli.config.components.nets import MaxoutNetOptions
from gan_cli.nets.base import Discriminator, Generator, Networks, Shapes
from gan_cli.nets.layers.dropout import Dropout
from gan_cli.nets.layers.reshape import ToFeatureMap, ToVector

MAXOUT_POOL_SIZE = 5  # The number of linear functions in each maxout unit.


class Maxout(nn.Linear):
    """A layer in which each output is the maximum of `MAXOUT_POOL_SIZE` linear functions."""

    def __init__(self, in_features: int, unit_count: int) -> None:
        super().__init__(in_features, unit_count * MAXOUT_POOL_SIZE)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input).unflatten(1, (-1, MAXOUT_POOL_SIZE)).amax(2)


class GaussianToUniform(nn.Module):
    """Maps standard normal noise to uniform noise with mean 0 and variance 1."""

    def forward(self, z: Tensor) -> Tensor:
        return math.sqrt(3) * (z / math.sqrt(2)).erf()


class HalfScale(nn.Module):
    """Computes x / 2 + `offset`, to convert between pixels in [-1, 1] and the paper's [0, 1].

    The discriminator uses an offset of 0.5. The generator uses none, because the paper's sigmoid
    output satisfies 2 sigmoid(x) - 1 = tanh(x / 2).
    """

    def __init__(self, offset: float = 0.0) -> None:
        super().__init__()
        self.offset = offset

    def forward(self, x: Tensor) -> Tensor:
        return x / 2 + self.offset


def _initialize_uniform(network: nn.Module, bound: float) -> nn.Module:
    """Draw the linear weights from U(-`bound`, `bound`), zero the biases, and return `network`."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            nn.init.uniform_(layer.weight, -bound, bound)
            nn.init.zeros_(layer.bias)
    return network


def build_maxout(shapes: Shapes, options: MaxoutNetOptions) -> Networks:
    """Yield the paper's generator and then its maxout discriminator for `shapes`."""
    sample_dim = math.prod(shapes.sample_shape)
    hidden_dim = MAXOUT_POOL_SIZE * options.units
    body = nn.Sequential(
        GaussianToUniform(),
        nn.Linear(shapes.code, hidden_dim),
        nn.ReLU(),
        nn.Linear(hidden_dim, hidden_dim),
        nn.ReLU(),
        nn.Linear(hidden_dim, sample_dim),
        HalfScale(),
        ToFeatureMap(shapes.channels, shapes.picture),
    )
    yield _initialize_uniform(Generator(body, shapes), bound=0.05)

    trunk = nn.Sequential(
        ToVector(),
        HalfScale(offset=0.5),
        Dropout(0.2),
        Maxout(sample_dim, options.units),
        Dropout(0.5),
        Maxout(options.units, options.units),
        Dropout(0.5),
    )
    yield _initialize_uniform(Discriminator(trunk, options.units, shapes), bound=0.005)
