"""The mapping between the normalized samples that networks use and an array's original units."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

from gan_cli.config.dataset_info import DatasetInfo

# "first" and "last" give the channel axis of images, and "single" means that they have none.
ArrayLayout = Literal["first", "last", "single", "vectors"]


@dataclass(frozen=True)
class ArrayUnits:
    """The layout and scale of an array, which is all that a checkpoint stores of its format.

    Attributes:
        layout: The meaning of the array's axes.
        low: For each channel or column, the value that is normalized to -1.
        high: For each channel or column, the value that is normalized to 1.
        max_magnitude: The largest absolute value after normalization.
    """

    layout: ArrayLayout
    low: list[float]
    high: list[float]
    max_magnitude: float = 1.0

    @property
    def dtype(self) -> torch.dtype:
        """The dtype for original values: float64 if float32 would round or overflow them."""
        low = np.array(self.low)
        high = np.array(self.high)
        has_large_offset = (abs(low) > 1e3 * abs(high - low)) & (low != high)
        has_large_magnitude = abs(low) + abs(high) > 1e30
        return torch.float64 if (has_large_offset | has_large_magnitude).any() else torch.float32

    def to_dict(self) -> dict[str, Any]:
        """Return the form that checkpoints store, which is `DatasetInfo.normalization`."""
        return {
            "layout": self.layout,
            "low": list(self.low),
            "high": list(self.high),
            "reach": self.max_magnitude,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Parse the result of `to_dict`."""
        return cls(stored["layout"], stored["low"], stored["high"], stored.get("reach", 1.0))


class Denormalize(nn.Module):
    """Converts a generator's output to the units and layout of the training array."""

    low: Tensor
    high: Tensor

    def __init__(self, units: ArrayUnits) -> None:
        super().__init__()
        self.layout = units.layout
        self.register_buffer("low", torch.tensor(units.low, dtype=units.dtype))
        self.register_buffer("high", torch.tensor(units.high, dtype=units.dtype))

    def forward(self, samples: Tensor) -> Tensor:
        """Convert [batch, dim] or [batch, channels, height, width]. Only images are clamped."""
        weights = (samples.movedim(1, -1).to(self.low.dtype) + 1) / 2
        if self.layout == "vectors":
            return torch.lerp(self.low, self.high, weights)
        values = torch.lerp(self.low, self.high, weights.clamp(0, 1))
        if self.layout == "first":
            values = values.movedim(-1, 1)
        elif self.layout == "single":
            values = values[..., 0]
        return values.contiguous()


def create_denormalizer(info: DatasetInfo) -> nn.Module:
    """Return the module that converts generated samples to the units of the training data."""
    if info.normalization is None:
        return nn.Identity()
    return Denormalize(ArrayUnits.from_dict(info.normalization))
