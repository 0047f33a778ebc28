"""The data module for one set of images, from a directory or from a standard dataset."""

import dataclasses
from pathlib import Path
from typing import Any

from gan_cli.config.components.data import FolderDataOptions, Mnist5kDataOptions, MnistDataOptions
from gan_cli.config.dataset_info import DatasetInfo, Modality
from gan_cli.config.domain_description import SINGLE_DOMAIN, DomainDescription
from gan_cli.config.field_types import Trait
from gan_cli.config.schema import DataConfig
from gan_cli.data import settings
from gan_cli.data.dataset import ImageDataset
from gan_cli.data.image_folder import has_test_split, load_image_folder
from gan_cli.data.modules.base import DataModule, HoldoutFactory
from gan_cli.data.split_record import EMPTY_SPLIT_RECORD, SplitRecord
from gan_cli.data.splits import check_holdout_overlap
from gan_cli.data.standard_datasets import load_mnist_5k, load_test_split, load_train_split
from gan_cli.images.value_range import ValueRange
from gan_cli.utils.cache import get_cache_directory
from gan_cli.utils.size import Size

MAX_SMALL_RESOLUTION = 32  # pixels
COLOR_MODE_NAMES = {1: "grayscale", 3: "color", 4: "color with alpha"}


class ImageDataModule(DataModule):
    """One set of images.

    Args:
        train_dataset: The images.
        holdout_factory: A function that loads the source's own test split, or returns None.
        is_standard_dataset: Whether the images are a standard dataset. If they are also grayscale,
            they are like MNIST and not photographic, whatever size they are resized to.
    """

    modality = Modality.IMAGES
    capabilities = frozenset({Trait.IMAGES, Trait.SINGLE_DOMAIN})
    train_dataset: ImageDataset

    def __init__(
        self,
        train_dataset: ImageDataset,
        holdout_factory: HoldoutFactory | None = None,
        is_standard_dataset: bool = False,
    ) -> None:
        super().__init__(train_dataset, holdout_factory)
        self.is_standard_dataset = is_standard_dataset

    @property
    def is_small(self) -> bool:
        """Whether the resolution is at most MAX_SMALL_RESOLUTION."""
        return self.train_dataset.size.resolution <= MAX_SMALL_RESOLUTION

    @property
    def is_photographic(self) -> bool:
        """Whether features pretrained on photos suit the images.

        They do not suit MNIST-like images, label maps or multi-band images.
        """
        if any(domain.is_label_map or domain.is_multiband for domain in self._get_outputs()):
            return False
        is_grayscale = self.train_dataset.channels == 1
        return not (is_grayscale and (self.is_standard_dataset or self.is_small))

    def describe(self) -> str:
        return f"{self.sample_count:,} images, {self._describe_format()}"

    def apply_holdout(self, config: DataConfig, record: SplitRecord = EMPTY_SPLIT_RECORD) -> None:
        """Apply data.holdout, which may be a fraction or the path of further images."""
        if not isinstance(config.holdout, str):
            super().apply_holdout(config, record)
            return
        self.split_record = record
        holdout = settings.load_matching_folder(self.train_dataset, Path(config.holdout), config)
        check_holdout_overlap(holdout, self.train_dataset, config.holdout)
        self._holdout_factory = lambda: holdout
        self._clear_cached_properties()

    def _describe_format(self) -> str:
        formats = dict.fromkeys(map(_describe_pixels, self._get_domains().values()))
        channels = self.train_dataset.channels
        default_format = COLOR_MODE_NAMES.get(channels, f"{channels} channels")
        return f"{self.train_dataset.size} px, {' to '.join(formats) or default_format}"

    def _get_domains(self) -> dict[str, DomainDescription]:
        """Return the description of each domain that has one."""
        description = self.train_dataset.description
        return {SINGLE_DOMAIN: description} if description else {}

    def _get_detected_values(self) -> dict[str, Any]:
        """Return the values of the config keys whose "auto" the files determine."""
        dataset = self.train_dataset
        channels = dataset.description.channels if dataset.description else dataset.channels
        return {"data.size": str(dataset.size), "data.channels": channels}

    def _get_outputs(self) -> list[DomainDescription]:
        """Return the descriptions of the domains that the generator produces, if they have any."""
        description = self.train_dataset.description
        return [description] if description else []

    def _create_info(self) -> DatasetInfo:
        ranges = self._get_value_ranges()
        return dataclasses.replace(
            super()._create_info(),
            domains=self._get_domains(),
            detected_values=self._get_detected_values(),
            tags=frozenset(self._get_tags()),
            is_photographic=self.is_photographic,
            requires_fp32=self.requires_fp32 or self._has_high_bit_depth_outputs(),
            value_ranges={key: value for key, value in ranges.items() if value is not None},
            unused_range_keys=tuple(key for key, value in ranges.items() if value is None),
        )

    def _has_high_bit_depth_outputs(self) -> bool:
        return not all(domain.is_eight_bit or domain.is_label_map for domain in self._get_outputs())

    def _get_tags(self) -> set[str]:
        """Return the tags of the `tuned` config table that apply to the data."""
        tags = {"grey" if self.train_dataset.channels == 1 else "colour"}
        if self.is_small:
            tags.add("small")
        if self.is_photographic and self.train_dataset.file_digests:
            tags.add("photos")
        return tags

    def _get_value_ranges(self) -> dict[str, ValueRange | None]:
        """Return the black and white levels for each range key, or None if its files are 8-bit."""
        return {"data.range": self.train_dataset.value_range}


