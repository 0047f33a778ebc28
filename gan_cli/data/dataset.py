"""Datasets whose samples are stored in one array, which may be memory-mapped."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gan_cli.config.domain_description import DomainDescription
from gan_cli.images.conversion import normalize_pixels
from gan_cli.images.network_values import to_network_values
from gan_cli.images.value_range import ValueRange
from gan_cli.utils.seeds import create_rng
from gan_cli.utils.size import Size, get_chunk_size

Batch = dict[str, Tensor]

MAX_CHUNK_SIZE = 64  # samples


@dataclass(frozen=True)
class SampleDataset:
    """A set of samples of any modality, with optional class labels.

    An "index" addresses `storage` and `labels`. A "position" addresses `indices`, the samples that
    belong to this dataset. Subsets of a dataset share its storage.

    Attributes:
        storage: An array-like of shape [count, ...].
        fingerprint: A hash that is equal for equal data, regardless of its location.
        labels: The class index of each sample in `storage`, as int64 [count].
        classes: The name of each class.
        subset_indices: The indices of the samples in use, in an order that does not depend on file
            names. None selects all samples in storage order.
        class_fingerprints: A hash of the samples of each class.
        file_digests: The content digest for each file name, if the samples came from files.
        sample_ids: The content ID of each sample in `storage`, as uint64 [count]; see `identity`.
    """

    storage: Any
    fingerprint: str
    labels: np.ndarray | None = None
    classes: list[str] = field(default_factory=list)
    subset_indices: np.ndarray | None = None
    class_fingerprints: list[str] = field(default_factory=list)
    file_digests: dict[str, str] = field(default_factory=dict)
    sample_ids: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.storage if self.subset_indices is None else self.subset_indices)

    @property
    def indices(self) -> np.ndarray:
        """The storage indices of the samples in this dataset."""
        return np.arange(len(self)) if self.subset_indices is None else self.subset_indices

    @property
    def sample_shape(self) -> tuple[int, ...]:
        """The shape of one sample after preprocessing."""
        return self.storage.shape[1:]

    @property
    def channels(self) -> int:
        """The number of channels of an image, or the dimension of a vector."""
        return self.sample_shape[0]

    @property
    def class_counts(self) -> list[int]:
        """The number of samples in each class. It is empty if there are no labels."""
        if self.labels is None:
            return []
        return np.bincount(self.labels[self.indices], minlength=len(self.classes)).tolist()

    def preprocess(self, raw_samples: Tensor) -> Tensor:
        """Convert `raw_samples`, [batch, ...] as stored, to a network input [batch, *sample_shape].

        Training calls this inside the step, on the training device.
        """
        return raw_samples

    def load_samples(self, indices: np.ndarray) -> Tensor:
        """Return preprocessed CPU samples, [count, *sample_shape], at the storage `indices`."""
        return self.preprocess(torch.from_numpy(self.storage[indices]))

    def iter_chunks(
        self, indices: np.ndarray, max_chunk_size: int = MAX_CHUNK_SIZE
    ) -> Iterator[Tensor]:
        """Yield the samples at `indices` as chunks [up to max_chunk_size, *sample_shape]."""
        for chunk_indices in self.split_into_chunks(indices, max_chunk_size):
            yield self.load_samples(chunk_indices)

    def iter_batches(self, count: int) -> Iterator[Batch]:
        """Yield a fixed random subset of up to `count` samples, with their labels, in batches."""
        for indices in self.split_into_chunks(self.sample_indices(count)):
            batch = {"real": self.load_samples(indices)}
            if self.labels is not None:
                batch["labels"] = torch.from_numpy(self.labels[indices])
            yield batch

    def split_into_chunks(
        self, indices: np.ndarray, max_chunk_size: int = MAX_CHUNK_SIZE
    ) -> list[np.ndarray]:
        """Split `indices` into chunks of `max_chunk_size`, or of fewer for large samples."""
        chunk_size = get_chunk_size(self.sample_shape, max_chunk_size)
        return [indices[start : start + chunk_size] for start in range(0, len(indices), chunk_size)]

    def sample_indices(self, count: int, seed: int = 0) -> np.ndarray:
        """Return `count` distinct random storage indices, or all if the dataset has fewer.

        The result depends only on the dataset and the arguments.
        """
        positions = torch.randperm(len(self), generator=create_rng(seed, "rows"))
        return self.indices[positions[:count].numpy()]

    def sample_labels(self, count: int) -> np.ndarray | None:
        """Return the labels, [up to count], of a fixed random subset, or None without labels."""
        return None if self.labels is None else self.labels[self.sample_indices(count)]


@dataclass(frozen=True, kw_only=True)
class ImageDataset(SampleDataset):
    """A dataset whose storage is [count, height, width, channels]; see `images.storage_format`.

    Attributes:
        size: The size of the images after preprocessing.
        value_range: The black and white levels of the high-bit-depth files, if there are any.
        description: The format of the files. It is None for other data, and before data.rules=3.
        has_gray_files: Whether all files are gray. It is valid only with a description.
    """

    size: Size
    value_range: ValueRange | None = None
    description: DomainDescription | None = None
    has_gray_files: bool = False

    @property
    def sample_shape(self) -> tuple[int, ...]:
        """The channels, height and width of one image after preprocessing."""
        if self.description:
            return self.description.network_channels, *self.size
        return self.storage.shape[-1], *self.size

    def preprocess(self, raw_samples: Tensor) -> Tensor:
        """Convert stored pixels to [batch, channels, height, width] in [-1, 1], or one-hot."""
        if self.description:
            return to_network_values(raw_samples, self.description)
        return normalize_pixels(raw_samples, self.size)
