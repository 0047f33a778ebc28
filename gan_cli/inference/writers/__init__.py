"""One writer for each modality, and the entry points that dispatch to them."""

from torch import Tensor

from gan_cli.config.dataset_info import Modality
from gan_cli.config.requests import SampleRequest
from gan_cli.inference.model import TrainedModel
from gan_cli.inference.writers.arrays import ArrayWriter, ImageArrayWriter, PointWriter
from gan_cli.inference.writers.base import Writer
from gan_cli.inference.writers.images import ImageWriter
from gan_cli.inference.writers.translation import PairedWriter, UnpairedWriter

WRITER_CLASSES: dict[Modality, type[Writer]] = {
    Modality.IMAGES: ImageWriter,
    Modality.IMAGE_ARRAY: ImageArrayWriter,
    Modality.PAIRED_IMAGES: PairedWriter,
    Modality.UNPAIRED_IMAGES: UnpairedWriter,
    Modality.POINTS: PointWriter,
    Modality.VECTORS: ArrayWriter,
}


def create_writer(model: TrainedModel) -> Writer:
    """Return the writer for the modality that `model` was trained on."""
    return WRITER_CLASSES[model.dataset_info.modality](model)


def write_samples(model: TrainedModel, request: SampleRequest) -> None:
    """Run gan-sample: generate or translate the samples of `request`, and write them."""
    writer = create_writer(model)
    writer.validate_direction(request.direction)
    writer.validate_input(request.input)
    if not dict(model.config.data).get("path") or not isinstance(writer, PairedWriter):
        request.reject_keys(["side_by_side"], "unless the run was trained on side-by-side files")
    writer.write_samples(request)


def generate_samples(model: TrainedModel, request: SampleRequest) -> Tensor:
    """Return `Writer.generate_samples(request)` for `model`: CPU samples, [count, ...]."""
    return create_writer(model).generate_samples(request)


def validate_direction(model: TrainedModel, direction: str | None) -> None:
    """Raise UserError if `model` requires a `direction` that is unset, or does not support it."""
    create_writer(model).validate_direction(direction)
