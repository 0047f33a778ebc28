"""Train/holdout splits of a dataset, for detecting overfitting."""

import dataclasses

import numpy as np
import torch

from gan_cli.data.content_split import create_excess_error, find_unseen_samples, select_holdout
from gan_cli.data.dataset import SampleDataset
from gan_cli.data.identity import get_sample_ids
from gan_cli.data.paired_dataset import PairedDataset
from gan_cli.data.split_record import EMPTY_SPLIT_RECORD, SplitRecord
from gan_cli.utils.errors import UserError
from gan_cli.utils.hashing import compute_fingerprint
from gan_cli.utils.seeds import create_rng

MAX_OVERLAP_FRACTION = 0.1  # of the files in a holdout directory that may also be training files


def is_split_by_content(rules: int, record: SplitRecord) -> bool:
    """Return whether content decides the holdout set, instead of a permutation of positions."""
    return rules >= 3 or not record.is_empty


def split_by_content[D: SampleDataset](
    dataset: D, fraction: float, record: SplitRecord, rules: int
) -> tuple[D, D]:
    """Split `dataset` into a training set and a holdout set, as `select_holdout` decides."""
    is_holdout = select_holdout([dataset], fraction, max(1, round(fraction * len(dataset))), record)
    holdout_ids = get_sample_ids([dataset])[0, is_holdout]
    suffix = f" {compute_fingerprint(np.sort(holdout_ids).data)}" if rules >= 3 else ""
    holdout = select_subset(dataset, np.flatnonzero(is_holdout), f"held out{suffix}")
    if len(holdout) == 0:
        return dataset, holdout
    return select_subset(dataset, np.flatnonzero(~is_holdout), f"training{suffix}"), holdout


def split_holdout[D: SampleDataset](dataset: D, fraction: float) -> tuple[D, D]:
    """Return (training set, holdout set) of `dataset`, split by position for data.rules under 3.

    The holdout set has `fraction` of the samples, and at least one. The training set has one of
    every class.
    """
    positions = shuffle_positions(len(dataset))
    if dataset.labels is None:
        labels = np.zeros(len(dataset))
    else:
        labels = dataset.labels[dataset.indices[positions]]
    _, first_of_each_class = np.unique(labels, return_index=True)
    candidates = np.delete(positions, first_of_each_class)
    holdout_count = max(1, round(fraction * len(dataset)))
    if holdout_count > len(candidates):
        raise create_excess_error(fraction, holdout_count, labels)
    holdout_positions = candidates[:holdout_count]
    train_positions = np.setdiff1d(positions, holdout_positions)
    return (
        select_subset(dataset, train_positions, "training"),
        select_subset(dataset, holdout_positions, "held out"),
    )


def split_pairs(pairs: PairedDataset, holdout_count: int) -> tuple[PairedDataset, PairedDataset]:
    """Split `pairs` into a training set and a holdout set of `holdout_count`, both shuffled."""
    if holdout_count >= len(pairs):
        raise UserError(
            f"data.holdout holds out {holdout_count:,} of {len(pairs):,} pairs, which leaves none "
            "to train on. Lower data.holdout."
        )
    positions = shuffle_positions(len(pairs))
    return (
        pairs.select_subset(positions[holdout_count:]),
        pairs.select_subset(positions[:holdout_count]),
    )


def shuffle_positions(count: int) -> np.ndarray:
    """Return a fixed permutation of range(`count`), so that all seeds share one split."""
    return torch.randperm(count, generator=create_rng(0, "holdout")).numpy()


def select_subset[D: SampleDataset](dataset: D, positions: np.ndarray, subset_name: str) -> D:
    """Return the samples at `positions`, in dataset order.

    `subset_name` is hashed into the fingerprint of the result.
    """
    description = f"{dataset.fingerprint} {subset_name} {len(positions)}"
    return dataclasses.replace(
        dataset,
        subset_indices=dataset.indices[np.sort(positions)],
        fingerprint=compute_fingerprint(description.encode()),
    )


def remove_duplicates[D: SampleDataset](
    holdout: D, train: SampleDataset, record: SplitRecord = EMPTY_SPLIT_RECORD
) -> D | None:
    """Return `holdout` without exact copies of `train` samples, or None if no sample remains.

    Such copies would hide overfitting, as would the samples that `record` lists as trained on.
    """
    is_duplicate = ~find_unseen_samples([holdout], [train], record)
    if not is_duplicate.any():
        return holdout
    if is_duplicate.all():
        return None
    return select_subset(holdout, np.flatnonzero(~is_duplicate), "unseen")


def check_holdout_overlap(holdout: SampleDataset, train: SampleDataset, holdout_path: str) -> None:
    """Raise UserError if over MAX_OVERLAP_FRACTION of the `holdout` files are also in `train`."""
    train_digests = set(train.file_digests.values())
    shared_names = [
        name for name, digest in holdout.file_digests.items() if digest in train_digests
    ]
    if len(shared_names) > MAX_OVERLAP_FRACTION * len(holdout.file_digests):
        raise UserError(
            f"data.holdout={holdout_path} has {len(shared_names)} images that are also in the "
            f"training set, such as {shared_names[0]}. Move it out of the training directory, or "
            "set data.holdout to a fraction, such as 0.1."
        )
