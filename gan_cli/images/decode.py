"""Decoding of an image file to upright pixels, at its own size or at the training size."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO, Self

import numpy as np
from PIL import Image, ImageColor

from gan_cli.config.domain_description import DomainDescription
from gan_cli.config.field_types import LATEST_DATA_RULES
from gan_cli.images.color_profiles import convert_color_image, convert_gray_image
from gan_cli.images.formats import EXTENSIONS_BY_RULES, MAX_IMAGE_PIXELS
from gan_cli.images.legacy_readers import read_legacy_pages
from gan_cli.images.page import DecodedPage, PixelArray, apply_exif_orientation
from gan_cli.images.page_traits import PageTraits, measure_traits
from gan_cli.images.readers import get_black_and_white, read_pages
from gan_cli.images.storage_format import (
    GRAY_OR_RGB,
    Region,
    convert_labels,
    convert_quantities,
    get_storage_dtype,
    pad_image,
)
from gan_cli.images.value_range import ValueRange
from gan_cli.utils.size import Size

MODE_BY_CHANNEL_COUNT = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


@dataclass(frozen=True)
class DecodeOptions:
    """The settings that determine which image files are read, and the pixels that they produce.

    Attributes:
        size: The size of the output.
        channels: The channels of the output if there is no `description`: 1 for grayscale, 3 for
            RGB, and one more for alpha. With 0, the cache stores only the traits of each page.
        fit: "crop", "pad" or "stretch", for an image whose aspect ratio differs from `size`.
        background: The color of padding and behind transparent pixels.
        value_range: The black and white levels of high-bit-depth images. With None, each image
            uses the range of its dtype.
        include_generated: Whether to read files that gan-train wrote.
        test_split: Whether to read a directory's test split instead of its other files.
        rules: The value of data.rules.
        description: The format of the output. With None, it has 8 bits, and loading a directory
            infers the description if `keeps_precision`.
        infers_size: Whether that inference reduces `size` to that of the files.
        infers_channels: Whether that inference replaces `channels` by those of the files.
        max_pixels: The area above which a page raises ImageTooLargeError before it is decoded.
    """

    size: Size
    channels: int = 3
    fit: str = "crop"
    background: str = "white"
    value_range: ValueRange | None = None
    include_generated: bool = False
    test_split: bool = False
    rules: int = LATEST_DATA_RULES
    description: DomainDescription | None = None
    infers_size: bool = False
    infers_channels: bool = False
    max_pixels: int = MAX_IMAGE_PIXELS

    @property
    def is_legacy(self) -> bool:
        """Whether files are read as version 0.1.0 read them."""
        return self.rules == 1

    @property
    def keeps_precision(self) -> bool:
        """Whether pages keep their bit depth and all their channels."""
        return self.rules >= 3

    @property
    def extensions(self) -> tuple[str, ...]:
        """The extensions of the files to read."""
        return EXTENSIONS_BY_RULES[self.rules]

    @property
    def storage_dtype(self) -> np.dtype:
        """The dtype of the result of `fit_page`."""
        return get_storage_dtype(self.description)

    @property
    def storage_shape(self) -> tuple[int, int, int]:
        """The height, width and channels of the result of `fit_page`."""
        description = self._output_description
        return *self.size, 1 if description.is_label_map else description.channels

    @property
    def _output_description(self) -> DomainDescription:
        has_alpha = self.channels in (2, 4)
        return self.description or DomainDescription(channels=self.channels, has_alpha=has_alpha)

    def with_description(self, description: DomainDescription) -> Self:
        """Return the options that read any file in the format of `description`."""
        has_range = description.dtype != "uint8" and not description.is_label_map
        return replace(
            self,
            description=description,
            channels=description.channels,
            value_range=description.value_range if has_range else None,
            infers_size=False,
            infers_channels=False,
        )

    def with_value_range(self, value_range: ValueRange) -> Self:
        """Return the options in which high-bit-depth files have the levels `value_range`."""
        description = self.description
        if description and not description.is_label_map:
            description = replace(description, value_range=value_range)
        return replace(self, value_range=value_range, description=description)

    def decode_pages(self, file: IO[bytes], full_resolution: bool = False) -> Iterator[DecodedPage]:
        """Yield each page of `file`, except for thumbnails and masks.

        Unless `full_resolution` is set, a JPEG may be decoded at a reduced scale that suffices for
        `size`. A truncated or invalid file raises the decoder's exception.
        """
        min_side = None
        if not full_resolution and self._has_pillow_mode:
            min_side = 2 * max(self.size)  # leaves enough pixels for antialiasing
        if self.keeps_precision:
            return read_pages(file, self.value_range, min_side, self.max_pixels)
        return read_legacy_pages(file, self.value_range, min_side, self.max_pixels, self.rules)

    def measure_traits(self, page: DecodedPage) -> PageTraits:
        """Return the properties of `page` from which a description is inferred."""
        return measure_traits(page)

    def fit_page(self, page: DecodedPage) -> np.ndarray:
        """Return `page` upright, in sRGB and fitted to `size`, as an array of `storage_shape`."""
        if self._requires_arrays(page):
            array = self._get_array(page)
            height, width, _ = array.values.shape
            stored = self._convert_array(page, array, self._get_region(width, height, self.size))
            return self.pad_storage(stored, self.size)
        image = apply_exif_orientation(self._resize_page(page), page.image.getexif())
        image = self._convert_to_srgb(image, page.icc_profile)
        image = self.composite_on_canvas(image, self.size.width, self.size.height)
        return np.asarray(image).reshape(*self.size, -1)

    def render_storage(self, page: DecodedPage, size: Size | None = None) -> np.ndarray:
        """Return all of `page` like `fit_page`, but resized to `size` or at its original size.

        Raises:
            ValueError: If the page's channels cannot be converted to those of `description`.
        """
        if self._requires_arrays(page):
            array = self._get_array(page)
            height, width, _ = array.values.shape
            region = Region((0, 0, width, height), size or Size(height, width))
            return self._convert_array(page, array, region)
        image = self.render_full_size(page)
        if size:
            resampling = self.select_resampling(image)
            image = image.resize((size.width, size.height), resampling, reducing_gap=3.0)
        return np.atleast_3d(np.array(image))

    def pad_storage(self, stored: np.ndarray, size: Size) -> np.ndarray:
        """Center `stored`, [height, width, channels] in the storage format, on a `size` canvas."""
        return pad_image(stored, size, self._output_description, self.background)

    def get_file_values(self, page: DecodedPage) -> np.ndarray:
        """Return `page` upright and in sRGB, as [height, width, channels] in its own dtype."""
        if page.array:
            return page.array.values
        image = self._render_upright(page)
        return np.atleast_3d(np.array(image.convert("RGB") if image.mode == "CMYK" else image))

    def render_full_size(self, page: DecodedPage) -> Image.Image:
        """Return `page` at its own size in 8 bits, oriented and colored as by `fit_page`."""
        image = self._render_upright(page)
        return self.composite_on_canvas(image, image.width, image.height)

    def get_scaled_size(self, width: float, height: float) -> tuple[int, int]:
        """Return the (width, height) of an uncropped image at the scale that `fit_page` applies."""
        if self.fit == "stretch":
            return self.size.width, self.size.height
        x_scale = self.size.width / width
        y_scale = self.size.height / height
        scale = max(x_scale, y_scale) if self.fit == "crop" else min(x_scale, y_scale)
        return max(1, round(width * scale)), max(1, round(height * scale))

    def select_resampling(self, image: Image.Image) -> Image.Resampling:
        """Return the filter with which `image` is resized."""
        return Image.Resampling.BICUBIC

    def composite_on_canvas(self, image: Image.Image, width: int, height: int) -> Image.Image:
        """Center `image` on a canvas of `background` color, and convert it to gray or RGB.

        If the output has alpha, the canvas is transparent.
        """
        description = self._output_description
        color = ImageColor.getrgb(self.background)[:3]
        alpha = 0 if description.has_alpha else 255
        canvas = Image.new("RGBA", (width, height), (*color, alpha))
        top_left = ((width - image.width) // 2, (height - image.height) // 2)
        canvas.alpha_composite(image.convert("RGBA"), top_left)
        color_channels = 1 if description.color_channels == 1 else 3
        return canvas.convert(MODE_BY_CHANNEL_COUNT[color_channels + description.has_alpha])

    @property
    def _has_pillow_mode(self) -> bool:
        """Whether the output is 8-bit gray or RGB, with or without alpha."""
        if self.description is None:
            return True
        return self.description.is_eight_bit and self.description.color_channels in GRAY_OR_RGB

    def _requires_arrays(self, page: DecodedPage) -> bool:
        """Return whether Pillow's 8-bit modes cannot represent `page` or the output."""
        return self.description is not None and not (self._has_pillow_mode and page.array is None)

    def _get_array(self, page: DecodedPage) -> PixelArray:
        """Return the upright values of `page`, ignoring its color profile for a label map."""
        if self._output_description.is_label_map:
            page = page._replace(icc_profile=None)
        return PixelArray(self.get_file_values(page), page.description.has_alpha)

    def _convert_array(self, page: DecodedPage, array: PixelArray, region: Region) -> np.ndarray:
        description = self._output_description
        if description.is_label_map:
            return convert_labels(array, region, description)
        value_range = get_black_and_white(array, self.value_range)
        resampling = self.select_resampling(page.image)
        return convert_quantities(
            array, value_range, region, resampling, description, self.background
        )

    def _render_upright(self, page: DecodedPage) -> Image.Image:
        image = apply_exif_orientation(page.image, page.image.getexif())
        return self._convert_to_srgb(image, page.icc_profile)

    def _convert_to_srgb(self, image: Image.Image, icc_profile: bytes | None) -> Image.Image:
        if self.keeps_precision:
            image = convert_gray_image(image, icc_profile)
        return convert_color_image(image, icc_profile)

    def _get_region(self, width: float, height: float, size: Size) -> Region:
        """Return the part of an image that `fit` retains, and its size within `size`."""
        crop_width = width
        crop_height = height
        if self.fit == "crop":
            crop_width = min(width, height * size.width / size.height)
            crop_height = min(height, width * size.height / size.width)
        crop_box = (
            (width - crop_width) / 2,
            (height - crop_height) / 2,
            (width + crop_width) / 2,
            (height + crop_height) / 2,
        )
        sized_options = replace(self, size=size)
        output_width, output_height = sized_options.get_scaled_size(crop_width, crop_height)
        return Region(crop_box, Size(output_height, output_width))

    def _resize_page(self, page: DecodedPage) -> Image.Image:
        """Crop and resize `page` in its stored orientation.

        The crop is centered, so it can precede the rotation, which then moves far fewer pixels.
        """
        size = Size(self.size.width, self.size.height) if page.is_transposed else self.size
        width, height = page.reduced_size or page.image.size
        region = self._get_region(width, height, size)
        output_size = (region.size.width, region.size.height)
        # Pillow premultiplies by alpha, so the colors of transparent pixels do not bleed.
        resampling = self.select_resampling(page.image)
        return page.image.resize(output_size, resampling, region.box, reducing_gap=3.0)
