"""Loading of a directory or zip archive of image files as a dataset."""

import collections
import contextlib
import dataclasses
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gan_cli.config.field_types import IMAGE_SIDE_RANGE
from gan_cli.data.cache import CacheEntry, decode_with_cache
from gan_cli.data.dataset import ImageDataset
from gan_cli.data.directory_layout import infer_class_names, select_split
from gan_cli.data.domain_inference import infer_decode_options
from gan_cli.data.fingerprints import compute_files_fingerprint
from gan_cli.data.identity import compute_page_ids
from gan_cli.data.listing import FileRecord, find_image_files, open_source
from gan_cli.data.stylegan_labels import read_stylegan_classes
from gan_cli.images.decode import DecodeOptions
from gan_cli.images.formats import IMAGE_EXTENSIONS
from gan_cli.images.value_range import (
    ValueRange,
    estimate_common_range,
    estimate_full_range,
    is_blank,
    is_within,
)
from gan_cli.utils.errors import UserError
from gan_cli.utils.formatting import format_count, format_names
from gan_cli.utils.hashing import compute_fingerprint
from gan_cli.utils.log import logger
from gan_cli.utils.size import Size

MAX_INVALID_FRACTION = 0.1  # of the files, that may be unreadable or blank
# A crop that retains less of an image's area is heavy. A square crop of a 4:3 photo retains 0.75.
MIN_RETAINED_AREA = 0.76
MAX_PROBED_FILE_BYTES = 2**25  # one file up to this size is decoded at every start


@dataclass(frozen=True)
class DecodedDirectory:
    """The decoded images of one split of a directory or zip archive.

    Attributes:
        pixels: The pages of all files, as [count, height, width, channels] in the storage format.
        entries: The readable files, in the order of `pixels`.
        options: The effective decode options. The files determine `include_generated`, and
            whichever of `description`, `size`, `channels` and `value_range` were not set.
        subdirectories: The directory of each file name, without the segments that name a split.
    """

    pixels: np.ndarray
    entries: list[CacheEntry]
    options: DecodeOptions
    subdirectories: dict[str, str]


def load_image_folder(source: Path, options: DecodeOptions, cache_directory: Path) -> ImageDataset:
    """Load the directory or zip archive `source`, with classes from its layout or labels."""
    decoded = decode_directory(source, options, cache_directory)
    log_heavy_cropping(decoded.entries, decoded.options)
    content_ids = []
    file_names = []
    for entry in decoded.entries:
        for page_index in range(entry.page_count):
            content_ids.append(f"{entry.digest}:{page_index}" if page_index else entry.digest)
            file_names.append(entry.name)

    classes, labels = _find_classes(source, decoded, file_names)
    hashed_ids = content_ids if options.is_legacy else sorted(content_ids)
    dataset = ImageDataset(
        storage=decoded.pixels,
        fingerprint=compute_files_fingerprint(decoded.options, hashed_ids),
        labels=labels,
        classes=classes,
        file_digests={entry.name: entry.digest for entry in decoded.entries},
        sample_ids=compute_page_ids((entry.digest, entry.page_count) for entry in decoded.entries),
        size=decoded.options.size,
        value_range=decoded.options.value_range,
        description=decoded.options.description,
        has_gray_files=all(
            page.color_channels == 1 for entry in decoded.entries for page in entry.page_traits
        ),
    )
    return dataset if options.is_legacy else _sort_by_content(dataset, content_ids)


def _find_classes(
    source: Path, decoded: DecodedDirectory, file_names: list[str]
) -> tuple[list[str], np.ndarray | None]:
    """Return the class names and int64 labels, [len(file_names)], or ([], None) without classes."""
    class_names = None
    if decoded.options.keeps_precision:
        class_names = read_stylegan_classes(source, file_names)
    if class_names is None:
        class_names = infer_class_names([decoded.subdirectories[name] for name in file_names]) or []
        classes = sorted(set(class_names))
    else:  # StyleGAN's class indices sort as numbers
        classes = sorted(set(class_names), key=lambda name: (len(name), name))
    if len(classes) < 2:
        return [], None
    label_by_name = {name: label for label, name in enumerate(classes)}
    return classes, np.array([label_by_name[name] for name in class_names], np.int64)


def _sort_by_content(dataset: ImageDataset, content_ids: list[str]) -> ImageDataset:
    """Order `dataset` by file content, so that renaming files or classes does not affect a run."""
    labels = [0] * len(content_ids) if dataset.labels is None else dataset.labels.tolist()
    ids_by_label = collections.defaultdict(list)
    for content_id, label in zip(content_ids, labels, strict=True):
        ids_by_label[label].append(content_id)
    class_fingerprints = [
        compute_fingerprint("".join(sorted(ids_by_label[label])).encode())
        for label in range(len(ids_by_label))
    ]
    tie_breakers = [class_fingerprints[label] for label in labels]
    return dataclasses.replace(
        dataset,
        subset_indices=np.lexsort((tie_breakers, content_ids)),
        class_fingerprints=class_fingerprints if dataset.classes else [],
    )


