"""The base class of data modules."""

import abc
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from gan_cli.config.dataset_info import DatasetInfo, Modality
from gan_cli.config.field_types import Trait
from gan_cli.config.schema import DataConfig
from gan_cli.data.classes import match_saved_classes, match_train_classes
from gan_cli.data.dataset import Batch, SampleDataset
from gan_cli.data.identity import add_sample_ids, get_sample_ids
from gan_cli.data.loaders import BatchLoader, LoaderOptions, ShuffledLoader
from gan_cli.data.split_record import EMPTY_SPLIT_RECORD, SplitRecord
from gan_cli.data.splits import (
    is_split_by_content,
    remove_duplicates,
    split_by_content,
    split_holdout,
)
from gan_cli.utils.errors import UserError

HoldoutFactory = Callable[[], SampleDataset | None]


@dataclass(frozen=True)
class OverfittingBatches:
    """Training and holdout samples, on which a discriminator's logits are compared."""

    train: list[Batch]
    holdout: list[Batch]


class DataModule(abc.ABC):
    """The training set and the holdout set of a run, with their metadata and their loader.

    Args:
        train_dataset: The samples, from which `apply_holdout` may still remove a holdout set.
        holdout_factory: A function that loads the source's own test split, or returns None. It is
            called only when the holdout set is first needed, and data.holdout replaces it.

    Attributes:
        split_record: The earlier splits of the run, with the samples that a fraction holds out now.
    """

    modality: ClassVar[Modality]
    capabilities: ClassVar[frozenset[Trait]] = frozenset({Trait.SINGLE_DOMAIN})
    requires_fp32: ClassVar[bool] = False

    def __init__(
        self, train_dataset: SampleDataset, holdout_factory: HoldoutFactory | None = None
    ) -> None:
        self.train_dataset = train_dataset
        self._holdout_factory = holdout_factory
        self.split_record = EMPTY_SPLIT_RECORD

    @functools.cached_property
    def info(self) -> DatasetInfo:
        """The metadata of the training set."""
        return self._create_info()

    @functools.cached_property
    def holdout_dataset(self) -> SampleDataset | None:
        """The samples that are never trained on, without duplicates of training samples."""
        holdout = self._holdout_factory() if self._holdout_factory else None
        if not holdout:
            return None
        holdout = match_train_classes(holdout, self.train_dataset)
        return remove_duplicates(holdout, self.train_dataset, self.split_record)

    @property
    def sample_count(self) -> int:
        """The number of samples in one epoch."""
        return len(self.train_dataset)

    @property
    def file_digests(self) -> dict[str, str]:
        """The content digest for the name of each source file. It is empty for other sources."""
        return self.train_dataset.file_digests

    @abc.abstractmethod
    def describe(self) -> str:
        """Return a summary of the training set for the console, such as "500 images, 64 px"."""

    def apply_holdout(self, config: DataConfig, record: SplitRecord = EMPTY_SPLIT_RECORD) -> None:
        """Split off the fraction data.holdout. With None the test split stays, and 0 drops it.

        The samples in `record`, the earlier splits of the run, stay on their sides.
        """
        self.split_record = record
        self.train_dataset = add_sample_ids(self.train_dataset)
        fraction = config.holdout
        if isinstance(fraction, str):
            raise UserError(
                f"data.holdout={fraction} is a path, but data={config.name} requires a fraction, "
                "such as 0.1."
            )
        if fraction is None:
            return
        if fraction == 0:
            self._holdout_factory = None
        else:
            holdout = self._split_off_fraction(fraction, config.rules)
            self._holdout_factory = lambda: holdout
        self._clear_cached_properties()

    def _split_off_fraction(self, fraction: float, rules: int) -> SampleDataset:
        """Remove `fraction` of the samples from `train_dataset`, and return them."""
        record = self.split_record
        if is_split_by_content(rules, record):
            train, holdout = split_by_content(self.train_dataset, fraction, record, rules)
        else:
            train, holdout = split_holdout(self.train_dataset, fraction)
        self.train_dataset = train
        self.split_record = record.add_holdout_samples(get_sample_ids([holdout]), fraction)
        return holdout

    def create_split_record(self) -> SplitRecord:
        """Return the record of a run that trains on this data."""
        dataset = self.train_dataset
        labels = None if dataset.labels is None else dataset.labels[dataset.indices]
        return self.split_record.add_training_samples(get_sample_ids([dataset]), labels)

    def align_classes(
        self, saved_info: DatasetInfo, record: SplitRecord = EMPTY_SPLIT_RECORD
    ) -> None:
        """Renumber the classes to their indices in `saved_info`, recognizing renamed classes."""
        self.train_dataset = match_saved_classes(self.train_dataset, saved_info, record)
        self._clear_cached_properties()

    def create_loader(
        self,
        *,
        batch_size: int,
        device: torch.device,
        seed: int = 0,
        mirror: bool = False,
        rank: int = 0,
        world_size: int = 1,
    ) -> BatchLoader:
        """Return a loader of training batches. LoaderOptions documents the arguments."""
        options = LoaderOptions(
            batch_size=batch_size,
            device=device,
            seed=seed,
            mirror=mirror,
            rank=rank,
            world_size=world_size,
        )
        return self._create_loader(options)

    def get_real_samples(self, count: int) -> Tensor:
        """Return a fixed random subset of training samples, [up to count, *sample_shape]."""
        return self.train_dataset.load_samples(self.train_dataset.sample_indices(count))

    def iter_real_samples(self, count: int) -> Iterator[Tensor]:
        """Yield the samples of `get_real_samples(count)` in chunks, [batch, *sample_shape]."""
        return self.train_dataset.iter_chunks(self.train_dataset.sample_indices(count))

    def get_overfitting_batches(self, count: int) -> OverfittingBatches | None:
        """Return up to `count` samples of each split, or None if there is no holdout set."""
        holdout = self.holdout_dataset
        if holdout is None:
            return None
        count = min(count, len(holdout))
        return OverfittingBatches(
            train=list(self.train_dataset.iter_batches(count)),
            holdout=list(holdout.iter_batches(count)),
        )

    def _create_loader(self, options: LoaderOptions) -> BatchLoader:
        return ShuffledLoader(self.train_dataset, options)

    def _create_info(self) -> DatasetInfo:
        """Return the fields of `info` that all modalities share. Subclasses add their own."""
        dataset = self.train_dataset
        return DatasetInfo(
            modality=self.modality,
            fingerprint=dataset.fingerprint,
            sample_count=self.sample_count,
            sample_shape=tuple(dataset.sample_shape),
            classes=dataset.classes,
            class_counts=dataset.class_counts,
            class_fingerprints=dataset.class_fingerprints,
            capabilities=self.capabilities,
            requires_fp32=self.requires_fp32,
        )

    def _clear_cached_properties(self) -> None:
        for name in ("info", "holdout_dataset"):
            vars(self).pop(name, None)
