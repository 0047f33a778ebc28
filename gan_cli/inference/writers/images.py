"""The writer for models trained on image files or on a standard image dataset."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from gan_cli.config.domain_description import DomainDescription
from gan_cli.config.field_types import LATEST_DATA_RULES
from gan_cli.config.requests import SampleRequest
from gan_cli.data.settings import get_run_decode_options
from gan_cli.images.decode import DecodeOptions
from gan_cli.images.network_values import to_file_values
from gan_cli.inference.array_output import ARRAY_EXTENSIONS
from gan_cli.inference.image_output import write_images
from gan_cli.inference.writers.arrays import ArrayWriter


class ImageWriter(ArrayWriter):
    """Writes samples as image files, grids or animations, or as an array of the files' values."""

    output_name = "pictures"
    sample_noun = "image"

    @property
    def image_description(self) -> DomainDescription:
        return self.model.dataset_info.get_domain()

    def write_samples(self, request: SampleRequest) -> None:
        if (request.out or "").lower().endswith(ARRAY_EXTENSIONS) and not request.format:
            super().write_samples(request)
        else:
            write_images(self.model, request, self.image_description)

    def get_editing_decode_options(self) -> DecodeOptions:
        options = get_run_decode_options(self.model.config.data, self.model.dataset_info)
        # Photos keep their full precision, even if the run was trained on 8-bit copies.
        return replace(options, rules=LATEST_DATA_RULES, description=self.image_description)

    def _convert_to_array(self, batch: Tensor) -> np.ndarray:
        return to_file_values(batch, self.image_description)
