"""Conversions between vectors and channels-last feature maps, without a copy."""

from torch import Tensor, nn

from gan_cli.utils.size import Size


class ToFeatureMap(nn.Module):
    """Reshapes [batch, features] to [batch, channels, height, width], channels last in memory."""

    def __init__(self, channels: int, size: Size) -> None:
        super().__init__()
        self.shape = (*size, channels)

    def forward(self, x: Tensor) -> Tensor:
        return x.unflatten(1, self.shape).permute(0, 3, 1, 2)


class ToVector(nn.Module):
    """Flattens a feature map to [batch, height * width * channels], inverting `ToFeatureMap`."""

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)
