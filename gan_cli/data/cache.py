"""A disk cache of decoded images, so that each file is decoded only once.

Each combination of a source and decode options has one cache subdirectory, which holds snapshots.
A snapshot is two files. NAME.pixels has the concatenated pixels of the readable images. NAME.index
has one JSON line for each batch of files whose pixels have been flushed to disk. A new snapshot
copies what it can from older or interrupted ones, and then replaces them. A snapshot is never
modified, so a job that has memory-mapped one is not affected.
"""

import contextlib
import hashlib
import itertools
import json
import math
import os
import shutil
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock
from PIL import UnidentifiedImageError
from tqdm import tqdm

from gan_cli.data.fingerprints import compute_cache_key
from gan_cli.data.listing import FileOpener, FileRecord, open_source
from gan_cli.images.decode import DecodeOptions
from gan_cli.images.formats import allow_large_images
from gan_cli.images.marker import has_marker
from gan_cli.images.page_traits import PageTraits
from gan_cli.images.storage_format import ChannelMismatchError
from gan_cli.images.value_range import ValueRange
from gan_cli.utils.cache import create_private_directory, restrict_to_owner
from gan_cli.utils.errors import UserError
from gan_cli.utils.files import sync_file
from gan_cli.utils.log import logger

FILES_PER_FLUSH = 256
CACHE_KEY_PATTERN = "[0-9a-f]" * 16
GENERATED_SKIP_REASON = "gan-train wrote it"  # a sentinel that index files store


class CacheEntry(NamedTuple):
    """The result of decoding one file. Index files store the fields in this order."""

    name: str
    size: int
    change_stamp: int
    skip_reason: str  # why the file has no pixels; empty if it has
    digest: str = ""  # of the file's bytes
    page_count: int = 0
    value_ranges: Sequence[ValueRange] = ()  # of each high-bit-depth page
    aspect_ratio: float = 1.0  # the width divided by the height of the upright first page
    trait_fields: Sequence[Sequence[Any]] = ()  # the PageTraits of each page, if data.rules is 3

    @property
    def file(self) -> FileRecord:
        """The version of the file that was decoded."""
        return FileRecord(self.name, self.size, self.change_stamp)

    @property
    def page_traits(self) -> list[PageTraits]:
        """The traits of each page."""
        return [PageTraits(*fields) for fields in self.trait_fields]

    @property
    def is_generated(self) -> bool:
        """Whether the file was skipped because gan-train wrote it."""
        return self.skip_reason == GENERATED_SKIP_REASON


@dataclass(frozen=True)
class DecodedImages:
    """The pixels of a list of files.

    Attributes:
        pixels: The pages of the readable files, as memory-mapped [count, height, width, channels]
            in the storage format.
        entries: One entry for each file, in the order of `pixels`.
    """

    pixels: np.ndarray
    entries: list[CacheEntry]


def decode_with_cache(
    source: Path, files: list[FileRecord], options: DecodeOptions, cache_directory: Path
) -> DecodedImages:
    """Return the pixels of `files` in `source`, decoding only those that are not yet cached."""
    directory = cache_directory / compute_cache_key(source, options)
    try:
        create_private_directory(directory)
        _restrict_existing_caches(cache_directory)
        with FileLock(directory / "lock"):
            return _update_snapshots(directory, source, files, options)
    except OSError as error:
        raise UserError(
            f"The cache in {cache_directory} cannot be written: {error.strerror}. "
            "Set data.cache to another directory."
        ) from None


def _restrict_existing_caches(cache_directory: Path) -> None:
    """Restrict every snapshot in `cache_directory`, for any source, to its owner.

    `cache_directory` itself is left as it is, since data.cache may name a shared directory.
    """
    for path in cache_directory.glob(f"{CACHE_KEY_PATTERN}/*"):
        if path.suffix in (".pixels", ".index"):
            restrict_to_owner(path.parent)
            restrict_to_owner(path)