def _describe_pixels(description: DomainDescription) -> str:
    """Return a phrase such as "color", "6 channels (uint16)" or "4 classes"."""
    if description.is_label_map:
        return f"{description.network_channels} classes"
    channels = description.color_channels
    text = COLOR_MODE_NAMES[channels] if channels in (1, 3) else f"{channels} channels"
    if description.has_alpha:
        text += " with alpha"
    return text if description.dtype == "uint8" else f"{text} ({description.dtype})"


def build_folder(options: FolderDataOptions) -> ImageDataModule:
    """Load data=folder: a directory or a zip archive, whose test split is the holdout set."""
    source = Path(str(options.path))
    decode_options = settings.get_decode_options(options)
    dataset = load_image_folder(source, decode_options, settings.get_cache_directory(options))

    def load_holdout() -> ImageDataset | None:
        if not has_test_split(source.resolve(), decode_options):
            return None
        return settings.load_matching_folder(dataset, source, options, test_split=True)

    return ImageDataModule(dataset, load_holdout)


def build_mnist_5k(options: Mnist5kDataOptions) -> ImageDataModule:
    """Load data=mnist_5k, the digits that the package includes."""
    return ImageDataModule(load_mnist_5k(Size.from_config(options.size)), is_standard_dataset=True)


def build_mnist(options: MnistDataOptions) -> ImageDataModule:
    """Load data=mnist, downloading it if necessary."""
    return _build_standard_dataset("mnist", options)


def build_fashion_mnist(options: MnistDataOptions) -> ImageDataModule:
    """Load data=fashion_mnist, downloading it if necessary."""
    return _build_standard_dataset("fashion_mnist", options)


def build_cifar10(options: MnistDataOptions) -> ImageDataModule:
    """Load data=cifar10, downloading it if necessary."""
    return _build_standard_dataset("cifar10", options)


def _build_standard_dataset(name: str, options: MnistDataOptions) -> ImageDataModule:
    root = Path(options.root or get_cache_directory())
    size = Size.from_config(options.size)
    return ImageDataModule(
        load_train_split(name, root, size, options.url),
        holdout_factory=lambda: load_test_split(name, root, size),
        is_standard_dataset=True,
    )
