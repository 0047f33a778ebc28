"""Reading and writing of the SplitRecord in a run directory."""

import zipfile
from pathlib import Path

import numpy as np

from gan_cli.config.dataset_info import DatasetInfo, Modality
from gan_cli.config.raw_config import RawConfig
from gan_cli.data.dataset import SampleDataset
from gan_cli.data.directory_layout import infer_class_names
from gan_cli.data.identity import compute_page_ids
from gan_cli.data.modules.paired import DEFAULT_HOLDOUT_FRACTION, compute_holdout_count
from gan_cli.data.settings import DOMAINS
from gan_cli.data.split_record import SplitRecord
from gan_cli.data.splits import shuffle_positions, split_holdout
from gan_cli.runs.directory import SPLIT_FILE, RunDirectory
from gan_cli.utils.errors import UserError
from gan_cli.utils.files import open_atomic

UNKNOWN_SPLIT_RECORD = SplitRecord(is_inferred=True, is_complete=False)


def write_split_record(run: RunDirectory, record: SplitRecord) -> None:
    """Write a non-empty `record` to split.npz in the directory of `run`."""
    if not record.is_empty:
        with open_atomic(run.path / SPLIT_FILE) as file:
            record.save(file)


def read_split_record(run: RunDirectory) -> SplitRecord | None:
    """Return the record of `run`, or None if it has none or the file is corrupt."""
    try:
        with (run.path / SPLIT_FILE).open("rb") as file:
            return SplitRecord.load(file)
    except (FileNotFoundError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
        return None


def find_containing_run(path: Path) -> RunDirectory | None:
    """Return the run at `path`, or the one that has the checkpoint file `path`, if there is one."""
    run = RunDirectory(path if path.is_dir() else path.absolute().parent.parent)
    return run if run.exists else None


def find_split_record(
    run: RunDirectory | None, data_config: RawConfig, info: DatasetInfo
) -> SplitRecord:
    """Return the record of a checkpoint with `data_config` and `info`, or the best fallback.

    `run` is the directory of the checkpoint, or None if the file has been moved out of it.
    """
    if run is None:
        return UNKNOWN_SPLIT_RECORD
    if record := read_split_record(run):
        return record
    file_digests = run.read_file_digests()
    if not file_digests or data_config["rules"] >= 3:
        return UNKNOWN_SPLIT_RECORD
    try:
        record, sample_count = _repeat_positional_split(file_digests, data_config, info)
    except UserError:  # the fraction is too large for the files, which have several pages each
        return UNKNOWN_SPLIT_RECORD
    # The counts differ if a file has several pages.
    return record if sample_count == info.sample_count else UNKNOWN_SPLIT_RECORD


def _repeat_positional_split(
    file_digests: dict[str, str], data_config: RawConfig, info: DatasetInfo
) -> tuple[SplitRecord, int]:
    """Return the record and the sample count of a run on files, whose data.rules is under 3."""
    record = SplitRecord(is_inferred=True)
    if info.modality not in (Modality.PAIRED_IMAGES, Modality.UNPAIRED_IMAGES):
        return _add_directory(record, file_digests, data_config, info)
    sample_counts = []
    add_domain = _add_pair_domain if info.modality is Modality.PAIRED_IMAGES else _add_directory
    for domain in DOMAINS:
        digests = {name: digest for name, digest in file_digests.items() if name[0] == domain}
        if digests:
            record, sample_count = add_domain(record, digests, data_config, info)
            sample_counts.append(sample_count)
    return record, max(sample_counts)


def _add_directory(
    record: SplitRecord, file_digests: dict[str, str], data_config: RawConfig, info: DatasetInfo
) -> tuple[SplitRecord, int]:
    """Return `record` with the split of `file_digests` added, and the training sample count."""
    ids = compute_page_ids((digest, 1) for digest in file_digests.values())
    class_names = infer_class_names([name.rpartition("/")[0] for name in file_digests]) or []
    # A class that the checkpoint does not have gets an index after those that it has.
    classes = dict.fromkeys([*info.classes, *class_names])
    class_indices = {name: index for index, name in enumerate(classes)}
    labels = np.array([class_indices[name] for name in class_names]) if class_names else None
    order = np.argsort(list(file_digests.values())) if data_config["rules"] == 2 else None
    train = SampleDataset(ids, "", labels, subset_indices=order)
    fraction = data_config["holdout"]
    if fraction and not isinstance(fraction, str):
        train, holdout = split_holdout(train, fraction)
        record = record.add_holdout_samples(ids[holdout.indices], fraction)
    train_labels = None if labels is None else labels[train.indices]
    return record.add_training_samples(ids[train.indices], train_labels), len(train)


def _add_pair_domain(
    record: SplitRecord, file_digests: dict[str, str], data_config: RawConfig, info: DatasetInfo
) -> tuple[SplitRecord, int]:
    """Return `record` with the split of one domain of pairs added, and the training pair count.

    `file_digests` must be in the order of the pairs.
    """
    ids = compute_page_ids((digest, 1) for digest in file_digests.values())
    fraction = data_config["holdout"]
    has_own_holdout = isinstance(fraction, str) or len(ids) == info.sample_count
    if not has_own_holdout:
        holdout_count = max(1, compute_holdout_count(len(ids), fraction))
        holdout_ids, ids = np.split(ids[shuffle_positions(len(ids))], [holdout_count])
        record = record.add_holdout_samples(holdout_ids, fraction or DEFAULT_HOLDOUT_FRACTION)
    return record.add_training_samples(ids), len(ids)
