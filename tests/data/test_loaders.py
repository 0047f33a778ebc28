"""Tests of the order, sharding and mirroring of training batches."""

import numpy as np
import pytest
import torch

from gan_cli.data import loaders
from gan_cli.data.dataset import ImageDataset
from gan_cli.data.loaders import LoaderOptions, ShuffledLoader
from gan_cli.utils.size import Size


def create_loader(sample_count, batch_size, **options):
    """Return a CPU loader of 2x2 images whose pixels and label equal their index."""
    indices = np.arange(sample_count)
    pixels = np.tile(indices.astype(np.uint8).reshape(-1, 1, 1, 1), (1, 2, 2, 1))
    dataset = ImageDataset(pixels, "", labels=indices, size=Size(2, 2))
    return ShuffledLoader(dataset, LoaderOptions(batch_size, torch.device("cpu"), **options))


@pytest.mark.parametrize("seed", range(8))
def test_each_epoch_is_a_permutation_from_any_start(seed, monkeypatch):
    monkeypatch.setattr(loaders, "SHUFFLE_BLOCK_SIZE", 40)
    sample_count, batch_size = np.random.default_rng(seed).integers(3, 60, 2).tolist()
    batches = create_loader(sample_count, batch_size, seed=seed).load_batches(0, sample_count)
    assert batches["real"][..., 0, 0, 0].equal(batches["labels"].byte())

    epochs = batches["labels"].view(batch_size, sample_count)
    assert (epochs.sort().values == torch.arange(sample_count)).all()
    assert len(epochs.unique(dim=0)) > 1

    third_batch = create_loader(sample_count, batch_size, seed=seed).load_batches(2, 1)
    assert third_batch["labels"].equal(batches["labels"][2:3])


def test_ranks_partition_single_process_batch():
    shards = [
        create_loader(50, 12, rank=rank, world_size=3).load_batches(4, 2)["labels"]
        for rank in range(3)
    ]
    assert torch.cat(shards, 1).equal(create_loader(50, 12).load_batches(4, 2)["labels"])


@pytest.mark.parametrize(("mirror", "expected_fraction"), [(False, 0), (True, 0.5)])
def test_mirror_flips_half_of_images(mirror, expected_fraction):
    torch.manual_seed(0)
    pixels = torch.tensor([0, 255], dtype=torch.uint8).view(1, 1, 2, 1).repeat(400, 2, 1, 1)
    images = create_loader(3, 1, mirror=mirror).preprocess({"real": pixels})["real"]
    flipped_fraction = (images[:, 0, 0, 0] == 1).float().mean()
    assert flipped_fraction == pytest.approx(expected_fraction, abs=0.08)


class ChunkRecordingStorage:
    """Mocks the storage of 300 large images, and records the longest slice that is read."""

    image_bytes = 3 * 2**20
    shape = (300, 1024, 1024, 3)
    nbytes = 300 * image_bytes
    max_chunk_size = 0

    def __len__(self):
        return 300

    def __getitem__(self, chunk):
        chunk_size = len(range(300)[chunk])
        self.max_chunk_size = max(self.max_chunk_size, chunk_size)
        return np.zeros((chunk_size, 1, 1, 3), np.uint8)


def test_upload_to_device_uses_bounded_chunks():
    storage = ChunkRecordingStorage()
    dataset = ImageDataset(storage, "", size=Size(1024, 1024))
    ShuffledLoader(dataset, LoaderOptions(batch_size=1, device=torch.device("meta")))
    assert 0 < storage.max_chunk_size * storage.image_bytes <= 2**26
