"""The image file formats and sizes that gan-train decodes."""

import contextlib
from collections.abc import Iterator

import pillow_heif
from PIL import Image

# The legacy lists apply when data.rules is 1.
LEGACY_IMAGE_EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif"),
    *(".heic", ".heif", ".bmp", ".gif", ".tif", ".tiff"),
)
PILLOW_EXTENSIONS = (
    *LEGACY_IMAGE_EXTENSIONS,
    *(".ppm", ".pgm", ".pbm", ".pnm", ".pfm", ".jp2", ".j2k", ".jpx", ".jpf", ".tga", ".pcx"),
    *(".qoi", ".psd", ".ico", ".dds", ".sgi", ".ras", ".dib", ".apng", ".mpo", ".hif"),
    *(".xbm", ".xpm"),
)
DICOM_EXTENSIONS = (".dcm", ".dicom", ".ima")
IMAGE_EXTENSIONS = (*PILLOW_EXTENSIONS, *DICOM_EXTENSIONS)
EXTENSIONS_BY_RULES = {1: LEGACY_IMAGE_EXTENSIONS, 2: PILLOW_EXTENSIONS, 3: IMAGE_EXTENSIONS}
# The formats that Pillow may detect, regardless of a file's extension. EPS is excluded, because
# Pillow would run Ghostscript on the file.
LEGACY_IMAGE_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "BMP", "GIF", "TIFF")
IMAGE_FORMATS = (
    *LEGACY_IMAGE_FORMATS,
    *("PPM", "JPEG2000", "PCX", "QOI", "PSD", "DDS", "SGI", "SUN", "DIB", "XBM", "XPM"),
    *("ICO", "TGA"),
)
# When data.rules is 3, tifffile reads every TIFF file.
PILLOW_FORMATS = tuple(name for name in IMAGE_FORMATS if name != "TIFF")
MAX_IMAGE_PIXELS = 300_000_000
ORIENTATION_TAG = 0x0112  # in EXIF and TIFF

pillow_heif.register_heif_opener()


class ImageTooLargeError(ValueError, Image.DecompressionBombError):
    """The header of an image declares more pixels than may be decoded."""


def check_pixel_count(width: int, height: int, max_pixels: int) -> None:
    """Raise ImageTooLargeError if an image of `width` and `height` exceeds `max_pixels`."""
    if width * height > max_pixels:
        raise ImageTooLargeError(f"{width}x{height} is over {max_pixels // 10**6} megapixels")


@contextlib.contextmanager
def allow_large_images() -> Iterator[None]:
    """Raise Pillow's decompression bomb limit to MAX_IMAGE_PIXELS within the context.

    The limit is global to the process, so it is restored afterwards.
    """
    previous_limit = Image.MAX_IMAGE_PIXELS
    Image.MAX_IMAGE_PIXELS = MAX_IMAGE_PIXELS
    try:
        yield
    finally:
        Image.MAX_IMAGE_PIXELS = previous_limit
