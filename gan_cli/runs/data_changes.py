"""Comparison of the dataset that a run was trained on with the one that it would resume on."""

from gan_cli.config.dataset_info import DatasetInfo
from gan_cli.utils.formatting import format_count, format_names


def describe_dataset_change(
    saved_info: DatasetInfo,
    current_info: DatasetInfo,
    *,
    saved_digests: dict[str, str],
    current_digests: dict[str, str],
    compare_labels: bool,
) -> str | None:
    """Return a clause that describes how the dataset has changed, or None if it is unchanged.

    Args:
        saved_info: The dataset as the checkpoint recorded it.
        current_info: The dataset that is loaded now.
        saved_digests: The digest of each file that the run last trained on, by file name.
        current_digests: The same for the loaded dataset. Either can be empty.
        compare_labels: Whether class membership matters, as it does for a conditional model.
    """
    has_label_change = compare_labels and not _has_equal_labels(saved_info, current_info)
    if saved_info.fingerprint == current_info.fingerprint and not has_label_change:
        return None
    if saved_digests and current_digests:
        changes = _classify_file_changes(saved_digests, current_digests, compare_labels)
        if changes:
            return "; ".join(
                f"{format_count(len(names), 'file')} {change_type} ({format_names(names)})"
                for change_type, names in changes.items()
            )
    if saved_info.sample_count != current_info.sample_count:
        return (
            f"the sample count changed from {saved_info.sample_count:,} to "
            f"{current_info.sample_count:,}"
        )
    return "some samples or their labels differ"


def _has_equal_labels(saved_info: DatasetInfo, current_info: DatasetInfo) -> bool:
    """Return whether the class fingerprints match or, if none were saved, the names and sizes."""
    if saved_info.class_fingerprints:
        return saved_info.class_fingerprints == current_info.class_fingerprints
    return (
        saved_info.classes == current_info.classes
        and saved_info.class_counts == current_info.class_counts
    )


def _classify_file_changes(
    saved_digests: dict[str, str], current_digests: dict[str, str], compare_labels: bool
) -> dict[str, list[str]]:
    """Return the names of the affected files for each type of change that occurred."""
    saved_name_by_digest = {digest: name for name, digest in saved_digests.items()}
    changes: dict[str, list[str]] = {"changed": [], "added": []}
    moves = []
    for name, digest in current_digests.items():
        if digest not in saved_name_by_digest:
            changes["changed" if name in saved_digests else "added"].append(name)
        elif saved_digests.get(name) != digest:
            moves.append(f"{saved_name_by_digest[digest]} to {name}")

    missing_names = [name for name in saved_digests if name not in current_digests]
    current_contents = set(current_digests.values())
    changes["removed"] = [
        name for name in missing_names if saved_digests[name] not in current_contents
    ]
    # A move matters only if it can change an image's class, or if it is in fact a duplicate.
    if compare_labels or not any(changes.values()):
        changes["moved or copied"] = moves
    if not any(changes.values()):  # only duplicates were removed
        changes["removed"] = missing_names
    return {change_type: names for change_type, names in changes.items() if names}
