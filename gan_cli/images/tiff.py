"""Reading of TIFF files, in any layout, dtype and compression that tifffile supports."""

import logging
import math
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from PIL import Image

from gan_cli.config.field_types import IMAGE_SIDE_RANGE
from gan_cli.images.color_profiles import convert_colors
from gan_cli.images.formats import ORIENTATION_TAG, check_pixel_count
from gan_cli.images.network_values import get_opaque_value
from gan_cli.images.page import PixelArray, invert_values, orient_values

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # the last two are BigTIFF
CHANNEL_AXES = "CS"  # tifffile's codes for channels that are separate pages, and for samples
MAX_IN_MEMORY_BYTES = 2**28  # a larger stack is memory-mapped

# tifffile warns about each invalid private tag, none of which affects the pixels.
logging.getLogger("tifffile").addFilter(lambda record: record.levelno > logging.WARNING)


def is_tiff(header: bytes) -> bool:
    """Return whether a file that starts with `header` is a TIFF file."""
    return header.startswith(SIGNATURES)


def read_tiff(file: IO[bytes], max_pixels: int) -> Iterator[PixelArray]:
    """Yield each image of `file`, except for thumbnails and masks.

    Pages that ImageJ or OME metadata declares to be channels are combined into one image.
    """
    import tifffile

    # These options keep tifffile from opening the other files of a microscope's acquisition.
    with tifffile.TiffFile(
        file, name="image.tif", _multifile=False, is_mmstack=False, is_ndtiff=False
    ) as tiff:
        for stack in _list_stacks(tiff):
            tags = stack.keyframe
            check_pixel_count(tags.imagewidth, tags.imagelength, max_pixels)
            output = "memmap" if stack.nbytes > MAX_IN_MEMORY_BYTES else None
            values = stack.asarray(out=output, maxworkers=1)
            for image_values in _split_stack(values, stack.axes):
                upright = orient_values(image_values, tags.tags.valueof(ORIENTATION_TAG, 1))
                yield _interpret_samples(upright, tags)


def _list_stacks(tiff: Any) -> list[Any]:
    """Return the series of `tiff` if metadata describes their axes, and otherwise its pages.

    Without metadata, tifffile groups pages by shape, which would change their order.
    """
    stacks = list(tiff.series)
    if not all(
        series.kind not in ("generic", "uniform") and {"Y", "X"} <= set(series.axes)
        for series in stacks
    ):
        stacks = [page.aspage() for page in tiff.pages]
    if not stacks:
        raise ValueError("the TIFF file has no image")
    full_size_stacks = [
        stack for stack in stacks if not (stack.keyframe.is_reduced or stack.keyframe.is_mask)
    ]
    return full_size_stacks or stacks[:1]


def _split_stack(values: np.ndarray, axes: str) -> Iterator[np.ndarray]:
    """Yield each image [height, width, channels] in `values`, whose axes have tifffile's codes."""
    if axes == "QYX" and values.shape[2] < IMAGE_SIDE_RANGE[0] <= min(values.shape[:2]):
        axes = "YXS"  # tifffile.imwrite stores a channels-last array as one narrow page per row
    channel_axes = [index for index, code in enumerate(axes) if code in CHANNEL_AXES]
    image_axes = [axes.index("Y"), axes.index("X"), *channel_axes]
    stack = np.moveaxis(values, image_axes, range(-len(image_axes), 0))
    for index in np.ndindex(stack.shape[: -len(image_axes)]):
        height, width, *channel_counts = stack[index].shape
        yield np.asarray(stack[index]).reshape(height, width, math.prod(channel_counts))


def _interpret_samples(values: np.ndarray, tags: Any) -> PixelArray:
    """Convert `values`, [H, W, samples], to gray, RGB or bands, as the page `tags` declares."""
    if values.dtype.kind not in "biuf":
        raise ValueError(f"TIFF samples of type {values.dtype} are not supported")
    photometric = getattr(tags.photometric, "name", "MINISBLACK")
    if photometric == "PALETTE" and values.shape[2] == 1:
        return _apply_color_map(values, tags)
    bit_count = tags.bitspersample if isinstance(tags.bitspersample, int) else 8
    if bit_count < 8:
        values = (values.astype(np.uint16) * 255 // (2**bit_count - 1)).astype(np.uint8)
        bit_count = 8

    colors, alpha = _split_alpha(values, tags)
    icc_profile = tags.iccprofile
    if photometric == "MINISWHITE":
        colors = invert_values(colors, bit_count)
    elif photometric == "SEPARATED" and colors.shape[2] == 4:
        colors = _convert_cmyk(colors, icc_profile)
        icc_profile = None
    elif photometric == "CIELAB" or (photometric == "YCBCR" and not _is_jpeg(tags)):
        colors = _convert_with_pillow(colors, "LAB" if photometric == "CIELAB" else "YCbCr")
    if alpha is None:
        return PixelArray(colors, icc_profile=icc_profile)
    return PixelArray(np.dstack([colors, alpha]), has_alpha=True, icc_profile=icc_profile)


def _is_jpeg(tags: Any) -> bool:
    """Return whether the page has a JPEG compression, whose decoder converts YCbCr to RGB."""
    return "JPEG" in tags.compression.name


def _apply_color_map(indices: np.ndarray, tags: Any) -> PixelArray:
    color_map = tags.colormap.T
    if color_map.max() > 255:  # some programs write 8-bit colors, against the specification
        color_map = color_map >> 8
    palette = color_map.astype(np.uint8)
    if len(palette) > 256:
        return PixelArray(palette[indices[..., 0]], icc_profile=tags.iccprofile)
    return PixelArray(indices.astype(np.uint8), icc_profile=tags.iccprofile, palette=palette)


def _split_alpha(values: np.ndarray, tags: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """Split `values`, [H, W, C], into unpremultiplied colors and alpha, [H, W, 1] or None.

    An extra sample of the type "unspecified", such as near infrared, is not alpha.
    """
    from tifffile import EXTRASAMPLE, PHOTOMETRIC

    channels = values.shape[2]
    sample_types = tags.extrasamples
    if not sample_types and tags.photometric == PHOTOMETRIC.RGB and tags.samplesperpixel == 4:
        sample_types = (EXTRASAMPLE.UNASSALPHA,)
    for index, sample_type in enumerate(sample_types, channels - len(sample_types)):
        if sample_type == EXTRASAMPLE.UNSPECIFIED or index < 1:
            continue
        alpha = values[..., index : index + 1]
        colors = np.delete(values, index, axis=2)
        if sample_type == EXTRASAMPLE.ASSOCALPHA:
            opaque = get_opaque_value(values.dtype)
            colors = _cast(colors * (opaque / np.where(alpha > 0, alpha, opaque)), values.dtype)
        return colors, alpha
    return values, None


def _convert_cmyk(inks: np.ndarray, icc_profile: bytes | None) -> np.ndarray:
    converted = convert_colors(inks, icc_profile)
    if converted.shape[2] == 3:
        return converted
    white = get_opaque_value(inks.dtype)
    return _cast((white - inks[..., :3]) * (1 - inks[..., 3:] / white), inks.dtype)


def _convert_with_pillow(colors: np.ndarray, mode: str) -> np.ndarray:
    """Convert 8-bit `colors`, [height, width, 3], from the Pillow `mode` to RGB."""
    height, width, channels = colors.shape
    if colors.itemsize != 1 or channels != 3:
        raise ValueError(f"{mode} TIFF files are supported only with three 8-bit channels")
    return np.asarray(Image.frombytes(mode, (width, height), colors.tobytes()).convert("RGB"))


def _cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind != "f":
        values = values.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)
