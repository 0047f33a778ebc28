"""Loading of the real data that gan-eval scores against, in the shape of the generated samples."""

import contextlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from gan_cli.config.checks import validate_config
from gan_cli.config.compose import Composer
from gan_cli.config.field_types import IMAGE_SIDE_RANGE, LATEST_DATA_RULES, Trait
from gan_cli.config.overrides import OverrideValues
from gan_cli.config.raw_config import RawConfig
from gan_cli.config.requests import EvaluationRequest
from gan_cli.config.schema import DataConfig
from gan_cli.data.dataset import ImageDataset
from gan_cli.data.factory import create_data_module, restore_data_module
from gan_cli.data.listing import find_image_files
from gan_cli.data.modules.base import DataModule
from gan_cli.data.modules.images import ImageDataModule
from gan_cli.evaluation.evaluator import EvaluationJob
from gan_cli.metrics.fidelity import MIN_SAMPLE_COUNT
from gan_cli.nets import Shapes
from gan_cli.utils.errors import UserError
from gan_cli.utils.size import Size


@dataclass(frozen=True, kw_only=True)
class ReferenceImages:
    """The real images of one evaluation.

    Attributes:
        target_images: The images to score against: the holdout set, or else `train_images`.
        train_images: The training split, which supplies the real-data baseline.
        memorization_images: The images that are searched for the originals of copies.
        config: The config from which `target_images` and `train_images` were loaded.
    """

    target_images: ImageDataset
    train_images: ImageDataset
    memorization_images: ImageDataset
    config: DataConfig

    @property
    def is_holdout(self) -> bool:
        """Whether `target_images` is a holdout set."""
        return self.target_images is not self.train_images


def load_reference_for_model(
    job: EvaluationJob, base_config: DataConfig, overrides: OverrideValues
) -> ReferenceImages:
    """Load the images of `base_config` with `overrides` applied, in the shape of the samples.

    Raises:
        UserError: If the data is not a single set of images of that shape.
    """
    shapes = job.model.sampler.shapes
    config = resolve_data_config(base_config, overrides, shapes)
    data_module = _check_image_data(load_model_data(job, config, overrides), config)
    images = data_module.train_dataset
    if images.sample_shape != shapes.sample_shape:
        raise UserError(
            f"The run generates images of {shapes.picture} px with {shapes.channels} channel(s), "
            f"but the real images have {images.size} px and {images.channels} channel(s). "
            "Use real data of the same shape."
        )
    return _select_reference(data_module, config, overrides, job.request)


def load_model_data(
    job: EvaluationJob, config: DataConfig, overrides: Collection[str] = ()
) -> DataModule:
    """Load the data of `config`, with only samples that the model has not seen in its holdout set.

    Raises:
        UserError: If `overrides` request a holdout set, and there is no such sample.
    """
    data_module = restore_data_module(config, job.model.dataset_info, job.split_record)
    if "data.holdout" in overrides and config.holdout and data_module.holdout_dataset is None:
        verb = "was" if job.split_record.is_complete else "may have been"
        raise UserError(
            f"data.holdout={config.holdout} holds out nothing, because the model {verb} trained on "
            "all of these samples. Set data.holdout when training, or use unseen data."
        )
    return data_module


def load_reference_for_directory(
    directory: Path, overrides: OverrideValues, request: EvaluationRequest
) -> ReferenceImages:
    """Load the real images that `overrides` select, to score the images in `directory`.

    A real directory is decoded at the size of the images in `directory`, unless `data.size` is set.
    """
    size = _detect_image_size(directory) if overrides["data"] == "folder" else None
    config = _apply_sample_shape(Composer().compose_config(overrides), overrides, size, channels=3)
    data_module = _check_image_data(create_data_module(config), config)
    return _select_reference(data_module, config, overrides, request)


def resolve_data_config(
    base_config: DataConfig, overrides: OverrideValues, shapes: Shapes
) -> DataConfig:
    """Return `base_config` with `overrides` applied, set to load samples that match `shapes`."""
    data_section = base_config.model_dump(exclude_unset=True)
    if "data" in overrides or "data.path" in overrides:
        # The run's rules and holdout split do not apply to other data.
        data_section["rules"] = LATEST_DATA_RULES
        data_section["holdout"] = None
    composer = Composer()
    # The default model is used, because the run's model may be incompatible with the new data.
    saved_config = composer.compose_config({}) | {"data": data_section}
    raw_config = composer.amend_config(saved_config, overrides)
    size = None if shapes.is_vector else shapes.picture
    return _apply_sample_shape(raw_config, overrides, size, shapes.channels)


def _check_image_data(data_module: DataModule, config: DataConfig) -> ImageDataModule:
    """Return `data_module`, or raise UserError unless it is one set of images."""
    is_single_domain = Trait.SINGLE_DOMAIN in data_module.info.capabilities
    if not (isinstance(data_module, ImageDataModule) and is_single_domain):
        raise UserError(f"data={config.name} is not a single set of images. Use real=DIRECTORY.")
    return data_module


def _select_reference(
    data_module: ImageDataModule,
    config: DataConfig,
    overrides: OverrideValues,
    request: EvaluationRequest,
) -> ReferenceImages:
    """Return the reference images, whose target is the holdout set or else the training set.

    The holdout set needs MIN_SAMPLE_COUNT images and, with Inception, a `data.holdout` override.
    """
    train_images = data_module.train_dataset
    target_images = train_images
    # Papers compute FID against the training set, so that is the default for Inception features.
    if request.features != "inception" or "data.holdout" in overrides:
        holdout_images = data_module.holdout_dataset
        if isinstance(holdout_images, ImageDataset) and len(holdout_images) >= MIN_SAMPLE_COUNT:
            target_images = holdout_images
    return ReferenceImages(
        target_images=target_images,
        train_images=train_images,
        memorization_images=train_images,
        config=config,
    )


def _apply_sample_shape(
    raw_config: RawConfig, overrides: OverrideValues, size: Size | None, channels: int
) -> DataConfig:
    """Return the validated data section, with `size` and `channels` unless they are overridden."""
    shape_values: dict[str, object] = {"channels": channels}
    if size is not None:
        shape_values["size"] = str(size)
    data_section = dict(raw_config["data"])
    for key, value in shape_values.items():
        if key in data_section and f"data.{key}" not in overrides:
            data_section[key] = value
    return validate_config(raw_config | {"data": data_section}).data


def _detect_image_size(directory: Path) -> Size | None:
    """Return a square size from the shorter side of the first readable image in `directory`.

    The side is clamped to IMAGE_SIDE_RANGE. Return None if no image is readable.
    """
    if not directory.is_dir():
        return None
    for file in find_image_files(directory):
        with (
            contextlib.suppress(OSError, Image.DecompressionBombError),
            Image.open(directory / file.name) as image,
        ):
            side = max(IMAGE_SIDE_RANGE[0], min(IMAGE_SIDE_RANGE[-1], *image.size))
            return Size(side, side)
    return None