def has_test_split(source: Path, options: DecodeOptions) -> bool:
    """Return whether `source` has a test or validation directory beside a training directory."""
    if options.is_legacy:
        return False
    return bool(select_split(find_image_files(source, options.extensions), test_split=True))


def decode_directory(
    source: Path, options: DecodeOptions, cache_directory: Path
) -> DecodedDirectory:
    """Decode the split of the directory or zip archive `source` that `options` selects."""
    if not source.exists():
        raise UserError(f"{source} is missing.")
    source = source.resolve()
    if cache_directory.resolve().is_relative_to(source):
        raise UserError(
            f"The cache, {cache_directory}, would be inside the image directory {source}. "
            "Set data.cache to another directory."
        )
    files = find_image_files(source, options.extensions)
    if not files:
        raise UserError(
            f"{source} has no images. It and its subdirectories were searched for files that are "
            f"not hidden and end in {', '.join(IMAGE_EXTENSIONS)}."
        )
    if options.is_legacy:
        logger.info("data.rules is 1, so the directory is read as version 0.1.0 read it.")
        subdirectories = {file: file.name.rpartition("/")[0] for file in files}
    else:
        subdirectories = select_split(files, options.test_split)
    return _decode_files(source, subdirectories, options, cache_directory)


def _decode_files(
    source: Path,
    subdirectories: dict[FileRecord, str],
    options: DecodeOptions,
    cache_directory: Path,
) -> DecodedDirectory:
    """Decode the keys of `subdirectories`, and do so again if the files call for other options."""
    files = list(subdirectories)
    first_options = _guess_options(source, files, options)
    decoded = decode_with_cache(source, files, first_options, cache_directory)
    generated_names = [entry.name for entry in decoded.entries if entry.is_generated]
    has_pages = any(entry.page_count or entry.trait_fields for entry in decoded.entries)
    if generated_names and not has_pages:
        _check_generated_source(source, generated_names)
        options = dataclasses.replace(options, include_generated=True)
        return _decode_files(source, subdirectories, options, cache_directory)

    if has_pages:
        options = _complete_options(options, decoded.entries)
        if options != first_options:
            decoded = decode_with_cache(source, files, options, cache_directory)
    if generated_names:
        logger.info(
            f"Skipped {format_count(len(generated_names), 'image')} that gan-train wrote, such as "
            f"{generated_names[0]}."
        )
    entries = [entry for entry in decoded.entries if not entry.is_generated]
    return DecodedDirectory(
        pixels=decoded.pixels,
        entries=_select_readable_files(source, entries),
        options=options,
        subdirectories={file.name: directory for file, directory in subdirectories.items()},
    )


