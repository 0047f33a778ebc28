"""The small discriminators that classify a backbone's feature maps."""

import math

import torch
from torch import Tensor, nn

from gan_cli.nets.backbone import FeatureStatistics
from gan_cli.nets.base import create_projection_embedding
from gan_cli.nets.layers.activation import LeakyReLU
from gan_cli.nets.layers.convolution import Conv2d
from gan_cli.nets.normalization import create_norm_layers

MAX_OUTPUT_RESOLUTION = 4  # The trunk downsamples until the shorter side is at most this.


class FeatureHead(nn.Module):
    """Maps a standardized feature map to logits [batch, regions] for a few overlapping regions.

    Args:
        statistics: The size and statistics of the feature map on real images.
        width: The channel count of the first convolution. Later ones have twice as many.
        norm: The normalization after each convolution.
        class_count: The class count of a projection discriminator, or 0 for an unconditional one.
    """

    gain: Tensor
    offset: Tensor

    def __init__(
        self, statistics: FeatureStatistics, width: int, norm: str, class_count: int
    ) -> None:
        super().__init__()
        self.register_buffer("gain", statistics.variance.rsqrt())
        self.register_buffer("offset", -statistics.mean * self.gain)
        channels = len(statistics.mean)
        resolution = min(statistics.size)
        self.trunk = nn.Sequential()
        while not self.trunk or resolution > MAX_OUTPUT_RESOLUTION:
            stride = 2 if resolution > MAX_OUTPUT_RESOLUTION else 1
            out_channels = 2 * width if self.trunk else width
            self.trunk.append(Conv2d(channels, out_channels, stride, kernel_size=3))
            self.trunk.extend([*create_norm_layers(norm, out_channels), LeakyReLU()])
            channels = out_channels
            resolution = math.ceil(resolution / stride)
        self.last = nn.Conv2d(channels, 1, min(3, resolution))
        self.embed = create_projection_embedding(class_count, channels)

    def standardize(self, features: Tensor) -> Tensor:
        """Standardize `features` [batch, channels, height, width] with real images' statistics.

        The result is the input of `forward`. It is fp32, because a gradient penalty differentiates
        with respect to that input.
        """
        return torch.addcmul(self.offset, features, self.gain)

    def forward(self, features: Tensor, labels: Tensor | None = None) -> Tensor:
        hidden = self.trunk(features)
        logits = self.last(hidden).flatten(1).float()
        if self.embed is not None:
            logits = logits + (self.embed(labels) * hidden.mean((2, 3))).sum(1, keepdim=True)
        return logits
