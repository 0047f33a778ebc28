"""One image of a file, as a reader returns it and as the rest of gan-train uses it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from gan_cli.config.domain_description import EIGHT_BIT_RANGE, DomainDescription
from gan_cli.images.formats import ORIENTATION_TAG
from gan_cli.images.value_range import ValueRange

TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)
# The axes that each EXIF orientation reverses, after any transposition.
FLIPPED_AXES = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}

Pixel = tuple[int, ...]


class PixelArray(NamedTuple):
    """The numbers of one upright image, in the dtype of its file.

    Attributes:
        values: An array [height, width, channels] of gray, RGB or other bands, and then any alpha.
        has_alpha: Whether the last channel is opacity, by which the others are not multiplied.
        icc_profile: The color profile of `values`.
        palette: The colors as uint8 [count, 3], if `values` are indices into them.
    """

    values: np.ndarray
    has_alpha: bool = False
    icc_profile: bytes | None = None
    palette: np.ndarray | None = None

    @property
    def colors(self) -> np.ndarray:
        """A view of the channels other than alpha."""
        return self.values[..., :-1] if self.has_alpha else self.values


class DecodedPage(NamedTuple):
    """One image of a file. TIFF and DICOM files can have several.

    Attributes:
        image: The page with 8 bits per channel. It is only a preview if `array` is set.
        reduced_size: The exact width and height of a JPEG that was decoded at reduced scale,
            without the padding in its last row and column.
        icc_profile: The color profile that has yet to be applied to `image`.
        value_ranges: The range of a high-bit-depth page without outliers; otherwise empty.
        source_dtype: The dtype of a high-bit-depth page; otherwise None.
        extremes: The range of a high-bit-depth page with its highlights, if data.rules is 3.
        array: The values of a page that `image` cannot represent, if data.rules is 3.
        palette_indices: The index of each color that a palette image uses.
        reduction: The factor by which the sides of a JPEG were reduced.
    """

    image: Image.Image
    reduced_size: tuple[float, ...] | None
    icc_profile: bytes | None
    value_ranges: list[ValueRange]
    source_dtype: np.dtype | None
    extremes: Sequence[ValueRange] = ()
    array: PixelArray | None = None
    palette_indices: Mapping[Pixel, int] | None = None
    reduction: int = 1

    @property
    def is_transposed(self) -> bool:
        """Whether the EXIF orientation swaps the width and the height."""
        return self.image.getexif().get(ORIENTATION_TAG) in TRANSPOSING_ORIENTATIONS

    @property
    def aspect_ratio(self) -> float:
        """The width divided by the height, after the EXIF orientation is applied."""
        stored_ratio = self.image.width / self.image.height
        return stored_ratio**-1 if self.is_transposed else stored_ratio

    @property
    def description(self) -> DomainDescription:
        """The page's own dtype and channels, with the range of its own values."""
        if self.array is None:
            has_alpha = self.image.mode in ("LA", "RGBA")
            color_channels = 1 if self.image.mode in ("L", "LA") else 3
            return DomainDescription(channels=color_channels + has_alpha, has_alpha=has_alpha)
        return DomainDescription(
            channels=self.array.values.shape[2],
            dtype=self.array.values.dtype.name,
            value_range=next(iter(self.extremes), EIGHT_BIT_RANGE),
            has_alpha=self.array.has_alpha,
        )


def apply_exif_orientation(image: Image.Image, exif: Image.Exif) -> Image.Image:
    """Return a copy of `image` that is rotated and flipped as `exif` specifies."""
    image = image.copy()  # the decoder of an open file still needs the original's `info`
    image.info = {}  # Pillow would serialize the other tags again, and fail on a corrupt one
    image.getexif()[ORIENTATION_TAG] = exif.get(ORIENTATION_TAG, 1)
    ImageOps.exif_transpose(image, in_place=True)
    return image


def orient_values(values: np.ndarray, orientation: int) -> np.ndarray:
    """Return a view of `values` [height, width, channels] with the EXIF `orientation` applied."""
    if orientation in TRANSPOSING_ORIENTATIONS:
        values = values.swapaxes(0, 1)
    return np.flip(values, FLIPPED_AXES.get(orientation, ()))


def invert_values(values: np.ndarray, bit_count: int) -> np.ndarray:
    """Return `values`, of `bit_count` significant bits, inverted elementwise in brightness."""
    if values.dtype.kind == "f":
        return 1 - values
    return ~values if values.dtype.kind == "i" else (2**bit_count - 1) - values
