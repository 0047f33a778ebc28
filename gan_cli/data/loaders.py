"""Batch loaders whose output is a pure function of the seed, the batch index and the rank.

A resumed run therefore needs no loader state other than the batch index.
"""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from gan_cli.data.dataset import Batch, SampleDataset
from gan_cli.data.paired_dataset import PairedDataset
from gan_cli.data.transforms import shift_and_flip
from gan_cli.utils.seeds import create_rng, derive_seed

MAX_CUDA_MEMORY_FRACTION = 0.2  # of the free memory that a dataset may use; training needs the rest
MAX_MPS_BYTES = 2**30  # Apple's GPUs share the system's memory
UPLOAD_CHUNK_BYTES = 2**26
SHUFFLE_BLOCK_SIZE = 2**16  # samples; a smaller dataset is shuffled several epochs at a time


@dataclass(frozen=True)
class LoaderOptions:
    """The settings of a batch loader.

    Attributes:
        batch_size: The number of samples in a batch, summed over all processes.
        device: The device of the batches.
        seed: The seed of the shuffle.
        mirror: Whether to flip each image horizontally with probability 0.5.
        rank: The index of this process.
        world_size: The number of processes.
    """

    batch_size: int
    device: torch.device
    seed: int = 0
    mirror: bool = False
    rank: int = 0
    world_size: int = 1


class BatchLoader(Protocol):
    """A source of training batches. Preprocessing is separate, so a CUDA graph can capture it."""

    device: torch.device

    def load_batches(self, first_batch_index: int, batch_count: int) -> Batch:
        """Return this rank's part of `batch_count` consecutive batches, in their storage format.

        Each tensor is on `device` and has the shape [batch_count, batch_size / world_size, ...].
        """

    def preprocess(self, raw_batch: Batch) -> Batch:
        """Convert one loaded batch to the input of a Method. This runs inside the training step."""


