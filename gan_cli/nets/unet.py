"""The U-Net (Ronneberger et al. 2015), used by pix2pix and by CycleGAN on photos."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_cli.nets.base import LEAKY_RELU_SLOPE
from gan_cli.nets.normalization import create_norm_layers


def get_level_channels(level: int, width: int) -> int:
    """Return the channel count of a U-Net's feature map after `level` downsampling layers."""
    return width * min(2 ** (level - 1), 8)


def _create_conv_block(conv: nn.Conv2d | nn.ConvTranspose2d, norm: str) -> nn.Sequential:
    """Return `conv` followed by normalization and leaky ReLU."""
    norm_layers = create_norm_layers(norm, conv.out_channels)
    return nn.Sequential(conv, *norm_layers, nn.LeakyReLU(LEAKY_RELU_SLOPE))


class UNet(nn.Module):
    """An encoder-decoder with a skip connection at each resolution, for images of any size.

    Args:
        in_channels: The channel count of the input.
        out_channels: The channel count of the output, which has the input's height and width.
        width: The channel count of the highest-resolution feature maps.
        level_count: The number of downsampling layers.
        norm: The normalization of the downsampling and upsampling layers.
        bottleneck_blocks: Additional blocks to apply at the lowest resolution.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        width: int,
        level_count: int,
        norm: str = "none",
        bottleneck_blocks: Sequence[nn.Module] = (),
    ) -> None:
        super().__init__()
        self.total_stride = 2**level_count
        self.down = nn.ModuleList()
        self.up = nn.ModuleList()
        outer_channels = in_channels
        for level in range(level_count):
            inner_channels = get_level_channels(level + 1, width)
            down_conv = nn.Conv2d(outer_channels, inner_channels, 4, stride=2, padding=1)
            # Normalizing the input layer would discard the image's brightness and color.
            self.down.append(_create_conv_block(down_conv, "none" if level == 0 else norm))
            up_channels = width if level == 0 else outer_channels
            up_conv = nn.ConvTranspose2d(2 * inner_channels, up_channels, 4, stride=2, padding=1)
            self.up.append(_create_conv_block(up_conv, norm))
            outer_channels = inner_channels
        bottleneck_conv = nn.Conv2d(outer_channels, outer_channels, 3, padding=1)
        self.middle = _create_conv_block(bottleneck_conv, "none")
        self.middle.extend(bottleneck_blocks)
        self.last = nn.Conv2d(width, out_channels, 3, padding=1)

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        x = images
        if height % self.total_stride or width % self.total_stride:
            x = F.pad(x, (0, -width % self.total_stride, 0, -height % self.total_stride))
        skips = []
        for block in self.down:
            x = block(x)
            skips.append(x)
        x = self.middle(x)
        for block in self.up[::-1]:
            x = block(torch.cat([x, skips.pop()], 1))
        return self.last(x)[..., :height, :width].float()