def _guess_options(source: Path, files: list[FileRecord], options: DecodeOptions) -> DecodeOptions:
    """Return the options of a first pass over `files`, which finds the traits of every page.

    If one file suggests ordinary 8-bit images, that pass stores them, and usually is the only one.
    Otherwise it stores no pixels. The guess affects only the time that loading takes.
    """
    if options.description or not options.keeps_precision:
        return options
    traits_only_options = dataclasses.replace(options, channels=0)
    file = files[len(files) // 2] if files else None
    if file is None or not 0 < file.size <= MAX_PROBED_FILE_BYTES:
        return traits_only_options
    # The pass itself reports an unreadable file.
    with contextlib.suppress(Exception), open_source(source) as open_file:
        with open_file(file.name) as stream:
            traits = options.measure_traits(next(options.decode_pages(stream)))
        guess = infer_decode_options([traits], options, value_range=None)
        if guess.description and guess.description.is_eight_bit:
            return guess
    return traits_only_options


def _complete_options(options: DecodeOptions, entries: list[CacheEntry]) -> DecodeOptions:
    """Return `options` with the values that depend on all of `entries`."""
    if options.description:
        return options
    page_ranges = [page_range for entry in entries for page_range in entry.value_ranges]
    if options.keeps_precision:
        return _infer_domain_options(options, entries, page_ranges)
    if page_ranges and options.value_range is None:
        value_range = estimate_common_range(page_ranges)
        _check_blank_files(entries, value_range)
        return dataclasses.replace(options, value_range=value_range)
    return options if page_ranges else dataclasses.replace(options, value_range=None)


def _infer_domain_options(
    options: DecodeOptions, entries: list[CacheEntry], page_ranges: list[ValueRange]
) -> DecodeOptions:
    """Return `options` with the domain description of `entries`, for full-precision decoding."""
    pages = [page for entry in entries for page in entry.page_traits]
    full_range = options.value_range if page_ranges else None
    if page_ranges and full_range is None:
        extremes = [page_extremes for page in pages for page_extremes in page.extremes]
        full_range = estimate_full_range(page_ranges, extremes)
    completed = infer_decode_options(pages, options, full_range)
    if page_ranges and completed.value_range and options.value_range is None:
        _check_blank_files(entries, estimate_common_range(page_ranges))
        _log_poorly_scaled_files(entries, completed.value_range)
    return completed


def _log_poorly_scaled_files(entries: list[CacheEntry], value_range: ValueRange) -> None:
    """Warn about files that `value_range` clips, and about highlights that dwarf other values."""
    black, white = value_range
    page_ranges = [(entry.name, bounds) for entry in entries for bounds in entry.value_ranges]
    clipped_names = {name for name, bounds in page_ranges if not is_within(bounds, value_range)}
    if clipped_names:
        logger.warning(
            f"{format_count(len(clipped_names), 'file')} far outside the others' range, {black:g} "
            f"to {white:g}, will be clipped: {format_names(sorted(clipped_names))}. "
            "data.range=[black,white] sets another range."
        )
    if all(is_blank(bounds, value_range) for _, bounds in page_ranges):
        logger.warning(
            f"Isolated values extend the range to [{black:g},{white:g}], of which the others span "
            "under 1/255. If they are sensor faults, set data.range=[black,white]."
        )


def _check_generated_source(source: Path, generated_names: list[str]) -> None:
    """Raise UserError if all `generated_names` are in one subdirectory of `source`, or else log.

    The error suggests that `source` is the wrong directory, which merely has earlier output.
    """
    top_level_names = {name.partition("/")[0] for name in generated_names}
    if len(top_level_names) == 1 and "/" in generated_names[0]:
        raise UserError(
            f"The only images in {source} are ones that gan-train wrote. To use those, give the "
            f"path {source / top_level_names.pop()}."
        )
    logger.info(f"All images in {source} are ones that gan-train wrote.")


def _select_readable_files(source: Path, entries: list[CacheEntry]) -> list[CacheEntry]:
    """Return the readable `entries` and log the others. Raise UserError if too many fail."""
    unreadable_entries = [entry for entry in entries if entry.skip_reason]
    for entry in unreadable_entries:
        logger.warning(f"Skipped {entry.name}: {entry.skip_reason}")
    if len(unreadable_entries) > MAX_INVALID_FRACTION * len(entries):
        raise UserError(
            f"{len(unreadable_entries)} of the {len(entries)} images in {source} are unreadable, "
            f"which is over {MAX_INVALID_FRACTION:.0%}. Repair or remove the files listed above."
        )
    return [entry for entry in entries if entry.page_count]


def _check_blank_files(entries: list[CacheEntry], value_range: ValueRange) -> None:
    """Warn about files that `value_range` makes blank, or raise UserError if there are many."""
    blank_names = [
        entry.name
        for entry in entries
        if entry.value_ranges
        and all(is_blank(page_range, value_range) for page_range in entry.value_ranges)
    ]
    if not blank_names:
        return
    black, white = value_range
    message = (
        f"With {black:g} as black and {white:g} as white, "
        f"{format_count(len(blank_names), 'file')} would be blank: {format_names(blank_names)}."
    )
    if len(blank_names) > max(1, MAX_INVALID_FRACTION * len(entries)):
        raise UserError(
            f"{message} Convert the files to one scale, or set data.range=[black,white]."
        )
    logger.warning(message)


def log_heavy_cropping(entries: list[CacheEntry], options: DecodeOptions) -> None:
    """Log a better data.size or data.fit if most images lose a quarter or more to the crop."""
    if options.fit != "crop":
        return
    aspect_ratios = np.array([entry.aspect_ratio for entry in entries])
    if _compute_heavily_cropped_fraction(aspect_ratios, options.size) <= 0.5:
        return
    suggested_size = _suggest_size(aspect_ratios, options.size.resolution)
    if _compute_heavily_cropped_fraction(aspect_ratios, suggested_size) >= 0.5:
        advice = "data.fit=pad keeps all of each image."
    else:
        advice = f"data.size={suggested_size} fits most of them."
    logger.info(
        f"At {options.size} px, the crop removes a quarter or more of most images. {advice}"
    )


def _compute_heavily_cropped_fraction(aspect_ratios: np.ndarray, size: Size) -> float:
    retained_areas = np.exp(-abs(np.log(aspect_ratios * size.height / size.width)))
    return float(np.mean(retained_areas < MIN_RETAINED_AREA))


def _suggest_size(aspect_ratios: np.ndarray, resolution: int) -> Size:
    """Return a size of about `resolution`² px with the median of `aspect_ratios`, [count].

    Each side is rounded to a multiple of 4, and clipped to IMAGE_SIDE_RANGE.
    """
    width_scale = np.quantile(aspect_ratios, 0.5, method="lower") ** 0.5
    sides = np.round(resolution * np.array([1 / width_scale, width_scale]) / 4) * 4
    height, width = np.clip(sides, IMAGE_SIDE_RANGE[0], IMAGE_SIDE_RANGE[-1]).astype(int).tolist()
    return Size(height, width)
