"""DCGAN's networks with a residual block at every resolution, as in Huang et al. (2024)."""

from torch import Tensor, nn

from gan_cli.config.components.nets import ResnetNetOptions
from gan_cli.nets.base import Networks, Shapes
from gan_cli.nets.dcgan import build_pyramid_networks
from gan_cli.nets.layers.activation import LeakyReLU
from gan_cli.nets.layers.convolution import Conv2d
from gan_cli.nets.normalization import create_norm_layers

RESIDUAL_SCALE = 0.2  # A small residual branch keeps a deep stack trainable without normalization.


class ResidualBlock(nn.Module):
    """Adds the scaled output of two 3x3 convolutions to a feature map."""

    def __init__(self, channels: int, norm: str) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *create_norm_layers(norm, channels),
            Conv2d(channels, channels, stride=1),
            LeakyReLU(),
            Conv2d(channels, channels, stride=1),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x.add(self.branch(x), alpha=RESIDUAL_SCALE)


def build_resnet(shapes: Shapes, options: ResnetNetOptions) -> Networks:
    """Yield DCGAN's generator and then its discriminator for `shapes`, with residual blocks."""
    return build_pyramid_networks(shapes, options, create_block=ResidualBlock)
