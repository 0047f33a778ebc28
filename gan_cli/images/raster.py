"""An image of any dtype and channel count, which inference reads and writes without loss.

"Levels" are float tensors [channels, height, width] in which 0 to 255 spans an image's value range.
They are not rounded, so they carry the precision of a high-bit-depth image.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from gan_cli.config.domain_description import DomainDescription
from gan_cli.images.conversion import pixels_to_image
from gan_cli.images.display import render_pixels
from gan_cli.images.network_values import get_opaque_value, to_file_values, to_network_values

MAX_LEVEL = 255
MAX_LEVEL_MAGNITUDE = 1e6  # keeps no-data values such as -3.4e38 from overflowing in filters


class Box(NamedTuple):
    """A rectangle in pixels, in the order that Pillow takes."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height."""
        return self.right - self.left, self.bottom - self.top

    @property
    def slices(self) -> tuple[slice, slice]:
        """The rows and the columns, as an index into an array [height, width, ...]."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def add_margin(self, margin: int, image: "Raster") -> "Box":
        """Return this box with `margin` more pixels on each side, clipped to `image`."""
        return Box(
            left=max(0, self.left - margin),
            top=max(0, self.top - margin),
            right=min(image.width, self.right + margin),
            bottom=min(image.height, self.bottom + margin),
        )


@dataclass(frozen=True, eq=False)
class Raster:
    """The pixels of one image, and the description of their values.

    Attributes:
        values: An array [height, width, channels] with the numbers that a file stores. For a label
            map, it has one channel of class indices.
        description: The dtype, value range and channels, or the classes.
    """

    values: np.ndarray
    description: DomainDescription

    @classmethod
    def from_pixels(cls, pixels: np.ndarray) -> Self:
        """Wrap uint8 [height, width, channels] in grayscale or RGB, with or without alpha."""
        channels = pixels.shape[2]
        return cls(pixels, DomainDescription(channels=channels, has_alpha=channels in (2, 4)))

    @classmethod
    def from_image(cls, image: Image.Image) -> Self:
        """Copy a PIL image in mode L, LA, RGB or RGBA."""
        return cls.from_pixels(np.atleast_3d(np.array(image)))

    @classmethod
    def from_network_values(cls, images: Tensor, description: DomainDescription) -> list[Self]:
        """Convert a network's output [batch, channels, height, width] to the domain's format."""
        if description.is_label_map:
            batch = images.argmax(1).byte().cpu().numpy()[..., None]
        else:
            batch = to_file_values(images, description)
            description = replace(description, channels=batch.shape[3], is_replicated_gray=False)
        return [cls(values, description) for values in batch]

    @classmethod
    def create_blank(cls, description: DomainDescription, size: tuple[int, int]) -> Self:
        """Return a black image, or a map of the first class, of `size` (width, height)."""
        black = torch.full((1, description.network_channels, 1, 1), -1.0)
        (pixel,) = cls.from_network_values(black, description)
        width, height = size
        return cls(np.tile(pixel.values, (height, width, 1)), pixel.description)

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.values.shape[1]

    @property
    def height(self) -> int:
        """The number of rows."""
        return self.values.shape[0]

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height."""
        return self.width, self.height

    @property
    def box(self) -> Box:
        """The box that covers the whole image."""
        return Box(0, 0, self.width, self.height)

    @property
    def is_photo(self) -> bool:
        """Whether the image is 8-bit grayscale or RGB, which Pillow represents exactly."""
        return self.description.is_eight_bit and not self.description.is_multiband

    def copy(self) -> Self:
        """Return an image with its own copy of the values."""
        return replace(self, values=self.values.copy())

    def crop(self, box: Box) -> Self:
        """Return a view of `box`."""
        return replace(self, values=self.values[box.slices])

    def resize(
        self,
        size: tuple[int, int],
        resampling: Image.Resampling = Image.Resampling.BICUBIC,
        box: Box | None = None,
        reducing_gap: float | None = None,
    ) -> Self:
        """Resize `box`, by default the whole image, to `size` (width, height), as Pillow does.

        A label map is resized by nearest neighbor.
        """
        if self.description.is_label_map:
            resampling = Image.Resampling.NEAREST
        if self.is_photo or self.description.is_label_map:
            image = pixels_to_image(self.values).resize(size, resampling, box, reducing_gap)
            return replace(self, values=np.atleast_3d(np.array(image)))
        channels = [
            np.array(Image.fromarray(channel.numpy()).resize(size, resampling, box, reducing_gap))
            for channel in self.get_levels()
        ]
        levels = torch.from_numpy(np.stack(channels)).clamp(0, MAX_LEVEL)
        return replace(self, values=self._convert_levels(levels))

    def get_alpha(self) -> Self:
        """Return a view of the alpha channel, as a grayscale image."""
        dtype = self.description.dtype
        value_range = (0.0, get_opaque_value(dtype))
        description = DomainDescription(channels=1, dtype=dtype, value_range=value_range)
        return type(self)(self.values[..., -1:], description)

    def add_alpha(self, alpha_levels: Tensor) -> Self:
        """Return this opaque image with the alpha channel `alpha_levels` [height, width]."""
        dtype = self.values.dtype
        alpha = alpha_levels.double().numpy() * (get_opaque_value(dtype) / MAX_LEVEL)
        return type(self)(
            np.dstack([self.values, _round_to_dtype(alpha, dtype)]),
            replace(self.description, channels=self.description.channels + 1, has_alpha=True),
        )

    def get_levels(self, box: Box | None = None) -> Tensor:
        """Return the levels [channels, H, W] of `box`, by default the whole image. NaN gives 0."""
        values = self.values[(box or self.box).slices]
        if not self.description.is_eight_bit:
            black, step = self._get_level_scale()
            levels = np.nan_to_num((values - black) / step, posinf=MAX_LEVEL, neginf=0)
            values = levels.clip(-MAX_LEVEL_MAGNITUDE, MAX_LEVEL_MAGNITUDE)
        return torch.from_numpy(np.moveaxis(values, 2, 0).astype(np.float32, order="C"))

    def paste_levels(self, levels: Tensor, box: Box) -> None:
        """Round `levels`, [channels, H, W], to the dtype, and write them to `box` in place.

        They are clamped to the value range, or to the old levels of `box` if those exceed it. A
        value whose level is unchanged stays exactly as it is, even if it is NaN.
        """
        region = self.values[box.slices]
        if self.description.is_eight_bit:
            region[:] = levels.round().clamp(0, MAX_LEVEL).byte().movedim(0, 2).numpy()
            return
        old_levels = self.get_levels(box)
        levels = levels.clamp(old_levels.min().clamp(max=0), old_levels.max().clamp(min=MAX_LEVEL))
        is_changed = (levels != old_levels).movedim(0, 2).numpy()
        np.copyto(region, self._convert_levels(levels), where=is_changed)

    def to_network_values(self) -> Tensor:
        """Return the image as a network's input [1, channels, height, width]."""
        if self.description.is_eight_bit or self.description.is_label_map:
            return to_network_values(torch.tensor(self.values)[None], self.description)
        return (2 * self.get_levels()[None] / MAX_LEVEL - 1).clamp(-1, 1)

    def to_image(self) -> Image.Image:
        """Return an 8-bit PIL image, which is only a rendering for display unless `is_photo`."""
        if self.is_photo:
            return pixels_to_image(self.values)
        return pixels_to_image(render_pixels(self.to_network_values(), self.description)[0])

    def _get_level_scale(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the value of level 0 and the value step of one level, each float64 [channels]."""
        ranges = np.array([self.description.value_range] * self.description.channels, np.float64)
        if self.description.has_alpha:
            ranges[-1] = (0, get_opaque_value(self.description.dtype))
        black, white = ranges.T
        return black, (white - black) / MAX_LEVEL

    def _convert_levels(self, levels: Tensor) -> np.ndarray:
        """Return the values [height, width, channels] of `levels`."""
        black, step = self._get_level_scale()
        return _round_to_dtype(black + step * levels.movedim(0, 2).numpy(), self.values.dtype)


def _round_to_dtype(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind != "f":
        values = values.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)