def _update_snapshots(
    directory: Path, source: Path, files: list[FileRecord], options: DecodeOptions
) -> DecodedImages:
    """Return the snapshot of exactly `files`, writing it if necessary, and delete all others."""
    entries_by_index = {path: _read_index(path, options) for path in directory.glob("*.index")}
    index_path = _find_snapshot(entries_by_index, files)
    if index_path is None:
        index_path = directory / f"{uuid.uuid4().hex}.index"
        _check_free_space(directory, len(files), options)
        _write_snapshot(index_path, source, files, options, entries_by_index)
        entries = _read_index(index_path, options)
    else:
        entries = entries_by_index[index_path]
    for path in [*directory.glob("*.index"), *directory.glob("*.pixels")]:
        if path.stem != index_path.stem:
            with contextlib.suppress(PermissionError):  # on Windows, while another job maps it
                path.unlink()
    return DecodedImages(_map_pixels(index_path, entries, options), entries)


def _find_snapshot(
    entries_by_index: dict[Path, list[CacheEntry]], files: list[FileRecord]
) -> Path | None:
    """Return the index path of a snapshot that has exactly `files`, if there is one."""
    for index_path, entries in entries_by_index.items():
        if [entry.file for entry in entries] == files:
            return index_path
    return None


def _count_bytes(page_count: int, options: DecodeOptions) -> int:
    return page_count * math.prod(options.storage_shape) * options.storage_dtype.itemsize


def _read_index(index_path: Path, options: DecodeOptions) -> list[CacheEntry]:
    """Return the entries in `index_path`, or [] if the pixel file is missing or truncated."""
    entries: list[CacheEntry] = []
    # Parsing stops at a line that a crash left incomplete.
    with contextlib.suppress(ValueError, TypeError), index_path.open("rb") as index_file:
        for line in index_file:
            entries += [CacheEntry(*fields) for fields in json.loads(line)]
    pixel_path = index_path.with_suffix(".pixels")
    required_bytes = _count_bytes(sum(entry.page_count for entry in entries), options)
    if not pixel_path.exists() or pixel_path.stat().st_size < required_bytes:
        return []
    return entries


def _map_pixels(index_path: Path, entries: list[CacheEntry], options: DecodeOptions) -> np.ndarray:
    page_count = sum(entry.page_count for entry in entries)
    shape = (page_count, *options.storage_shape)
    dtype = options.storage_dtype
    if 0 in shape:
        return np.empty(shape, dtype)  # an empty file cannot be memory-mapped
    return np.asarray(np.memmap(index_path.with_suffix(".pixels"), dtype, "r", shape=shape))


def _check_free_space(directory: Path, file_count: int, options: DecodeOptions) -> None:
    required_bytes = _count_bytes(file_count, options)
    free_bytes = shutil.disk_usage(directory).free
    if required_bytes > free_bytes:
        raise UserError(
            f"The cache needs {required_bytes / 1e6:,.0f} MB and {directory.parent} has "
            f"{free_bytes / 1e6:,.0f} MB free. Set data.cache to another disk, or lower data.size."
        )


def _collect_reusable_files(
    entries_by_index: dict[Path, list[CacheEntry]], options: DecodeOptions
) -> dict[FileRecord, tuple[CacheEntry, np.ndarray]]:
    """Return the entry and the pixels of each cached file, except for those that failed."""
    reusable_files = {}
    for index_path, entries in entries_by_index.items():
        pixels = _map_pixels(index_path, entries, options)
        start = 0
        for entry in entries:
            if entry.page_count or entry.is_generated:
                reusable_files[entry.file] = (entry, pixels[start : start + entry.page_count])
            start += entry.page_count
    return reusable_files


