"""The interface of a studio backend, and the encoding of the images that it receives and sends."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from gan_cli.images.decode import DecodeOptions
from gan_cli.images.encode import encode_pages
from gan_cli.images.raster import Raster
from gan_cli.inference.image_input import DecodedFile, decode_single_file
from gan_cli.inference.output_paths import select_output_path

MAX_UPLOAD_MEGAPIXELS = 110
MAX_PREVIEW_SIDE = 448  # in pixels
MAX_PNG_PREVIEW_SIDE = 128  # a larger RGB preview is a JPEG, which is much faster to encode

JsonResponse = dict[str, Any]


class Backend(Protocol):
    """The operations that the page can request for one kind of model."""

    def describe_model(self) -> JsonResponse:
        """Return the properties of the model from which the page builds its controls."""

    def get_endpoints(self) -> list[Callable[..., JsonResponse]]:
        """Return the methods that the page may call by name, with form fields as arguments."""


@dataclass(frozen=True)
class Upload:
    """A file that the page has uploaded."""

    file_name: str
    content: bytes

    def decode_pages(self, decode_options: DecodeOptions) -> DecodedFile:
        """Decode the pages of the file at full resolution."""
        return decode_single_file(io.BytesIO(self.content), decode_options, MAX_UPLOAD_MEGAPIXELS)

    def get_download_name(self, prefix: str) -> str:
        """Return the base name of the upload, preceded by `prefix` and an underscore."""
        return f"{prefix}_{Path(self.file_name).name}"


def create_preview(image: Raster) -> Raster:
    """Return `image`, downscaled if its longer side exceeds MAX_PREVIEW_SIDE."""
    scale = MAX_PREVIEW_SIDE / max(image.size)
    if scale >= 1:
        return image
    return image.resize((max(1, round(scale * image.width)), max(1, round(scale * image.height))))


def encode_data_url(buffer: io.BytesIO, media_type: str) -> str:
    """Return the content of `buffer` as a base64 data URL."""
    return f"data:{media_type};base64,{base64.b64encode(buffer.getbuffer()).decode()}"


def encode_image_url(image: Raster, lossless: bool = False) -> str:
    """Return an 8-bit rendering of `image` as a data URL, always a PNG if `lossless`."""
    rendering = image if image.is_photo else Raster.from_image(image.to_image())
    is_large_rgb = rendering.description.channels == 3 and max(image.size) > MAX_PNG_PREVIEW_SIDE
    use_jpeg = is_large_rgb and not (lossless or image.description.is_label_map)
    format_name = "jpeg" if use_jpeg else "png"
    return encode_data_url(_encode_file([rendering], f".{format_name}"), f"image/{format_name}")


def encode_download(pages: Sequence[Raster], file_name: str) -> JsonResponse:
    """Return "file_url", a data URL of `pages`, and `file_name` with a suitable extension."""
    path = select_output_path(Path(file_name), pages)
    file_url = encode_data_url(_encode_file(pages, path.suffix), "application/octet-stream")
    return {"file_url": file_url, "file_name": path.name}


def _encode_file(pages: Sequence[Raster], extension: str) -> io.BytesIO:
    buffer = io.BytesIO()
    encode_pages(pages, buffer, extension)
    return buffer
