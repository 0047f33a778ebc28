"""The interface of a writer, and the behavior shared by all models that sample from a latent."""

import abc
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import torch
from torch import Tensor, nn

from gan_cli.config.domain_description import DomainDescription
from gan_cli.config.requests import ExportRequest, SampleRequest
from gan_cli.data.units import create_denormalizer
from gan_cli.images.decode import DecodeOptions
from gan_cli.inference.model import TrainedModel
from gan_cli.inference.selection import generate_selected_samples
from gan_cli.utils.errors import UserError

EXAMPLE_BATCH_SIZE = 2  # torch.export would specialize a batch dimension of 1 to a constant


@dataclass(frozen=True)
class ExportSpec:
    """A module to export, and the signature with which other programs will call it."""

    module: nn.Module
    example_inputs: dict[str, Tensor]  # by input name, in the order of the module's arguments
    output_name: str
    description: str  # the inputs and the output, for the console
    # The file format that the "input" and the "output" stand for, if they are images.
    domains: dict[str, DomainDescription] = field(default_factory=dict)


def describe_image_values(description: DomainDescription, label_encoding: str = "") -> str:
    """Return what a network's values mean, such as "in [-1, 1], for int16 -1000 to 2000"."""
    if description.is_label_map:
        return f"{label_encoding}, over the classes {', '.join(description.class_names)}"
    text = "in [-1, 1]"
    if not description.is_eight_bit:
        black, white = description.value_range
        text += f", for {description.dtype} {black:.10g} to {white:.10g}"
    if description.has_alpha:
        text += ", with alpha last"
    return text


class Writer(abc.ABC):
    """Produces the outputs of a trained model in the form that suits its modality."""

    output_name: ClassVar[str]  # of the output of an exported model

    def __init__(self, model: TrainedModel) -> None:
        self.model = model

    @abc.abstractmethod
    def validate_direction(self, direction: str | None) -> None:
        """Raise UserError if the value of `direction=` does not suit the model."""

    @abc.abstractmethod
    def validate_input(self, input_path: str | None) -> None:
        """Raise UserError if gan-sample's `input=` is required but unset, or the reverse."""

    @abc.abstractmethod
    def generate_samples(self, request: SampleRequest) -> Tensor:
        """Return the samples of `request`, [count, ...], on the CPU.

        A run on an array uses that array's units and layout. Other images are [count, channels,
        height, width] in [-1, 1].
        """

    @abc.abstractmethod
    def write_samples(self, request: SampleRequest) -> None:
        """Write the samples of `request` to `request.out`, and log what was written."""

    @abc.abstractmethod
    def create_export_spec(self, request: ExportRequest) -> ExportSpec:
        """Return the module and the signature for an ONNX or torch.export file."""

    def get_editing_decode_options(self) -> DecodeOptions:
        """Return the options with which gan-edit and gan-studio decode a photo for this model.

        Raises:
            UserError: If the model cannot edit photos.
        """
        raise UserError(
            "Editing requires a run that generates images from a latent, such as one trained with "
            f"data=folder. This run has data={self.model.config.data.name}."
        )

    def describe_batch(self, sample_shape: Sequence[int], values_text: str) -> str:
        """Return text such as "pictures [batch, 3, 64, 64] in [-1, 1]" for `sample_shape`."""
        dimensions = ", ".join(str(size) for size in sample_shape)
        return f"{self.output_name} [batch, {dimensions}] {values_text}".rstrip()


class LatentWriter(Writer):
    """The base class of writers whose generator takes a latent and, optionally, class labels."""

    output_range_description: ClassVar[str] = ""

    @property
    def image_description(self) -> DomainDescription | None:
        """The format of the training images, or None if the run was trained on numbers."""
        return None

    def validate_direction(self, direction: str | None) -> None:
        if direction:
            raise UserError(
                f"direction={direction} requires a translation model, such as model=cyclegan."
            )

    def validate_input(self, input_path: str | None) -> None:
        if input_path:
            raise UserError(
                f"input={input_path} requires a translation model, such as model=cyclegan."
            )

    def generate_samples(self, request: SampleRequest) -> Tensor:
        labels = self.model.resolve_labels(request.label)
        batches = generate_selected_samples(self.model.sampler, request, labels)
        denormalize = create_denormalizer(self.model.dataset_info)
        return denormalize(torch.cat([batch.cpu() for batch in batches]))

    def create_export_spec(self, request: ExportRequest) -> ExportSpec:
        shapes = self.model.sampler.shapes
        denormalizer = create_denormalizer(self.model.dataset_info)
        module = DenormalizedGenerator(self.model.generator, denormalizer)
        example_inputs = {"z": torch.zeros(EXAMPLE_BATCH_SIZE, shapes.latent)}
        input_description = f"z [batch, {shapes.latent}]"
        if shapes.classes:
            example_inputs["labels"] = torch.zeros(EXAMPLE_BATCH_SIZE, dtype=torch.int64)
            input_description += " and labels [batch]"
        domain = self.image_description
        values_text = describe_image_values(domain) if domain else self.output_range_description
        output_description = self.describe_batch(module(**example_inputs).shape[1:], values_text)
        return ExportSpec(
            module=module,
            example_inputs=example_inputs,
            output_name=self.output_name,
            description=f"{input_description} -> {output_description}",
            domains={"output": domain} if domain else {},
        )


class DenormalizedGenerator(nn.Module):
    """A generator whose output is converted to the units and layout of the training data."""

    def __init__(self, generator: nn.Module, denormalizer: nn.Module) -> None:
        super().__init__()
        # These attribute names prefix the weight names in exported files.
        self.generator = generator
        self.units = denormalizer

    def forward(self, z: Tensor, labels: Tensor | None = None) -> Tensor:
        """Return the denormalized samples for `z` [batch, latent] and `labels` [batch]."""
        samples = self.generator(z) if labels is None else self.generator(z, labels)
        return self.units(samples)
