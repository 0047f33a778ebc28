"""The data modules for numeric arrays of vectors or images, from a file or from Python."""

import dataclasses
from pathlib import Path
from typing import Any

from gan_cli.config.components.data import ArrayDataOptions, MemoryDataOptions
from gan_cli.config.dataset_info import DatasetInfo, Modality
from gan_cli.config.schema import DataConfig
from gan_cli.data.array_dataset import (
    create_array_image_dataset,
    create_vector_dataset,
    encode_labels,
)
from gan_cli.data.modules.base import DataModule
from gan_cli.data.modules.images import ImageDataModule
from gan_cli.data.normalization import normalize_array
from gan_cli.data.npy import LabeledArray, load_array_file
from gan_cli.data.python_objects import to_labeled_array, to_numpy
from gan_cli.data.split_record import EMPTY_SPLIT_RECORD, SplitRecord
from gan_cli.data.units import ArrayUnits
from gan_cli.images.value_range import ValueRange
from gan_cli.utils.errors import UserError
from gan_cli.utils.formatting import format_count
from gan_cli.utils.size import Size
from gan_cli.utils.user_objects import UserObjects

DEFAULT_ARRAY_OPTIONS = MemoryDataOptions()


class VectorDataModule(DataModule):
    """Numeric vectors from an unknown distribution."""

    modality = Modality.VECTORS
    requires_fp32 = True

    @property
    def units(self) -> ArrayUnits:
        """The scale of the original array."""
        return self.train_dataset.storage.units

    def describe(self) -> str:
        return f"{self.sample_count:,} vectors of {self.train_dataset.channels:,} values"

    def _create_info(self) -> DatasetInfo:
        return dataclasses.replace(
            super()._create_info(), normalization=self.units.to_dict(), tags=frozenset({"vectors"})
        )


class ArrayImageDataModule(ImageDataModule):
    """Images from a numeric array, with any number of channels and in any units."""

    modality = Modality.IMAGE_ARRAY

    @property
    def units(self) -> ArrayUnits:
        """The layout and scale of the original array."""
        return self.train_dataset.storage.units

    @property
    def is_photographic(self) -> bool:
        """Whether the images have 3 channels and are not small.

        Other arrays may be any measurement, for which features pretrained on photos are unsuitable.
        """
        return self.train_dataset.channels == 3 and not self.is_small

    def describe(self) -> str:
        units = self.units
        if len(set(units.low)) == len(set(units.high)) == 1:
            scale = f"from {units.low[0]:g} to {units.high[0]:g}"
        else:
            scale = "each on its own scale"
        channels = format_count(self.train_dataset.channels, "channel")
        return f"{self.sample_count:,} images, {self.train_dataset.size} px, {channels}, {scale}"

    def apply_holdout(self, config: DataConfig, record: SplitRecord = EMPTY_SPLIT_RECORD) -> None:
        """Apply data.holdout, which must be a fraction, since files lack the array's units."""
        DataModule.apply_holdout(self, config, record)

    def _create_info(self) -> DatasetInfo:
        return dataclasses.replace(super()._create_info(), normalization=self.units.to_dict())

    def _get_tags(self) -> set[str]:
        tags = super()._get_tags()
        if self.is_photographic:
            tags.add("photos")
        return tags

    def _get_value_ranges(self) -> dict[str, ValueRange | None]:
        """Return {}, because an array's data.range sets its normalization at any bit depth."""
        return {}


def create_array_module(
    array: LabeledArray,
    options: ArrayDataOptions | MemoryDataOptions = DEFAULT_ARRAY_OPTIONS,
    explicit_labels: Any = None,
) -> DataModule:
    """Return the data module for the vectors or images in `array`.

    Args:
        array: The samples. Its labels are ignored if they are not classes.
        options: The size, layout and range of the samples.
        explicit_labels: Labels that the user specified. They replace those of `array`, and must be
            classes.
    """
    samples = normalize_array(array.samples, options.layout, options.range)
    if explicit_labels is None:
        labels = encode_labels(array.labels, len(samples), required=False)
    else:
        labels = encode_labels(to_numpy(explicit_labels), len(samples), required=True)
    if samples.units.layout != "vectors":
        size = Size.from_config(options.size) if options.size else None
        return ArrayImageDataModule(create_array_image_dataset(samples, labels, size))
    if options.size:
        raise UserError(f"data.size={options.size} has no effect on vectors. Remove it.")
    return VectorDataModule(create_vector_dataset(samples, labels))


def build_array(options: ArrayDataOptions) -> DataModule:
    """Load data=array from a .npy or .npz file."""
    array = load_array_file(Path(str(options.path)), options.key, options.labels_key, options.rules)
    explicit_labels = None
    if options.labels:
        explicit_labels = load_array_file(Path(options.labels)).samples
    elif options.labels_key:
        explicit_labels = array.labels
    return create_array_module(array, options, explicit_labels)


def build_memory(user_objects: UserObjects, options: MemoryDataOptions) -> DataModule:
    """Load data=memory, the object that was passed to `gan_cli.train` as `data`."""
    data = user_objects.get_required("data")
    if "labeled_array" not in user_objects.cache:  # the jobs of a sweep share one conversion
        user_objects.cache["labeled_array"] = to_labeled_array(data)
    return create_array_module(user_objects.cache["labeled_array"], options, user_objects.labels)
