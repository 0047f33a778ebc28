"""The writers for translation models, which transform the user's images."""

import abc
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from gan_cli.config.requests import ExportRequest, SampleRequest
from gan_cli.data.settings import get_run_decode_options
from gan_cli.images.decode import DecodeOptions
from gan_cli.images.filters import SUPER_RESOLUTION_SCALE
from gan_cli.images.page import DecodedPage
from gan_cli.images.raster import Raster
from gan_cli.inference import translation
from gan_cli.inference.image_files import InputFiles, transform_files
from gan_cli.inference.output_paths import OutputPaths, names_file
from gan_cli.inference.translation import TranslationTarget
from gan_cli.inference.writers.base import (
    EXAMPLE_BATCH_SIZE,
    ExportSpec,
    Writer,
    describe_image_values,
)
from gan_cli.nets.translation import DIRECTIONS
from gan_cli.utils.errors import UserError
from gan_cli.utils.files import create_output_directory, to_absolute_path
from gan_cli.utils.formatting import format_count, format_path
from gan_cli.utils.log import logger
from gan_cli.utils.size import Size

# The keys of gan-sample that apply only to sampling from a latent.
LATENT_SAMPLING_KEYS = [
    *("n", "seed", "format", "truncation", "batch_size", "frames", "label"),
    *("picks", "like", "variation", "numbers", "scale", "fps"),
]
# The translation function for each value of data.derive.
DERIVED_INPUT_TRANSLATIONS: dict[str, Callable[..., Raster]] = {
    "grey": translation.colorize_image,
    "edges": translation.translate_sketch,
    "low_res": translation.super_resolve_image,
}


@dataclass(frozen=True)
class TranslationPipeline:
    """How the input files of one translation direction are decoded and transformed."""

    decode_options: DecodeOptions
    target: TranslationTarget
    translate: Callable[..., Raster]  # a function of the `translation` module

    def transform(self, page: DecodedPage, decode_options: DecodeOptions) -> Raster:
        """Return the translation of `page`, with its alpha if the model has none in either domain.

        Sketches and label maps never pass their alpha to the output.
        """
        translated = self.translate(page, decode_options, target=self.target)
        source = decode_options.description
        if source is None or self.translate is translation.translate_sketch:
            return translated
        descriptions = (source, translated.description)
        if any(description.has_alpha or description.is_label_map for description in descriptions):
            return translated
        return translation.restore_transparency(translated, page, decode_options)


class TranslationWriter(Writer):
    """The base class of writers that translate each image in `input=` to a file in `out=`."""

    output_name = "pictures"

    @abc.abstractmethod
    def create_pipelines(self) -> dict[str, TranslationPipeline]:
        """Return the pipeline of each supported direction, such as "a_to_b"."""

    def validate_input(self, input_path: str | None) -> None:
        if not input_path:
            raise UserError(
                "This run is a translation model. Add input=DIRECTORY with the images to translate."
            )

    def write_samples(self, request: SampleRequest) -> None:
        request.reject_keys(LATENT_SAMPLING_KEYS, "on a translation model")
        assert request.input
        input_path = to_absolute_path(request.input)
        output_directory = to_absolute_path(request.out or "pictures")
        if names_file(output_directory):
            raise UserError(
                f"out={request.out} names a file, but a translation writes one file for each "
                "input image. Set out= to a directory."
            )
        if not input_path.exists():
            raise UserError(f"input={request.input} does not exist.")

        pipeline = self.create_pipelines()[request.direction or "a_to_b"]
        inputs = InputFiles.find(input_path, pipeline.decode_options)
        output_paths = OutputPaths(
            inputs.map_to_directory(output_directory),
            pipeline.target.description,
            protected_paths=inputs.paths,
            overwrite=request.overwrite,
        )
        if inputs.names:
            create_output_directory(output_directory)
        written_paths = transform_files(
            inputs, output_paths, pipeline.decode_options, pipeline.transform, request.side_by_side
        )
        if not written_paths:
            raise UserError(f"input={request.input} contains no readable images.")
        description = format_count(len(written_paths), "image")
        logger.info(f"Wrote {description} to {format_path(output_directory)}")

    def get_editing_decode_options(self) -> DecodeOptions:
        raise UserError(
            "This run is a translation model, which has no latent to edit. "
            "Use gan-sample input=DIRECTORY."
        )

    def _get_decode_options(self, domain: str) -> DecodeOptions:
        return get_run_decode_options(self.model.config.data, self.model.dataset_info, domain)

    def _create_target(self, domain: str) -> TranslationTarget:
        info = self.model.dataset_info
        description = info.get_domain(domain)
        if info.palette:
            description = replace(description, class_values=tuple(map(tuple, info.palette)))
        return TranslationTarget(self.model.sampler, domain, description, domain in info.domains)

    def _create_image_export_spec(
        self, module: nn.Module, input_size: Size, source_domain: str, target_domain: str
    ) -> ExportSpec:
        """Return the spec of a `module` that maps one batch of images to another."""
        source = self.model.dataset_info.get_domain(source_domain)
        target = self.model.dataset_info.get_domain(target_domain)
        if target.is_label_map:
            module = nn.Sequential(module, nn.Softmax(dim=1)).eval()
        example_input = torch.zeros(EXAMPLE_BATCH_SIZE, source.network_channels, *input_size)
        input_text = self.describe_batch(
            example_input.shape[1:], describe_image_values(source, "one-hot")
        )
        output_text = self.describe_batch(
            module(example_input).shape[1:], describe_image_values(target, "as probabilities")
        )
        return ExportSpec(
            module=module,
            example_inputs={"input": example_input},
            output_name=self.output_name,
            description=f"input, {input_text} -> {output_text}",
            domains={"input": source, "output": target},
        )


