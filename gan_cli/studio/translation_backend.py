"""The studio backend for translation models."""

from collections.abc import Callable

from gan_cli.inference.image_input import validate_channels
from gan_cli.inference.translation import render_input
from gan_cli.inference.writers.translation import TranslationPipeline
from gan_cli.studio.backend import (
    JsonResponse,
    Upload,
    create_preview,
    encode_download,
    encode_image_url,
)
from gan_cli.utils.errors import UserError


class TranslationBackend:
    """Translates uploaded images with the same pipelines as gan-sample."""

    def __init__(self, pipelines: dict[str, TranslationPipeline]) -> None:
        self.pipelines = pipelines

    def describe_model(self) -> JsonResponse:
        """Return the names of the supported directions."""
        return {"translation_directions": list(self.pipelines)}

    def get_endpoints(self) -> list[Callable[..., JsonResponse]]:
        """Return the methods that the page may call."""
        return [self.translate_image]

    def translate_image(self, file: Upload, direction: str) -> JsonResponse:
        """Return previews of `file` and of its translation, and the full-size translated file."""
        if direction not in self.pipelines:
            raise UserError(
                f"direction={direction} is not supported. Choose from: {', '.join(self.pipelines)}."
            )
        pipeline = self.pipelines[direction]
        decoded = file.decode_pages(pipeline.decode_options)
        decode_options = decoded.decode_options
        for page in decoded.pages:
            validate_channels(page, decode_options)
        translated_pages = [pipeline.transform(page, decode_options) for page in decoded.pages]
        original = render_input(decoded.pages[0], decode_options)
        return {
            "input_url": encode_image_url(create_preview(original)),
            "output_url": encode_image_url(create_preview(translated_pages[0])),
            **encode_download(translated_pages, file.get_download_name(direction)),
        }
