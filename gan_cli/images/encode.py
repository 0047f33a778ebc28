"""The one encoder of the image files that gan-sample, gan-edit and gan-studio write.

It takes only pixels and their description, so no metadata of an input reaches an output.
"""

from collections.abc import Sequence
from typing import IO, Any

import numpy as np
from PIL import Image

from gan_cli.config.domain_description import MAX_CLASS_COUNT, DomainDescription
from gan_cli.images.conversion import pixels_to_image
from gan_cli.images.formats import IMAGE_EXTENSIONS
from gan_cli.images.marker import GENERATED_MARKER, append_marker, save_with_marker
from gan_cli.images.raster import Raster

LOSSY_FORMATS = ("JPEG", "WEBP", "AVIF", "HEIF")
OPAQUE_FORMATS = ("JPEG", "PPM", "BMP", "DIB")
UNMARKABLE_FORMATS = ("XBM", "PCX", "ICO", "MPO")  # these cannot hold the generated-file marker
MAX_CLASSIC_TIFF_BYTES = 2**32 - 2**25  # a larger file must be a BigTIFF


def get_writable_format(extension: str) -> str | None:
    """Return Pillow's name of the format of `extension`, or None if gan-train cannot write it."""
    extension = extension.lower()
    image_format = Image.registered_extensions().get(extension)
    is_writable = image_format in Image.SAVE and image_format not in UNMARKABLE_FORMATS
    return image_format if is_writable and extension in IMAGE_EXTENSIONS else None


def can_store(extension: str, description: DomainDescription, page_count: int = 1) -> bool:
    """Return whether format `extension` can store `page_count` pages of `description`."""
    image_format = get_writable_format(extension)
    if image_format == "TIFF":
        return True
    if image_format is None or page_count > 1:
        return False
    if description.is_label_map:
        has_png_type = description.dtype in ("uint8", "uint16") and description.channels <= 4
        return image_format == "PNG" and has_png_type
    if description.is_multiband or (description.has_alpha and image_format in OPAQUE_FORMATS):
        return False
    is_plain_gray = description.channels == 1
    if extension.lower() == ".pfm":
        return description.dtype == "float32" and is_plain_gray
    if description.dtype == "uint16":
        return image_format in ("PNG", "PPM") or (image_format == "JPEG2000" and is_plain_gray)
    return description.dtype == "uint8"


def get_lossless_extension(description: DomainDescription, page_count: int = 1) -> str:
    """Return ".png" if that format can store such an image, and otherwise ".tif"."""
    return ".png" if can_store(".png", description, page_count) else ".tif"


def render_for_format(raster: Raster, extension: str, background: str = "white") -> Raster:
    """Return `raster` if the format of `extension` can store it, and else an 8-bit rendering.

    In a format without alpha, the rendering is composited on `background`.
    """
    if can_store(extension, raster.description):
        return raster
    image = raster.to_image()
    if image.has_transparency_data and get_writable_format(extension) in OPAQUE_FORMATS:
        canvas = Image.new("RGB", image.size, background).convert("RGBA")
        image = Image.alpha_composite(canvas, image.convert("RGBA")).convert("RGB")
    return Raster.from_image(image)


def encode_pages(
    pages: Sequence[Raster], file: IO[bytes], extension: str, **save_options: Any
) -> None:
    """Write `pages` to `file` with the marker, in a format for which `can_store` is true.

    `save_options` are passed to `Image.save` if Pillow encodes the format.
    """
    image_format = get_writable_format(extension)
    assert image_format
    if image_format == "TIFF":
        _write_tiff(pages, file)
        return
    (page,) = pages
    values = _get_stored_values(page)
    if values.dtype == np.uint16 and values.shape[2] > 1:  # Pillow has no mode for these
        write_function = _write_16_bit_ppm if image_format == "PPM" else _write_16_bit_png
        write_function(values, file)
        append_marker(file)
        return

    image = pixels_to_image(values)
    if page.description.palette_indices:
        image.putpalette(_create_palette(page.description).tobytes())
    if image_format in ("QOI", "SGI") and image.mode == "LA":
        image = image.convert("RGBA")
    if image_format == "QOI" and image.mode == "L":
        image = image.convert("RGB")
    if image_format in LOSSY_FORMATS:
        save_options["quality"] = 95
    if image_format == "JPEG":
        save_options["subsampling"] = 0  # 4:4:4, which stores chroma at full resolution
    save_with_marker(image, file, image_format, **save_options)


def _get_stored_values(page: Raster) -> np.ndarray:
    """Return [height, width, channels] to store, with class indices mapped to file values."""
    description = page.description
    if description.palette_indices:
        return np.array(description.palette_indices, np.uint8)[page.values]
    if description.is_label_map:
        return np.array(description.class_values, description.dtype)[page.values[..., 0]]
    return page.values


def _create_palette(description: DomainDescription) -> np.ndarray:
    """Return uint8 [256, 3] with each class's color at its palette index."""
    palette = np.zeros((MAX_CLASS_COUNT, 3), np.uint8)
    palette[list(description.palette_indices)] = np.array(description.class_values)[:, :3]
    return palette


def _write_tiff(pages: Sequence[Raster], file: IO[bytes]) -> None:
    import tifffile

    is_large = sum(_get_stored_values(page).nbytes for page in pages) > MAX_CLASSIC_TIFF_BYTES
    with tifffile.TiffWriter(file, bigtiff=is_large) as writer:
        for page in pages:
            values = _get_stored_values(page)
            writer.write(
                values[..., 0] if values.shape[2] == 1 else values,
                software=GENERATED_MARKER,
                metadata=None,
                **_get_tiff_layout(page.description),
            )


def _get_tiff_layout(description: DomainDescription) -> dict[str, Any]:
    """Return the arguments of `TiffWriter.write` that declare what each channel is."""
    if description.palette_indices:
        colormap = 257 * _create_palette(description).T.astype(np.uint16)
        return {"photometric": "palette", "colormap": colormap}
    if description.channels == 1:
        return {"photometric": "minisblack"}
    is_rgb = description.color_channels == 3
    extra_samples = [] if is_rgb else ["unspecified"] * (description.color_channels - 1)
    if description.has_alpha:
        extra_samples.append("unassalpha")
    return {
        "photometric": "rgb" if is_rgb else "minisblack",
        "planarconfig": "contig",
        "extrasamples": extra_samples or None,
    }


def _write_16_bit_ppm(values: np.ndarray, file: IO[bytes]) -> None:
    height, width, _ = values.shape
    file.write(f"P6 {width} {height} 65535\n".encode())
    file.write(values.astype(">u2").tobytes())


def _write_16_bit_png(values: np.ndarray, file: IO[bytes]) -> None:
    import png

    height, width, channels = values.shape
    writer = png.Writer(width, height, greyscale=channels == 2, alpha=channels != 3, bitdepth=16)
    writer.write_packed(file, (row.astype(">u2").tobytes() for row in values))
