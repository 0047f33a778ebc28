"""Decoding of one domain of paired images, which may be half of a file or a label map."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from PIL import Image

from gan_cli.config.domain_description import MAX_CLASS_COUNT
from gan_cli.images.decode import DecodeOptions
from gan_cli.images.page import DecodedPage, apply_exif_orientation
from gan_cli.images.page_traits import PageTraits, add_label_traits, detect_label_map
from gan_cli.images.readers import create_array_page

MAX_DETECTED_CLASS_COUNT = 64  # in one image; more values are taken for a quantity such as depth


@dataclass(frozen=True)
class PairDecodeOptions(DecodeOptions):
    """The decode options of either the inputs or the targets of a paired dataset.

    Attributes:
        half: 0 for the left half of a side-by-side file, 1 for the right, or None for all of it.
        is_label_map: Whether the images are label maps. With None, it is detected: for the whole
            domain if `rules` is 3, and otherwise for each image.
    """

    half: int | None = None
    is_label_map: bool | None = None

    def decode_pages(self, file: IO[bytes], full_resolution: bool = False) -> Iterator[DecodedPage]:
        """Yield each page of `file`, cropped to `half` if that is set."""
        if self.half is None:
            yield from super().decode_pages(file, full_resolution)
            return
        for page in super().decode_pages(file, full_resolution=True):
            image = apply_exif_orientation(page.image, page.image.getexif())
            half_width = image.width // 2  # the middle column of an odd width is a divider
            left = self.half * (image.width - half_width)
            if page.array:  # each half has its own value range
                values = page.array.values[:, left : left + half_width]
                yield create_array_page(page.array._replace(values=values), self.value_range)
                continue
            half_image = image.crop((left, 0, left + half_width, image.height))
            half_image.format = page.image.format
            yield page._replace(image=half_image)

    def measure_traits(self, page: DecodedPage) -> PageTraits:
        """Return the traits of `page`, including those of a label map."""
        max_class_count = MAX_CLASS_COUNT if self.is_label_map else MAX_DETECTED_CLASS_COUNT
        traits = super().measure_traits(page)
        return add_label_traits(traits, page, max_class_count, self.size.resolution)

    def select_resampling(self, image: Image.Image) -> Image.Resampling:
        """Return nearest-neighbor resampling for a label map, and the default filter otherwise.

        Interpolating between the colors of two labels would produce a wrong or invalid label.
        """
        is_label_map = self.is_label_map
        if is_label_map is None and not self.keeps_precision:
            is_label_map = detect_label_map(image, self.size.resolution)
        return Image.Resampling.NEAREST if is_label_map else super().select_resampling(image)