class ShuffledLoader:
    """Loads batches from an infinite sequence of shuffled epochs, so every batch is full.

    A batch has the keys "real", "rows" (the storage indices) and, for labeled data, "labels".
    """

    def __init__(self, dataset: SampleDataset, options: LoaderOptions) -> None:
        self.dataset = dataset
        self.options = options
        self.device = options.device
        # With None, each batch is read from the storage on the host.
        self.device_storage = _copy_storage_to_device(dataset.storage, options.device)
        self._index_device = torch.device("cpu") if self.device_storage is None else options.device
        self._labels = None
        if dataset.labels is not None:
            self._labels = torch.from_numpy(dataset.labels).to(self._index_device)
        self._epochs_per_block = max(1, SHUFFLE_BLOCK_SIZE // len(dataset))
        self._cached_block: tuple[int, Tensor] | None = None

    def load_batches(self, first_batch_index: int, batch_count: int) -> Batch:
        """Return this rank's part of `batch_count` consecutive batches, in their storage format."""
        batch_size = self.options.batch_size
        indices = self._get_indices(first_batch_index * batch_size, batch_count * batch_size)
        indices = indices.view(batch_count, self.options.world_size, -1)[:, self.options.rank]
        if self.device_storage is None:
            samples = torch.from_numpy(self.dataset.storage[indices.numpy()])
        else:
            samples = self.device_storage[indices]
        batches = {"real": samples, "rows": indices}
        if self._labels is not None:
            batches["labels"] = self._labels[indices]
        return {key: self._move_to_device(tensor) for key, tensor in batches.items()}

    def preprocess(self, raw_batch: Batch) -> Batch:
        """Return `raw_batch` with its "real" samples preprocessed and, if enabled, mirrored."""
        real = self.dataset.preprocess(raw_batch["real"])
        if self.options.mirror:
            flip_mask = torch.rand(len(real), 1, 1, 1, device=real.device) < 0.5
            real = torch.where(flip_mask, real.flip(3), real)
        return raw_batch | {"real": real}

    def _move_to_device(self, tensor: Tensor) -> Tensor:
        if self.device_storage is None and self.device.type == "cuda":
            # A copy from pinned memory does not block the host.
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    def _get_indices(self, position: int, count: int) -> Tensor:
        """Return `count` storage indices, starting at `position` in the sequence of epochs."""
        block_index, start = divmod(position, self._epochs_per_block * len(self.dataset))
        indices = self._get_block(block_index)[start : start + count]
        if len(indices) < count:
            remaining_indices = self._get_indices(position + len(indices), count - len(indices))
            indices = torch.cat([indices, remaining_indices])
        return indices

    def _get_block(self, block_index: int) -> Tensor:
        """Return the storage indices, [epochs * samples], of the shuffled block `block_index`."""
        if self._cached_block is not None:
            cached_index, cached_indices = self._cached_block
            if cached_index == block_index:
                return cached_indices
        rng = create_rng(self.options.seed, "order", block_index)
        epochs = [
            torch.randperm(len(self.dataset), generator=rng) for _ in range(self._epochs_per_block)
        ]
        positions = torch.cat(epochs)
        indices = torch.from_numpy(self.dataset.indices)[positions].to(self._index_device)
        self._cached_block = (block_index, indices)
        return indices


class UnpairedLoader:
    """Loads one batch for each domain, keyed by the domain. The domains shuffle independently."""

    def __init__(self, domains: Mapping[str, SampleDataset], options: LoaderOptions) -> None:
        self.device = options.device
        self.domain_loaders = {}
        for domain, dataset in domains.items():
            domain_options = dataclasses.replace(options, seed=derive_seed(options.seed, domain))
            self.domain_loaders[domain] = ShuffledLoader(dataset, domain_options)

    def load_batches(self, first_batch_index: int, batch_count: int) -> Batch:
        """Return this rank's part of `batch_count` consecutive batches of each domain."""
        return _load_domain_batches(self.domain_loaders, first_batch_index, batch_count)

    def preprocess(self, raw_batch: Batch) -> Batch:
        """Preprocess and, if enabled, mirror the images of each domain independently."""
        return {
            domain: self.domain_loaders[domain].preprocess({"real": pixels})["real"]
            for domain, pixels in raw_batch.items()
        }


class PairedLoader:
    """Loads inputs ("a") and targets ("b") in the same order, with the same shifts and flips."""

    def __init__(self, pairs: PairedDataset, options: LoaderOptions, jitter: bool) -> None:
        self.pairs = pairs
        self.jitter = jitter
        self.flip_probability = 0.5 if options.mirror else 0.0
        self.device = options.device
        domain_options = dataclasses.replace(options, mirror=False)
        self.domain_loaders = {
            domain: ShuffledLoader(dataset, domain_options)
            for domain, dataset in pairs.domains.items()
        }

    def load_batches(self, first_batch_index: int, batch_count: int) -> Batch:
        """Return this rank's part of `batch_count` consecutive batches of each stored domain."""
        return _load_domain_batches(self.domain_loaders, first_batch_index, batch_count)

    def preprocess(self, raw_batch: Batch) -> Batch:
        """Preprocess, shift and flip each pair, and derive the inputs if they are not stored."""
        uniform = torch.rand(3, len(raw_batch["b"]), 1, device=self.device)
        shift_quantiles = uniform[:2] if self.jitter else torch.full_like(uniform[:2], 0.5)
        flip_mask = uniform[2] < self.flip_probability
        batch = {}
        for domain, pixels in raw_batch.items():
            images = self.domain_loaders[domain].dataset.preprocess(pixels).contiguous()
            batch[domain] = shift_and_flip(images, shift_quantiles, flip_mask)
        return self.pairs.add_derived_inputs(batch)


def _load_domain_batches(
    loaders: Mapping[str, ShuffledLoader], first_batch_index: int, batch_count: int
) -> Batch:
    return {
        domain: loader.load_batches(first_batch_index, batch_count)["real"]
        for domain, loader in loaders.items()
    }


def get_device_memory_budget(device: torch.device) -> float:
    """Return how many bytes of samples may be copied to `device`. A CPU reads them in place."""
    if device.type == "cuda":
        free_bytes, _ = torch.cuda.mem_get_info(device)
        return MAX_CUDA_MEMORY_FRACTION * free_bytes
    return 0 if device.type == "cpu" else MAX_MPS_BYTES


def _copy_storage_to_device(storage: Any, device: torch.device) -> Tensor | None:
    """Return a copy of `storage` on `device`, or None if over `get_device_memory_budget`."""
    if storage.nbytes > get_device_memory_budget(device):
        return None
    dtype = torch.tensor(storage[:0]).dtype
    device_storage = torch.empty(storage.shape, dtype=dtype, device=device)
    chunk_size = max(1, UPLOAD_CHUNK_BYTES * len(storage) // storage.nbytes)
    for start in range(0, len(storage), chunk_size):
        chunk = slice(start, start + chunk_size)
        device_storage[chunk] = torch.tensor(storage[chunk])
    return device_storage