def _write_snapshot(
    index_path: Path,
    source: Path,
    files: list[FileRecord],
    options: DecodeOptions,
    entries_by_index: dict[Path, list[CacheEntry]],
) -> None:
    """Write a snapshot of `files`, reusing the pixels of the snapshots in `entries_by_index`."""
    reusable_files = _collect_reusable_files(entries_by_index, options)
    new_file_count = sum(file not in reusable_files for file in files)
    if new_file_count and options.channels:
        megabytes = _count_bytes(len(files), options) / 1e6
        logger.info(
            f"Decoding {new_file_count:,} images into a cache of {megabytes:,.1f} MB in "
            f"{index_path.parent}"
        )

    def load_file(file: FileRecord) -> tuple[CacheEntry, bytes]:
        if file in reusable_files:
            entry, pixels = reusable_files[file]
            return entry, pixels.tobytes()
        return _decode_file(open_file, file, options)

    for path in (index_path.with_suffix(".pixels"), index_path):
        path.touch(0o600)
    with (
        allow_large_images(),
        open_source(source) as open_file,
        index_path.with_suffix(".pixels").open("wb") as pixel_file,
        index_path.open("w", encoding="ascii") as index_file,
        ThreadPoolExecutor(os.cpu_count()) as executor,  # Pillow releases the GIL while decoding
        tqdm(total=len(files), unit=" images", disable=None, leave=False) as progress_bar,
    ):
        for file_batch in itertools.batched(files, FILES_PER_FLUSH):
            entries = []
            for entry, pixel_bytes in executor.map(load_file, file_batch):
                entries.append(entry)
                pixel_file.write(pixel_bytes)
                progress_bar.update()
            sync_file(pixel_file)
            print(json.dumps(entries), file=index_file, flush=True)


def _decode_file(
    open_file: FileOpener, file: FileRecord, options: DecodeOptions
) -> tuple[CacheEntry, bytes]:
    """Return the entry and the pixel bytes of `file`. A decoding error becomes its skip reason."""
    if file.size == 0:  # a named pipe also has size 0, and opening one would block
        return CacheEntry(*file, skip_reason="the file is empty or a broken symlink"), b""
    try:
        return _decode_pages(open_file, file, options)
    except UnidentifiedImageError:
        skip_reason = "the file is not in a supported image format"
    except (MemoryError, UserError):  # not a property of the file, so it must not be cached
        raise
    except Exception as error:  # decoders raise many exception types
        skip_reason = str(error).strip() or type(error).__name__
        if isinstance(error, OSError) and error.errno:
            # An I/O error may be transient. A mismatched stamp makes the next load try again.
            file = file._replace(change_stamp=0)
    return CacheEntry(*file, skip_reason=skip_reason), b""


def _decode_pages(
    open_file: FileOpener, file: FileRecord, options: DecodeOptions
) -> tuple[CacheEntry, bytes]:
    page_bytes = []
    value_ranges = []
    aspect_ratios = []
    page_traits = []
    skip_reason = ""
    with open_file(file.name) as stream:
        if not options.include_generated and has_marker(stream):
            return CacheEntry(*file, skip_reason=GENERATED_SKIP_REASON), b""
        for page in options.decode_pages(stream):
            if options.keeps_precision:
                page_traits.append(options.measure_traits(page))
            try:
                page_bytes.append(options.fit_page(page).tobytes() if options.channels else b"")
            except ChannelMismatchError as error:  # the traits may call for other options
                skip_reason = str(error)
            value_ranges += page.value_ranges
            aspect_ratios.append(page.aspect_ratio)
        stream.seek(0)
        digest = hashlib.file_digest(stream, "sha256").hexdigest()[:16]
    if skip_reason:
        page_bytes = []
    entry = CacheEntry(
        *file,
        skip_reason=skip_reason,
        digest=digest,
        page_count=len(page_bytes),
        value_ranges=value_ranges,
        aspect_ratio=aspect_ratios[0],
        trait_fields=page_traits,
    )
    return entry, b"".join(page_bytes)
