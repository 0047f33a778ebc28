"""The description of what the pixel values in one domain's image files mean."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

SINGLE_DOMAIN = "images"  # the name of the only domain of a generative model's data
EIGHT_BIT_RANGE = (0.0, 255.0)
MAX_CLASS_COUNT = 256  # a class index is stored in one byte


@dataclass(frozen=True, kw_only=True)
class DomainDescription:
    """The format of a domain's files, in which inputs are read and outputs are written.

    Attributes:
        channels: The number of values in a pixel, including alpha.
        dtype: The NumPy name of the type of a value, such as "int16".
        value_range: The values that map to -1 and 1 in every channel except alpha.
        has_alpha: Whether the last channel is opacity. It spans 0 to the maximum of an integer
            dtype, or 0 to 1.
        is_replicated_gray: Whether the files are grayscale, and their channel is repeated to match
            the other domain. `channels` counts the repetitions, and outputs have none.
        class_values: For a label map, the pixel of each class in ascending order: a color, or one
            index value. It is empty for other images.
        palette_indices: For a label map in palette files, the palette index of each class.
    """

    channels: int
    dtype: str = "uint8"
    value_range: tuple[float, float] = EIGHT_BIT_RANGE
    has_alpha: bool = False
    is_replicated_gray: bool = False
    class_values: tuple[tuple[int, ...], ...] = ()
    palette_indices: tuple[int, ...] = ()

    @property
    def is_label_map(self) -> bool:
        """Whether a pixel is a category and not a quantity."""
        return bool(self.class_values)

    @property
    def is_eight_bit(self) -> bool:
        """Whether the values are uint8 levels from 0 to 255, as in an ordinary photo."""
        is_full_range = self.value_range == EIGHT_BIT_RANGE
        return self.dtype == "uint8" and is_full_range and not self.is_label_map

    @property
    def is_multiband(self) -> bool:
        """Whether the channels other than alpha are quantities, and neither gray nor RGB."""
        return not self.is_label_map and self.color_channels not in (1, 3)

    @property
    def is_measurement(self) -> bool:
        """Whether the images are multi-band, or high-bit-depth grayscale like a scan or depth map.

        Their exact values matter more than their appearance.
        """
        is_high_bit_depth = not (self.is_eight_bit or self.is_label_map)
        return self.is_multiband or (is_high_bit_depth and self.color_channels == 1)

    @property
    def color_channels(self) -> int:
        """The number of channels other than alpha."""
        return self.channels - self.has_alpha

    @property
    def network_channels(self) -> int:
        """The channel count of a network's tensors: a label map's class count, or `channels`."""
        return len(self.class_values) or self.channels

    @property
    def class_names(self) -> list[str]:
        """The name of each class: its index value or palette index, or else "#rrggbb"."""
        if self.palette_indices:
            return [str(index) for index in self.palette_indices]
        if self.dtype == "uint8" and self.channels >= 3:
            return [f"#{bytes(color).hex()}" for color in self.class_values]
        return [",".join(map(str, pixel)) for pixel in self.class_values]

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON-compatible values, which checkpoints store."""
        return dataclasses.asdict(self) | {
            "value_range": list(self.value_range),
            "class_values": [list(pixel) for pixel in self.class_values],
            "palette_indices": list(self.palette_indices),
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Return the description for `stored`, a result of `to_dict`."""
        tuple_fields: dict[str, Any] = {
            "value_range": tuple(stored["value_range"]),
            "class_values": tuple(tuple(pixel) for pixel in stored["class_values"]),
            "palette_indices": tuple(stored["palette_indices"]),
        }
        return cls(**{**stored, **tuple_fields})
