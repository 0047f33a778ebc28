"""The identification of samples by their content, whatever their names and positions.

Where a function takes `domains`, these are the datasets that form each sample together: one
dataset, or the targets and the inputs of pairs.
"""

import dataclasses
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from gan_cli.data.dataset import SampleDataset
from gan_cli.data.normalization import NormalizedArray

PAIR_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # odd, so that multiplying loses no bits


def compute_page_ids(files: Iterable[tuple[str, int]]) -> np.ndarray:
    """Return the ID of each page of `files`, given as (digest, page count), as uint64 [pages].

    Unlike pixels, these IDs do not depend on data.size or on the version of a decoder.
    """
    return _hash_buffers(
        f"{digest}:{page_index}".encode()
        for digest, page_count in files
        for page_index in range(page_count)
    )


def add_sample_ids[D: SampleDataset](dataset: D) -> D:
    """Return `dataset` with `sample_ids`, which are hashes of its values unless it has its own."""
    if dataset.sample_ids is not None:
        return dataset
    return dataclasses.replace(dataset, sample_ids=_hash_buffers(_iter_values(dataset.storage)))


def _iter_values(storage: Any) -> Iterator[np.ndarray]:
    """Yield each sample in a form that does not depend on the other samples."""
    if not isinstance(storage, NormalizedArray):
        yield from map(np.ascontiguousarray, storage)
        return
    for chunk in storage.iter_original_chunks():
        # Appending rows to a table can change its dtype. Adding 0 turns -0.0 into 0.0.
        yield from chunk.astype(np.float64) + 0 if chunk.ndim == 2 else chunk


def _hash_buffers(buffers: Iterable[Any]) -> np.ndarray:
    """Return the first 64 bits of the SHA-256 of each buffer, as uint64."""
    return np.fromiter(
        (int.from_bytes(hashlib.sha256(buffer).digest()[:8]) for buffer in buffers), np.uint64
    )


def get_sample_ids(domains: Sequence[SampleDataset]) -> np.ndarray:
    """Return the IDs of the samples of `domains`, as uint64 [domain_count, sample_count]."""
    ids = [np.asarray(add_sample_ids(domain).sample_ids)[domain.indices] for domain in domains]
    return _distinguish_blank_images(np.stack(ids), domains)


def compute_content_hashes(domains: Sequence[SampleDataset]) -> np.ndarray:
    """Return hashes [domain_count, sample_count] that are equal where the samples' values are.

    They also match files that encode the same pixels differently.
    """
    if not domains[0].file_digests:
        return get_sample_ids(domains)
    hashes = [
        _hash_buffers(np.ascontiguousarray(domain.storage[index]) for index in domain.indices)
        for domain in domains
    ]
    return _distinguish_blank_images(np.stack(hashes), domains)


def _distinguish_blank_images(hashes: np.ndarray, domains: Sequence[SampleDataset]) -> np.ndarray:
    """Return `hashes`, [domains, count], with the pair's hash for each single-color image.

    Pairs that share only such an image, such as an empty mask, are not duplicates.
    """
    if len(domains) == 1:
        return hashes
    is_blank = [
        [_is_blank(domain.storage[index]) for index in domain.indices] for domain in domains
    ]
    return np.where(is_blank, hashes[0] * PAIR_HASH_MULTIPLIER + hashes[1], hashes)


def _is_blank(image: np.ndarray) -> bool:
    # The middle row settles it for most images, without reading the rest.
    return all((pixels == image[0, 0]).all() for pixels in (image[len(image) // 2], image))


def find_duplicate_groups(domains: Sequence[SampleDataset]) -> np.ndarray:
    """Return each sample's group index, [count]. Samples equal in any domain share a group."""
    hashes = compute_content_hashes(domains)
    classes_by_domain = [np.unique(row, return_inverse=True)[1] for row in hashes]
    groups = np.arange(hashes.shape[1])
    while True:
        previous_groups = groups
        for equivalence_classes in classes_by_domain:
            min_groups = np.full(len(groups), len(groups))
            np.minimum.at(min_groups, equivalence_classes, groups)
            groups = min_groups[equivalence_classes]
        groups = groups[groups]  # shortens long chains of pairs
        if np.array_equal(groups, previous_groups):
            return np.unique(groups, return_inverse=True)[1]
