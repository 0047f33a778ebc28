"""The data module for unpaired translation between two independent sets of images."""

import copy
import dataclasses
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from gan_cli.config.components.data import TwoFoldersDataOptions
from gan_cli.config.dataset_info import DatasetInfo, Modality
from gan_cli.config.domain_description import DomainDescription
from gan_cli.config.field_types import Trait
from gan_cli.config.schema import DataConfig
from gan_cli.data.dataset import Batch, ImageDataset
from gan_cli.data.factory import load_data_source
from gan_cli.data.loaders import LoaderOptions, UnpairedLoader
from gan_cli.data.modules.base import OverfittingBatches
from gan_cli.data.modules.images import ImageDataModule
from gan_cli.data.modules.translation import TranslationDataModule
from gan_cli.data.settings import DOMAINS, get_domain_config
from gan_cli.data.split_record import EMPTY_SPLIT_RECORD, SplitRecord
from gan_cli.data.splits import is_split_by_content
from gan_cli.images.storage_format import GRAY_OR_RGB
from gan_cli.utils.hashing import compute_fingerprint


class UnpairedDataModule(TranslationDataModule):
    """Two sets of images with no correspondence between them. `train_dataset` is domain "a".

    Args:
        domain_modules: The data module of each of the domains "a" and "b", with its own holdout.
        scores_content: Whether the score includes the loss of content in translation.
    """

    modality = Modality.UNPAIRED_IMAGES
    capabilities = frozenset({Trait.IMAGES, Trait.TWO_DOMAINS})

    def __init__(
        self, domain_modules: dict[str, ImageDataModule], scores_content: bool = True
    ) -> None:
        domains = {domain: module.train_dataset for domain, module in domain_modules.items()}
        super().__init__(domains["a"], domains)
        self.domain_modules = domain_modules
        self.scores_content = scores_content

    @property
    def sample_count(self) -> int:
        """The number of images in the larger domain."""
        return max(len(dataset) for dataset in self.domains.values())

    def describe(self) -> str:
        counts = f"{len(self.domains['a']):,} and {len(self.domains['b']):,} images"
        return f"{counts}, {self._describe_format()}"

    def apply_holdout(self, config: DataConfig, record: SplitRecord = EMPTY_SPLIT_RECORD) -> None:
        """Apply data.holdout to each domain. A shared image is held out from both or neither."""
        modules = {domain: copy.copy(module) for domain, module in self.domain_modules.items()}
        is_by_content = is_split_by_content(config.rules, record)
        for domain, module in modules.items():
            module.apply_holdout(get_domain_config(config, domain), record)
            if is_by_content:
                record = module.create_split_record()
        for module in modules.values():
            module.split_record = record
        self.split_record = record
        self.domain_modules = modules
        self.domains = {domain: module.train_dataset for domain, module in modules.items()}
        self.train_dataset = self.domains["a"]
        self._clear_cached_properties()

    def create_split_record(self) -> SplitRecord:
        return self.split_record

    def get_domain_samples(self, domain: str, count: int) -> Tensor:
        """Return fixed random images of `domain`, [count, C, H, W], with repeats if too few."""
        dataset = self.domains[domain]
        return dataset.load_samples(np.resize(dataset.sample_indices(count), count))

    def get_real_samples(self, count: int) -> Tensor:
        """Return images [batch, C, H, W]: `count // 2` of "a", followed by as many of "b"."""
        return torch.cat([self.get_domain_samples(domain, count // 2) for domain in DOMAINS])

    def iter_real_samples(self, count: int) -> Iterator[Tensor]:
        """Yield up to `count // 2` fixed random images of each domain, in chunks."""
        for module in self.domain_modules.values():
            yield from module.iter_real_samples(count // 2)

    def get_overfitting_batches(self, count: int) -> OverfittingBatches | None:
        """Return up to `count // 2` images per domain and split, if both have a holdout set."""
        batches_a = self.domain_modules["a"].get_overfitting_batches(count // 2)
        batches_b = self.domain_modules["b"].get_overfitting_batches(count // 2)
        if batches_a is None or batches_b is None:
            return None
        return OverfittingBatches(
            train=_merge_domain_batches(batches_a.train, batches_b.train),
            holdout=_merge_domain_batches(batches_a.holdout, batches_b.holdout),
        )

    def _create_loader(self, options: LoaderOptions) -> UnpairedLoader:
        return UnpairedLoader(self.domains, options)

    def _get_outputs(self) -> list[DomainDescription]:
        return [dataset.description for dataset in self.domains.values() if dataset.description]

    def _get_domains(self) -> dict[str, DomainDescription]:
        domains = super()._get_domains()
        has_color_files = not all(dataset.has_gray_files for dataset in self.domains.values())
        for domain, description in domains.items():
            is_gray = self.domains[domain].has_gray_files
            if has_color_files and is_gray and description.color_channels == 3:
                domains[domain] = dataclasses.replace(description, is_replicated_gray=True)
        return domains

    def _get_detected_values(self) -> dict[str, Any]:
        values = super()._get_detected_values()
        formats = {(output.channels, output.has_alpha) for output in self._get_outputs()}
        if len(formats) > 1:  # each domain has its own channels
            del values["data.channels"]
        return values

    def _create_info(self) -> DatasetInfo:
        info = super()._create_info()
        unused_range_keys = info.unused_range_keys
        if not info.value_ranges:  # data.range applies to both domains
            unused_range_keys = ("data.range", *unused_range_keys)
        datasets = self.domains.values()
        return dataclasses.replace(
            info,
            fingerprint=compute_fingerprint(
                *(dataset.fingerprint.encode() for dataset in datasets)
            ),
            classes=[],
            class_counts=[],
            class_fingerprints=[],
            unused_range_keys=unused_range_keys,
            min_domain_sample_count=min(len(dataset) for dataset in datasets),
        )


def _merge_domain_batches(batches_a: list[Batch], batches_b: list[Batch]) -> list[Batch]:
    return [
        {"a": batch_a["real"], "b": batch_b["real"]}
        for batch_a, batch_b in zip(batches_a, batches_b, strict=False)
    ]


def build_two_folders(options: TwoFoldersDataOptions) -> UnpairedDataModule:
    """Load data=two_folders, reading each domain like data=folder."""
    domain_modules = {domain: _load_domain(options, domain) for domain in DOMAINS}
    datasets = [module.train_dataset for module in domain_modules.values()]
    size = min(dataset.size for dataset in datasets)
    common_channels = _find_common_channels(datasets)
    for domain, dataset in zip(DOMAINS, datasets, strict=True):
        channels = common_channels or dataset.channels
        if (dataset.size, dataset.channels) != (size, channels):
            common_options = options.model_copy(update={"size": str(size), "channels": channels})
            domain_modules[domain] = _load_domain(common_options, domain)
    # A run that version 0.1.0 started has data.rules=1, and keeps its definition of the score.
    return UnpairedDataModule(domain_modules, scores_content=options.rules > 1)


def _load_domain(options: TwoFoldersDataOptions, domain: str) -> ImageDataModule:
    return cast(ImageDataModule, load_data_source(get_domain_config(options, domain)))


def _find_common_channels(datasets: list[ImageDataset]) -> int | None:
    """Return the channels in which gray and RGB `datasets` are read, or None for other bands.

    Alpha is trained on only if every domain has it.
    """
    descriptions = [dataset.description for dataset in datasets if dataset.description]
    color_channels = {description.color_channels for description in descriptions}
    if not descriptions or not color_channels <= set(GRAY_OR_RGB):
        return None
    return max(color_channels) + all(description.has_alpha for description in descriptions)
