"""Matching of inputs to targets: across two directories, within side-by-side files, or derived."""

import unicodedata
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from torch import Tensor

from gan_cli.data.cache import CacheEntry
from gan_cli.data.dataset import ImageDataset
from gan_cli.data.fingerprints import compute_files_fingerprint
from gan_cli.data.identity import compute_page_ids
from gan_cli.data.image_folder import decode_directory, log_heavy_cropping
from gan_cli.data.paired_dataset import PairedDataset
from gan_cli.images.decode import DecodeOptions
from gan_cli.utils.errors import UserError
from gan_cli.utils.formatting import format_count, format_names, format_path
from gan_cli.utils.log import logger

# The relative difference allowed within a pair, because the sides of a resized copy are rounded.
ASPECT_RATIO_TOLERANCE = 0.02


class DomainFiles:
    """The decoded files of one domain of a paired dataset, before they are matched."""

    def __init__(self, source: Path, options: DecodeOptions, cache_directory: Path) -> None:
        self.source = source
        self.decoded = decode_directory(source, options, cache_directory)
        self.entries = self.decoded.entries

    def map_by_pair_key(self) -> dict[str, CacheEntry]:
        """Return the entries by the key that matches them with the other domain's.

        The key is the file's path without its extension, letter case and split directory.
        """
        entries_by_key: dict[str, CacheEntry] = {}
        for entry in self.entries:
            stem = f"{self.decoded.subdirectories[entry.name]}/{PurePosixPath(entry.name).stem}"
            key = unicodedata.normalize("NFC", stem).casefold()
            if key in entries_by_key:
                raise UserError(
                    f"{format_path(self.source)} has both {entries_by_key[key].name} and "
                    f"{entry.name}, so their pairing is ambiguous. Remove or rename one."
                )
            entries_by_key[key] = entry
        return entries_by_key

    def create_dataset(self, entries: list[CacheEntry]) -> ImageDataset:
        """Return a dataset of the pages of `entries`, in that order."""
        indices_by_name = {}
        start = 0
        for entry in self.entries:
            indices_by_name[entry.name] = range(start, start + entry.page_count)
            start += entry.page_count
        indices = [index for entry in entries for index in indices_by_name[entry.name]]
        options = self.decoded.options
        return ImageDataset(
            storage=self.decoded.pixels,
            fingerprint=compute_files_fingerprint(options, [entry.digest for entry in entries]),
            subset_indices=np.array(indices),
            file_digests={entry.name: entry.digest for entry in entries},
            sample_ids=compute_page_ids((entry.digest, entry.page_count) for entry in self.entries),
            size=options.size,
            value_range=options.value_range,
            description=options.description,
        )


class _FilePair(NamedTuple):
    input: CacheEntry
    target: CacheEntry

    def has_equal_shapes(self) -> bool:
        difference = abs(self.input.aspect_ratio / self.target.aspect_ratio - 1)
        has_equal_page_counts = self.input.page_count == self.target.page_count
        return difference <= ASPECT_RATIO_TOLERANCE and has_equal_page_counts


def match_pairs(inputs: DomainFiles, targets: DomainFiles) -> PairedDataset:
    """Pair the files of `inputs` and `targets` by name, and order the pairs by file content."""
    if inputs.source == targets.source:
        pairs = _match_file_halves(inputs, targets)
    else:
        pairs = _match_file_names(inputs, targets)
    mismatched_names = [pair.input.name for pair in pairs if not pair.has_equal_shapes()]
    if mismatched_names:
        raise UserError(
            f"In {format_count(len(mismatched_names), 'pair')}, the two images differ in shape, so "
            f"their pixels cannot correspond: {format_names(mismatched_names)}. Crop them to one "
            "aspect ratio, or remove them."
        )
    pairs.sort(key=lambda pair: (pair.target.digest, pair.input.digest))
    target_entries = [pair.target for pair in pairs]
    log_heavy_cropping(target_entries, targets.decoded.options)
    return PairedDataset(
        targets=targets.create_dataset(target_entries),
        inputs=inputs.create_dataset([pair.input for pair in pairs]),
    )


def derive_pairs(targets: DomainFiles, input_filter: Callable[[Tensor], Tensor]) -> PairedDataset:
    """Pair each of `targets` with its result under `input_filter`, ordered by file content."""
    log_heavy_cropping(targets.entries, targets.decoded.options)
    sorted_entries = sorted(targets.entries, key=lambda entry: entry.digest)
    return PairedDataset(targets=targets.create_dataset(sorted_entries), input_filter=input_filter)


def _match_file_halves(inputs: DomainFiles, targets: DomainFiles) -> list[_FilePair]:
    inputs_by_name = {entry.name: entry for entry in inputs.entries}
    return [
        _FilePair(inputs_by_name[target.name], target)
        for target in targets.entries
        if target.name in inputs_by_name
    ]


def _match_file_names(inputs: DomainFiles, targets: DomainFiles) -> list[_FilePair]:
    """Pair the files that have equal keys, and warn about the others."""
    inputs_by_key = inputs.map_by_pair_key()
    targets_by_key = targets.map_by_pair_key()
    shared_keys = inputs_by_key.keys() & targets_by_key.keys()
    if not shared_keys:
        raise UserError(
            f"No file in {format_path(inputs.source)} has the name of one in "
            f"{format_path(targets.source)}. For example, they have {inputs.entries[0].name} and "
            f"{targets.entries[0].name}. Give both files of a pair the same name or, if the images "
            "are unpaired, use model=cyclegan."
        )
    _warn_unmatched_files(inputs.source, inputs_by_key, shared_keys)
    _warn_unmatched_files(targets.source, targets_by_key, shared_keys)
    return [_FilePair(inputs_by_key[key], targets_by_key[key]) for key in sorted(shared_keys)]


def _warn_unmatched_files(
    source: Path, entries_by_key: dict[str, CacheEntry], shared_keys: set[str]
) -> None:
    unmatched_names = [
        entry.name for key, entry in entries_by_key.items() if key not in shared_keys
    ]
    if unmatched_names:
        logger.warning(
            f"Skipped {format_count(len(unmatched_names), 'file')} in {format_path(source)} "
            f"without a matching file: {format_names(unmatched_names, 10)}."
        )
