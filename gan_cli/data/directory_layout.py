"""Inference of the train/test split and of the classes from the directory names of image files."""

import collections
import itertools
import re
from typing import Literal, NamedTuple

from gan_cli.data.listing import FileRecord
from gan_cli.utils.formatting import format_count
from gan_cli.utils.log import logger

SPLIT_NAME_PATTERN = re.compile(
    r"(?<![a-z])(train(?:ing)?|test(?:ing)?|val(?:id|idation)?)(?![a-z])", re.IGNORECASE
)
DEFAULT_CLASS = "unsorted"  # the class of images that are siblings of the class directories

Segments = tuple[str, ...]  # the directory names of a relative path


class _DirectoryKey(NamedTuple):
    """A directory, in a form in which the splits of one dataset differ only in `split`."""

    parent: Segments
    stem: str  # the lowercase name without the name of the split
    split: Literal["train", "test"] | None  # "test" includes validation splits


def select_split(files: list[FileRecord], test_split: bool = False) -> dict[FileRecord, str]:
    """Select the training files, or with `test_split` the test and validation files.

    A directory such as "test" is a split only if it has a matching "train" sibling. Otherwise it
    may be a class.

    Returns:
        The directory of each selected file, without the segments that name a split.
    """
    segments_by_file = {file: tuple(file.name.split("/")[:-1]) for file in files}
    splits_by_directory = _find_split_segments(set(segments_by_file.values()))
    selected_files = {}
    skipped_counts = collections.Counter[str]()
    for file, segments in segments_by_file.items():
        splits = splits_by_directory[segments]
        test_names = [segments[depth] for depth, split in splits.items() if split == "test"]
        if bool(test_names) == test_split:
            other_names = (name for depth, name in enumerate(segments) if depth not in splits)
            selected_files[file] = "/".join(other_names)
        elif test_names:
            skipped_counts[test_names[0]] += 1
    for name, count in skipped_counts.items():
        logger.info(
            f'Skipped {format_count(count, "image")} in "{name}", which is not a training split.'
        )
    return selected_files


def _find_split_segments(directories: set[Segments]) -> dict[Segments, dict[int, str]]:
    """Return, for each directory, the split that its segment at each depth names, if any."""
    keys_by_directory = {
        segments: [_parse_segment(segments, depth) for depth in range(len(segments))]
        for segments in directories
    }
    all_keys = {key for keys in keys_by_directory.values() for key in keys}

    def has_both_splits(key: _DirectoryKey) -> bool:
        return {key._replace(split="train"), key._replace(split="test")} <= all_keys

    return {
        segments: {
            depth: key.split for depth, key in enumerate(keys) if key.split and has_both_splits(key)
        }
        for segments, keys in keys_by_directory.items()
    }


def _parse_segment(segments: Segments, depth: int) -> _DirectoryKey:
    name = segments[depth]
    split: Literal["train", "test"] | None = None
    if match := SPLIT_NAME_PATTERN.search(name):
        split = "train" if match[0].lower().startswith("train") else "test"
    return _DirectoryKey(segments[:depth], SPLIT_NAME_PATTERN.sub("", name).lower(), split)


def infer_class_names(directories: list[str]) -> list[str] | None:
    """Return the class of each image given its directory, or None if all share one directory.

    The class is the directory name at the first depth at which `directories` differ.
    """
    distinct_directories = set(directories)
    if len(distinct_directories) < 2:
        return None
    segment_lists = [directory.split("/") for directory in distinct_directories]
    segments_by_depth = enumerate(itertools.zip_longest(*segment_lists))
    depth = next(index for index, segments in segments_by_depth if len(set(segments)) > 1)
    return [[*directory.split("/"), ""][depth] or DEFAULT_CLASS for directory in directories]
