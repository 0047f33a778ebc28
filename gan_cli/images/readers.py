"""Reading of the pages of an image file, with the library that its content calls for."""

from collections.abc import Iterator
from typing import IO

import numpy as np
from PIL import Image

from gan_cli.config.domain_description import EIGHT_BIT_RANGE, DomainDescription
from gan_cli.images import dicom, tiff
from gan_cli.images.bit_depth import read_high_depth_values
from gan_cli.images.color_profiles import convert_colors
from gan_cli.images.formats import ORIENTATION_TAG, PILLOW_FORMATS, check_pixel_count
from gan_cli.images.page import DecodedPage, PixelArray, orient_values
from gan_cli.images.storage_format import GRAY_OR_RGB, Region, convert_quantities
from gan_cli.images.value_range import ValueRange, measure_extremes, measure_value_range
from gan_cli.utils.size import Size

PNG_BIT_DEPTH_OFFSET = 24  # in the header that every PNG file starts with


def read_pages(
    file: IO[bytes], value_range: ValueRange | None, min_side: int | None, max_pixels: int
) -> Iterator[DecodedPage]:
    """Yield each page of `file` at its full bit depth.

    Args:
        file: The file, whose format is detected from its content.
        value_range: The black and white levels of the 8-bit previews of high-bit-depth pages.
        min_side: A JPEG may be decoded at a reduced scale that retains this many pixels a side.
        max_pixels: The area above which a page raises ImageTooLargeError before it is decoded.
    """
    file.seek(0)
    header = file.read(dicom.HEADER_BYTES)
    file.seek(0)
    if dicom.is_dicom(header):  # this comes first, since its preamble may be a TIFF header
        arrays = dicom.read_dicom(file, max_pixels)
    elif tiff.is_tiff(header):
        arrays = tiff.read_tiff(file, max_pixels)
    else:
        yield _read_with_pillow(file, value_range, min_side, max_pixels)
        return
    for array in arrays:
        yield create_array_page(array, value_range)


def create_array_page(array: PixelArray, value_range: ValueRange | None) -> DecodedPage:
    """Return `array` as a page. Unless 8-bit gray or RGB, it gets a preview in `value_range`."""
    values = array.values
    is_eight_bit = values.dtype == np.uint8
    is_displayable = array.colors.shape[2] in GRAY_OR_RGB
    if is_eight_bit and is_displayable:
        image = _to_image(values)
        if array.palette is not None:
            image.putpalette(array.palette.tobytes())
        return create_eight_bit_page(image, array.icc_profile)

    if is_displayable and array.icc_profile:
        colors = convert_colors(array.colors, array.icc_profile)
        array = array._replace(values=np.dstack([colors, values[..., colors.shape[2] :]]))
    array = array._replace(icc_profile=None)
    page = DecodedPage(
        image=_render_preview(array, get_black_and_white(array, value_range)),
        reduced_size=None,
        icc_profile=None,
        value_ranges=[],
        source_dtype=None,
        array=array,
    )
    if is_eight_bit:
        return page
    value_ranges = measure_value_range(array.colors)
    extremes = measure_extremes(array.colors)
    return page._replace(
        value_ranges=value_ranges or extremes,
        source_dtype=values.dtype,
        extremes=extremes or value_ranges,
    )


def get_black_and_white(array: PixelArray, value_range: ValueRange | None) -> ValueRange:
    """Return the black and white levels of `array`: `value_range`, or a default for its dtype.

    An 8-bit array always has the range 0 to 255.
    """
    dtype = array.values.dtype
    if dtype == np.uint8:
        return EIGHT_BIT_RANGE
    if value_range:
        return value_range
    if dtype.kind == "f":
        return EIGHT_BIT_RANGE if (array.colors > 1).any() else (0, 1)
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def create_eight_bit_page(image: Image.Image, icc_profile: bytes | None) -> DecodedPage:
    """Load `image` in mode L, RGB or CMYK, or in LA or RGBA if it has transparency."""
    image.load()
    palette_indices = None
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode in ("1", "L", "LA") else "RGBA")
    elif image.mode not in ("L", "RGB", "CMYK"):
        if image.mode == "P":
            palette_indices = _map_used_colors(image)
        image = image.convert("L" if image.mode == "1" else "RGB")
    return DecodedPage(image, None, icc_profile, [], None, palette_indices=palette_indices)