class PairedWriter(TranslationWriter):
    """Translates from domain a to domain b with a model trained on image pairs."""

    def validate_direction(self, direction: str | None) -> None:
        if direction == "b_to_a":
            raise UserError(
                "direction=b_to_a is not supported: a run on image pairs translates only from a "
                "to b. Remove direction=."
            )

    def generate_samples(self, request: SampleRequest) -> Tensor:
        raise UserError("This run is a translation model. Call run.generator(images).")

    def create_pipelines(self) -> dict[str, TranslationPipeline]:
        derive = self.model.config.data["derive"]
        target = self._create_target("b")
        translate: Callable[..., Raster] = translation.translate_image
        if target.description.is_label_map:
            translate = translation.predict_label_map
        elif derive:
            translate = DERIVED_INPUT_TRANSLATIONS[derive]
        return {"a_to_b": TranslationPipeline(self._get_decode_options("a"), target, translate)}

    def create_export_spec(self, request: ExportRequest) -> ExportSpec:
        module = self.model.generator
        input_size = self.model.sampler.shapes.picture
        if self.model.config.data["derive"] == "low_res":
            module = translation.SuperResolutionModel(module)
            input_size = input_size.scale_down(SUPER_RESOLUTION_SCALE)
        return self._create_image_export_spec(module, input_size, "a", "b")


class UnpairedWriter(TranslationWriter):
    """Translates in either direction with a model trained on two unpaired domains."""

    def validate_direction(self, direction: str | None) -> None:
        if not direction:
            raise UserError(
                "This run translates in two directions. Add direction=a_to_b or direction=b_to_a."
            )

    def generate_samples(self, request: SampleRequest) -> Tensor:
        raise UserError(
            'This run is a translation model. Call run.generator(images, "b") to translate to '
            'domain b, or pass "a".'
        )

    def create_pipelines(self) -> dict[str, TranslationPipeline]:
        return {
            f"{source_domain}_to_{target_domain}": TranslationPipeline(
                self._get_decode_options(source_domain),
                self._create_target(target_domain),
                translation.translate_image,
            )
            for source_domain, target_domain in DIRECTIONS
        }

    def create_export_spec(self, request: ExportRequest) -> ExportSpec:
        module = FixedDirectionTranslator(self.model.generator, request.target_domain)
        return self._create_image_export_spec(
            module, self.model.sampler.shapes.picture, request.source_domain, request.target_domain
        )


class FixedDirectionTranslator(nn.Module):
    """One direction of a bidirectional translator, as a function of images alone."""

    def __init__(self, translator: nn.Module, target_domain: str) -> None:
        super().__init__()
        self.translator = translator
        self.target_domain = target_domain

    def forward(self, images: Tensor) -> Tensor:
        """Translate `images` [batch, channels, height, width] to the target domain."""
        return self.translator(images, self.target_domain)
