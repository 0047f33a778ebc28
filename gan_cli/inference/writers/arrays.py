"""The writers whose samples can be arrays: .npy, .npz or .csv files."""

from typing import ClassVar

import numpy as np
from torch import Tensor

from gan_cli.config.requests import SampleRequest
from gan_cli.data.units import create_denormalizer
from gan_cli.images.conversion import quantize_channel_tiles
from gan_cli.images.decode import DecodeOptions
from gan_cli.inference.array_output import ARRAY_EXTENSIONS, write_array
from gan_cli.inference.image_output import write_images
from gan_cli.inference.selection import generate_selected_samples, get_sample_classes
from gan_cli.inference.writers.base import LatentWriter
from gan_cli.utils.errors import UserError
from gan_cli.utils.files import to_absolute_path
from gan_cli.utils.formatting import format_count, format_path
from gan_cli.utils.log import logger


class ArrayWriter(LatentWriter):
    """Writes samples in the units of the training data, as .npy, .npz or, for vectors, .csv."""

    output_name = "samples"
    output_range_description = "in the units of the training data"
    default_file_name: ClassVar[str] = "samples.npy"
    sample_noun: ClassVar[str] = "sample"

    def write_samples(self, request: SampleRequest) -> None:
        output_path = to_absolute_path(request.out or self.default_file_name)
        valid_extensions = list(ARRAY_EXTENSIONS)
        if self.model.sampler.shapes.is_vector:
            valid_extensions.append(".csv")
        if output_path.suffix.lower() not in valid_extensions or request.format:
            raise UserError(
                f"This run generates numeric samples, so out= must end in "
                f"{' or '.join(valid_extensions)} and format= must be unset. "
                f"Use out={self.default_file_name}."
            )
        request.reject_keys(["frames", "fps", "numbers", "scale"], "on a numeric output file")
        labels = self.model.resolve_labels(request.label)
        batches = generate_selected_samples(self.model.sampler, request, labels)
        write_array(
            output_path,
            map(self._convert_to_array, batches),
            sample_count=request.sample_count,
            sample_classes=get_sample_classes(self.model, request),
            overwrite=request.overwrite,
        )
        description = format_count(request.sample_count, self.sample_noun)
        logger.info(f"Wrote {description} to {format_path(output_path)}")

    def _convert_to_array(self, batch: Tensor) -> np.ndarray:
        """Return `batch`, [batch, *sample_shape], in the units and layout of the training data."""
        return create_denormalizer(self.model.dataset_info)(batch.cpu()).numpy()


class PointWriter(ArrayWriter):
    """Writes the coordinates of generated points, by default as .csv."""

    output_name = "points"
    output_range_description = ""
    default_file_name = "points.csv"
    sample_noun = "point"


class ImageArrayWriter(ArrayWriter):
    """Writes an array by default, and images if `format=` or the extension of `out=` asks so."""

    def write_samples(self, request: SampleRequest) -> None:
        file_name = (request.out or self.default_file_name).lower()
        if request.format or not file_name.endswith((*ARRAY_EXTENSIONS, ".csv")):
            write_images(self.model, request, quantize=quantize_channel_tiles)
        else:
            super().write_samples(request)

    def get_editing_decode_options(self) -> DecodeOptions:
        channels = self.model.dataset_info.channels
        if channels not in (1, 3):
            raise UserError(
                f"Editing requires a run on grayscale or RGB images, but this run has {channels} "
                "channels."
            )
        description = self.model.dataset_info.get_domain()
        return DecodeOptions(self.model.sampler.shapes.picture).with_description(description)