def read_eight_bit_page(image: Image.Image, file: IO[bytes], min_side: int | None) -> DecodedPage:
    """Decode the 8-bit `image`, which was opened from `file`.

    With `min_side`, a JPEG is decoded at 1/2, 1/4 or 1/8 scale if its sides remain that long.
    """
    original_width = image.width
    draft = image.draft(None, (min_side, min_side)) if min_side else None
    transparency = image.info.get("transparency")  # a palette's alphas, or one transparent color
    if image.format == "PNG" and image.mode in ("L", "RGB") and transparency is not None:
        image.info["transparency"] = _scale_transparent_color(transparency, file)
    page = create_eight_bit_page(image, image.info.get("icc_profile"))
    if draft is None or image.width == original_width:
        return page
    _, (_, _, width, height) = draft
    return page._replace(reduced_size=(width, height), reduction=round(original_width / width))


def _read_with_pillow(
    file: IO[bytes], value_range: ValueRange | None, min_side: int | None, max_pixels: int
) -> DecodedPage:
    image = Image.open(file, formats=PILLOW_FORMATS)
    check_pixel_count(image.width, image.height, max_pixels)
    is_gray_with_alpha = any(tile.args == "LA;16B" for tile in getattr(image, "tile", []))
    values = read_high_depth_values(image, file, lambda: Image.open(file, formats=PILLOW_FORMATS))
    if values is None:
        return read_eight_bit_page(image, file, min_side)

    # Pillow widens 16-bit PGM files to int32. Its other formats have at most 16-bit integers.
    values = np.atleast_3d(values).astype(np.float32 if image.mode == "F" else np.uint16)
    if is_gray_with_alpha:
        values = values[..., [0, 3]]
    transparent_color = image.info.get("transparency")
    if transparent_color is not None:
        is_opaque = (values != transparent_color).any(2)
        values = np.dstack([values, is_opaque * np.uint16(np.iinfo(np.uint16).max)])
    array = PixelArray(
        values=orient_values(values, image.getexif().get(ORIENTATION_TAG, 1)),
        has_alpha=values.shape[2] in (2, 4),
        icc_profile=image.info.get("icc_profile"),
    )
    return create_array_page(array, value_range)


def _render_preview(array: PixelArray, value_range: ValueRange) -> Image.Image:
    """Return an 8-bit image of the first 3 bands of `array`, or else the first, and any alpha."""
    height, width, channels = array.values.shape
    channel_indices = [0, 1, 2] if array.colors.shape[2] >= 3 else [0]
    if array.has_alpha:
        channel_indices.append(channels - 1)
    preview = convert_quantities(
        array._replace(values=array.values[..., channel_indices]),
        value_range,
        Region((0, 0, width, height), Size(height, width)),
        Image.Resampling.NEAREST,
        DomainDescription(channels=len(channel_indices), has_alpha=array.has_alpha),
        background="black",
    )
    return _to_image(preview)


def _to_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _map_used_colors(image: Image.Image) -> dict[tuple[int, ...], int]:
    """Return the index of each RGB color that the palette `image` uses."""
    indices = np.flatnonzero(image.histogram())
    palette = np.zeros(3 * 256, int)  # an index beyond the palette is black
    colors = image.getpalette() or []
    palette[: len(colors)] = colors
    used_colors = palette.reshape(-1, 3)[indices].tolist()
    return {tuple(color): int(index) for color, index in zip(used_colors, indices, strict=True)}


def _scale_transparent_color(
    color: int | tuple[int, ...], file: IO[bytes]
) -> int | tuple[int, ...]:
    """Scale a PNG file's transparent color to 8 bits, as Pillow does only for its pixels."""
    file.seek(PNG_BIT_DEPTH_OFFSET)
    bit_depth = file.read(1)[0]
    if isinstance(color, int):
        return color * 255 // (2**bit_depth - 1) if color < 2**bit_depth else color
    return tuple(value >> (bit_depth - 8) for value in color)
