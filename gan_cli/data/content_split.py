"""The selection of holdout samples by their content, consistently with a run's earlier splits."""

import math
from collections.abc import Sequence

import numpy as np

from gan_cli.data.dataset import SampleDataset
from gan_cli.data.identity import compute_content_hashes, find_duplicate_groups, get_sample_ids
from gan_cli.data.split_record import SplitRecord
from gan_cli.utils.errors import UserError
from gan_cli.utils.log import logger


def select_holdout(
    domains: Sequence[SampleDataset], fraction: float, holdout_count: int, record: SplitRecord
) -> np.ndarray:
    """Return a bool mask, [sample_count], of about `holdout_count` positions to hold out.

    Duplicates are on the same side, and a sample in `record` stays on its side. Of the others,
    those with the lowest IDs are held out, except that each class keeps a training sample.

    Args:
        domains: The dataset, or the targets and the inputs of pairs.
        fraction: The fraction from which `holdout_count` was computed.
        holdout_count: The number of samples to hold out, which is at least 1.
        record: The earlier splits of the run.
    """
    ids = get_sample_ids(domains)
    groups = find_duplicate_groups(domains)
    is_trained = _expand_to_groups(np.isin(ids, record.trained_ids).any(0), groups)
    retained_ids = record.get_retained_holdout_ids(fraction)
    is_holdout = _expand_to_groups(np.isin(ids, retained_ids).any(0), groups) & ~is_trained
    is_new = ~(is_trained | is_holdout) & record.is_complete

    positions = np.argsort(ids[0], kind="stable")
    dataset = domains[0]
    labels = np.zeros_like(groups) if dataset.labels is None else dataset.labels[dataset.indices]
    is_reserved = _reserve_training_samples(positions[is_new[positions]], labels, is_trained)
    is_candidate = is_new & ~_expand_to_groups(is_reserved, groups)
    if is_new.all() and holdout_count > np.sum(~is_reserved):
        raise create_excess_error(fraction, holdout_count, labels)

    # Added samples give up only their own fraction, and not the shortfall of the earlier ones.
    max_new_count = math.ceil(holdout_count * is_new.sum() / len(groups))
    max_new_count += np.sum(is_new & np.isin(ids, record.holdout_ids).any(0))
    new_count = min(holdout_count - is_holdout.sum(), max_new_count)
    selected_groups = _select_groups(groups[positions[is_candidate[positions]]], new_count)
    is_holdout |= np.isin(groups, selected_groups)
    if is_holdout.all():
        raise UserError(
            "Every sample is one that the run has held out, which leaves none to train on. "
            "Lower data.holdout."
        )
    _warn_of_shortfall(int(is_holdout.sum()), holdout_count, fraction, record)
    return is_holdout


def _warn_of_shortfall(
    actual_count: int, requested_count: int, fraction: float, record: SplitRecord
) -> None:
    """Warn if under half of `requested_count` is held out, or if a raised `fraction` is not met."""
    is_raised = not record.is_empty and fraction > record.holdout_fraction
    if actual_count >= (requested_count if is_raised else requested_count / 2):
        return
    if record.is_empty:
        reason = "the others duplicate a training sample, or share an image with a training pair"
    else:
        reason = f"the model {'was' if record.is_complete else 'may have been'} trained on the rest"
    logger.warning(f"{actual_count:,} of {requested_count:,} samples are held out: {reason}.")


def _expand_to_groups(mask: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return `mask`, [count], set for all samples whose index in `groups`, [count], has one set."""
    return np.isin(groups, groups[mask])


def _reserve_training_samples(
    positions: np.ndarray, labels: np.ndarray, is_trained: np.ndarray
) -> np.ndarray:
    """Return a mask of the last of `positions` in each class that has no training sample yet."""
    reversed_positions = positions[::-1]
    class_indices, first_indices = np.unique(labels[reversed_positions], return_index=True)
    lacks_sample = ~np.isin(class_indices, labels[is_trained])
    is_reserved = np.zeros_like(is_trained)
    is_reserved[reversed_positions[first_indices[lacks_sample]]] = True
    return is_reserved


def _select_groups(candidate_groups: np.ndarray, sample_count: int) -> list[int]:
    """Return the first groups that fit in `sample_count` samples, or else the smallest group.

    `candidate_groups` has the group of each candidate sample, in order of preference.
    """
    if sample_count <= 0 or len(candidate_groups) == 0:
        return []
    groups, first_indices, sizes = np.unique(
        candidate_groups, return_index=True, return_counts=True
    )
    order = np.argsort(first_indices)
    selected_groups = []
    for group, size in zip(groups[order].tolist(), sizes[order].tolist(), strict=True):
        if size <= sample_count:
            selected_groups.append(group)
            sample_count -= size
    return selected_groups or [groups[order][sizes[order].argmin()]]


def create_excess_error(fraction: float, holdout_count: int, labels: np.ndarray) -> UserError:
    """Return the error for a `holdout_count` that leaves a class without a training sample."""
    class_count = len(np.unique(labels))
    subject = f"each of the {class_count} classes" if class_count > 1 else "the run"
    return UserError(
        f"data.holdout={fraction:g} holds out {holdout_count:,} of {len(labels):,} samples, but "
        f"{subject} needs one training sample. Lower data.holdout, or set it to 0."
    )


def find_unseen_samples(
    holdout: Sequence[SampleDataset], train: Sequence[SampleDataset], record: SplitRecord
) -> np.ndarray:
    """Return a mask, [count], of `holdout` samples in neither `train` nor `record.trained_ids`."""
    is_duplicate = np.isin(compute_content_hashes(holdout), compute_content_hashes(train))
    is_trained = np.isin(get_sample_ids(holdout), record.trained_ids)
    return ~(is_duplicate | is_trained).any(0)
