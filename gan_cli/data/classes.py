"""Renumbering of class labels, so that they agree with another dataset or with a checkpoint."""

import collections
import dataclasses

import numpy as np

from gan_cli.config.dataset_info import DatasetInfo
from gan_cli.data.dataset import SampleDataset
from gan_cli.data.identity import get_sample_ids
from gan_cli.data.split_record import EMPTY_SPLIT_RECORD, SplitRecord


def match_train_classes[D: SampleDataset](holdout: D, train: SampleDataset) -> D:
    """Return `holdout` with the class indices of `train`, or unlabeled if it has other classes."""
    if holdout.labels is None or not set(holdout.classes) <= set(train.classes):
        return dataclasses.replace(holdout, labels=None, classes=[])
    train_class_indices = np.array([train.classes.index(name) for name in holdout.classes])
    return dataclasses.replace(
        holdout, labels=train_class_indices[holdout.labels], classes=train.classes
    )


def match_saved_classes[D: SampleDataset](
    dataset: D, saved_info: DatasetInfo, record: SplitRecord = EMPTY_SPLIT_RECORD
) -> D:
    """Return `dataset` with the class indices that a checkpoint was trained with.

    Classes are indexed in name order, so renaming a class can change the indices. `dataset` is
    returned unchanged if it has another number of classes than `saved_info`.
    """
    if dataset.labels is None or len(dataset.classes) != len(saved_info.classes):
        return dataset
    order = _find_class_order(dataset, saved_info, record)
    fingerprints = dataset.class_fingerprints
    return dataclasses.replace(
        dataset,
        labels=np.argsort(order)[dataset.labels],
        classes=[dataset.classes[index] for index in order],
        class_fingerprints=[fingerprints[index] for index in order] if fingerprints else [],
    )


def _find_class_order(
    dataset: SampleDataset, saved_info: DatasetInfo, record: SplitRecord
) -> list[int]:
    """Return the current index of each saved class.

    A class is recognized by its fingerprint, then by the samples that it has in `record`, and then
    by its name. The remaining classes take the remaining indices in order.
    """
    matches = []
    # The class fingerprints of an array hash positions, which identify samples only in that array.
    if dataset.file_digests or dataset.fingerprint == saved_info.fingerprint:
        matches += _match_keys(saved_info.class_fingerprints, dataset.class_fingerprints)
    matches += _match_samples(dataset, saved_info.classes, record)
    matches += _match_keys(saved_info.classes, dataset.classes)

    order: dict[int, int] = {}
    unmatched_indices = dict.fromkeys(range(len(dataset.classes)))
    for saved_index, index in matches:
        if saved_index not in order and index in unmatched_indices:
            order[saved_index] = index
            del unmatched_indices[index]
    remaining_indices = iter(unmatched_indices)
    return [
        order[saved_index] if saved_index in order else next(remaining_indices)
        for saved_index in range(len(saved_info.classes))
    ]


def _match_keys(saved_keys: list[str], current_keys: list[str]) -> list[tuple[int, int]]:
    """Return (saved index, current index) for each key that both lists have exactly once."""
    saved_counts = collections.Counter(saved_keys)
    current_counts = collections.Counter(current_keys)
    indices = {key: index for index, key in enumerate(current_keys)}
    return [
        (saved_index, indices[key])
        for saved_index, key in enumerate(saved_keys)
        if saved_counts[key] == current_counts[key] == 1
    ]


def _match_samples(
    dataset: SampleDataset, saved_classes: list[str], record: SplitRecord
) -> list[tuple[int, int]]:
    """Return (saved index, current index) of classes that share most of the smaller's samples.

    Those with equal names come first, and then those that share the most samples.
    """
    if dataset.labels is None or len(record.labels) == 0:
        return []
    saved_ids, saved_labels = _select_unambiguous_samples(record.labeled_ids, record.labels)
    ids, labels = _select_unambiguous_samples(
        get_sample_ids([dataset])[0], dataset.labels[dataset.indices]
    )
    _, saved_positions, positions = np.intersect1d(saved_ids, ids, return_indices=True)
    shared_counts = collections.Counter(
        zip(saved_labels[saved_positions].tolist(), labels[positions].tolist(), strict=True)
    )
    saved_sizes = np.bincount(saved_labels)
    sizes = np.bincount(labels)
    matches = [
        (saved_index, index)
        for (saved_index, index), shared_count in shared_counts.most_common()
        if saved_index < len(saved_classes)
        and 2 * shared_count > min(saved_sizes[saved_index], sizes[index])
    ]
    return sorted(matches, key=lambda match: saved_classes[match[0]] != dataset.classes[match[1]])


def _select_unambiguous_samples(
    ids: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct `ids` that occur in only one class, and their `labels`, each [count]."""
    unique_ids, first_positions, inverse = np.unique(ids, return_index=True, return_inverse=True)
    unique_labels = labels[first_positions]
    is_unambiguous = np.ones(len(unique_ids), bool)
    is_unambiguous[inverse[labels != unique_labels[inverse]]] = False
    return unique_ids[is_unambiguous], unique_labels[is_unambiguous]
