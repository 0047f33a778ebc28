"""The entry points of gan-eval, for a trained model and for a directory of images."""

from pathlib import Path
from typing import Any

from gan_cli.config.overrides import OverrideValues
from gan_cli.config.requests import EvaluationRequest
from gan_cli.data.settings import load_matching_folder
from gan_cli.evaluation.evaluator import EvaluationJob
from gan_cli.evaluation.factory import EVALUATORS
from gan_cli.evaluation.image_comparison import ImageStream, compare_images
from gan_cli.evaluation.records import RecordWriter
from gan_cli.evaluation.reference_data import load_reference_for_directory
from gan_cli.inference.model import TrainedModel
from gan_cli.inference.writers import validate_direction
from gan_cli.runs.split_history import find_containing_run, find_split_record


def evaluate_model(
    model: TrainedModel,
    request: EvaluationRequest,
    data_overrides: OverrideValues,
    *,
    source: Path,
    output_directory: Path,
) -> dict[str, Any]:
    """Score `model` against real data, log the results, and return the saved record.

    Args:
        model: The model to evaluate.
        request: The command's options.
        data_overrides: The `data` and `data.*` overrides. Without any, the run's data is used.
        source: The run directory or checkpoint that `model` was loaded from.
        output_directory: The directory in which the record is saved.
    """
    validate_direction(model, request.direction)
    header = {"source": str(source), "seed": request.seed, "step": model.step, "ema": request.ema}
    if request.direction:
        header["direction"] = request.direction
    job = EvaluationJob(
        model=model,
        request=request,
        data_overrides=data_overrides,
        record_writer=RecordWriter(output_directory, header),
        split_record=find_split_record(
            find_containing_run(source), dict(model.config.data), model.dataset_info
        ),
    )
    return EVALUATORS[model.dataset_info.modality].evaluate_model(job)


def evaluate_directory(
    directory: Path,
    request: EvaluationRequest,
    data_overrides: OverrideValues,
    *,
    output_directory: Path,
) -> dict[str, Any]:
    """Score the images in `directory` against real data, log the results, and return the record.

    Args:
        directory: The generated images.
        request: The command's options.
        data_overrides: The overrides that select the real data. They must include `data`.
        output_directory: The directory in which the record is saved.
    """
    reference = load_reference_for_directory(directory, data_overrides, request)
    images = load_matching_folder(
        reference.train_images, directory, reference.config, include_generated=True
    )
    record_writer = RecordWriter(output_directory, {"source": str(directory), "seed": request.seed})
    fake_images = ImageStream.from_dataset(images, request)
    return compare_images(fake_images, reference, request, record_writer)
