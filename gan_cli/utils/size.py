"""Image sizes, and batch sizes that bound memory use."""

import math
from typing import NamedTuple

MAX_CHUNK_PIXELS = 2**22


class Size(NamedTuple):
    """The height and width of an image, in pixels."""

    height: int
    width: int

    @classmethod
    def from_config(cls, value: int | str) -> "Size":
        """Return the Size for the config `value`: the side of a square, or "WIDTHxHEIGHT"."""
        width, _, height = str(value).partition("x")
        return cls(int(height or width), int(width))

    def __str__(self) -> str:
        return str(self.width) if self.width == self.height else f"{self.width}x{self.height}"

    @property
    def area(self) -> int:
        """The number of pixels."""
        return self.height * self.width

    @property
    def resolution(self) -> int:
        """The side of a square with the same area."""
        return round(math.sqrt(self.area))

    def scale_down(self, factor: float) -> "Size":
        """Return the height and width divided by `factor` and rounded up."""
        return Size(*(math.ceil(length / factor - 1e-9) for length in self))

    def get_pyramid(self, base_side: int) -> list["Size"]:
        """Return successive halvings down to a shorter side of at most `base_side`.

        The coarsest size comes first, as in 4, 7, 14, 28.
        """
        if min(self) <= base_side:
            return [self]
        return [*self.scale_down(2).get_pyramid(base_side), self]


def get_chunk_size(sample_shape: tuple[int, ...], max_size: int) -> int:
    """Return how many samples of `sample_shape` fit in MAX_CHUNK_PIXELS, from 1 to `max_size`."""
    return max(1, min(max_size, MAX_CHUNK_PIXELS // math.prod(sample_shape[1:])))
