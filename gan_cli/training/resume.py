"""Checks before a run resumes: whether it is already complete, and whether its data has changed."""

from pathlib import Path

from gan_cli.config.changes import diff_configs
from gan_cli.config.checks import validate_config
from gan_cli.config.dataset_info import DatasetInfo
from gan_cli.config.field_types import Marker
from gan_cli.config.keys import get_active_marked_keys, get_marked_keys
from gan_cli.config.raw_config import RawConfig, flatten_config, unflatten_config
from gan_cli.config.schema import DURATION_KEYS, STEP_LIMIT_KEYS
from gan_cli.data.factory import restore_data_module
from gan_cli.data.modules.base import DataModule
from gan_cli.runs.checkpoint import Checkpoint
from gan_cli.runs.data_changes import describe_dataset_change
from gan_cli.runs.directory import RunDirectory
from gan_cli.runs.split_history import find_split_record
from gan_cli.training.schedules import TrainingDuration
from gan_cli.training.start_point import StartPoint
from gan_cli.utils.errors import UserError
from gan_cli.utils.formatting import format_path, format_plugin_overrides
from gan_cli.utils.user_objects import (
    NO_USER_OBJECTS,
    UserObjects,
    format_train_command,
    get_required_object_names,
)


def is_run_complete(start: StartPoint) -> bool:
    """Return whether a job that starts at `start` has nothing to train and nothing to write.

    Raises:
        UserError: If the job's duration leaves no step for a request that needs one.
    """
    checkpoint = start.checkpoint
    if checkpoint is None or not _has_reached_duration(checkpoint, start.raw_config):
        return False
    if not _has_reached_duration(checkpoint, checkpoint.raw_config):
        minutes = checkpoint.get_training_state().seconds / 60
        raise UserError(
            f"The run is already at step {checkpoint.step}, after {minutes:.2g} minutes. "
            "steps=, epochs= and minutes= are totals for the run: use a larger value."
        )
    if start.allow_new_data:
        raise UserError(
            "new_data=true has no effect, because the run has reached its duration. Add a longer "
            f"one, such as steps={2 * checkpoint.step}."
        )
    if not start.in_place or start.source_run is None or start.is_from_best:
        return False  # the job still has to write a branch, or the missing step checkpoint
    # Any other status means that the process was killed between its last checkpoint and its result.
    return start.source_run.read_status() == "done"


def _has_reached_duration(checkpoint: Checkpoint, raw_config: RawConfig) -> bool:
    """Return whether `checkpoint` is at or past the duration that `raw_config` sets."""
    values = flatten_config(raw_config)
    limits = {key: values[key] for key in STEP_LIMIT_KEYS}
    config = validate_config(unflatten_config(flatten_config(checkpoint.raw_config) | limits))
    duration = TrainingDuration.from_config(config, checkpoint.dataset_info.sample_count)
    return duration.compute_progress(checkpoint.step, checkpoint.get_training_state().seconds) == 1


def load_resume_data(start: StartPoint, user_objects: UserObjects = NO_USER_OBJECTS) -> DataModule:
    """Load the data of `start` with the split and the class indices of its checkpoint."""
    assert start.checkpoint is not None
    data_config = validate_config(start.raw_config).data
    saved_info = start.checkpoint.dataset_info
    return restore_data_module(data_config, saved_info, start.split_record, user_objects)


def validate_finished_run_data(
    run: RunDirectory,
    raw_config: RawConfig,
    checkpoint: Checkpoint,
    user_objects: UserObjects = NO_USER_OBJECTS,
) -> None:
    """Raise UserError if the data of `raw_config` is not what the finished `run` was trained on.

    If the data config is unchanged, a built-in dataset or a deleted directory is not loaded.
    """
    flat_config = flatten_config(raw_config)
    source_keys = get_active_marked_keys(raw_config, Marker.DATA_SOURCE)
    source_paths = [Path(flat_config[key]) for key in source_keys if flat_config.get(key)]
    has_source_files = bool(source_paths) and all(path.exists() for path in source_paths)
    has_changed_config = raw_config["data"] != checkpoint.raw_config["data"]
    is_in_memory = "data" in get_required_object_names(raw_config)
    if not (has_changed_config or is_in_memory or has_source_files):
        return
    record = find_split_record(run, checkpoint.raw_config["data"], checkpoint.dataset_info)
    start = StartPoint(
        raw_config=raw_config, checkpoint=checkpoint, source_run=run, split_record=record
    )
    data_module = load_resume_data(start, user_objects)
    validate_resume_data(start, run.path, data_module, user_objects, is_finished=True)


def validate_resume_data(
    start: StartPoint,
    resume_path: Path,
    data_module: DataModule,
    user_objects: UserObjects = NO_USER_OBJECTS,
    *,
    is_finished: bool = False,
) -> None:
    """Raise UserError, with the fix, if `start.checkpoint` cannot resume on `data_module`.

    Args:
        start: A start point that has a checkpoint.
        resume_path: The value of `resume=`, for the suggested command.
        data_module: The loaded data, with its classes aligned to those of the checkpoint.
        user_objects: The objects of the current Python call, for the suggested command.
        is_finished: Whether the suggested command has to extend the run's duration.
    """
    checkpoint = start.checkpoint
    assert checkpoint is not None
    saved_info = checkpoint.dataset_info
    current_info = data_module.info
    is_conditional = bool(start.raw_config["model"].get("conditional"))
    display_path = format_path(resume_path)
    if is_conditional and len(saved_info.classes) != len(current_info.classes):
        fix = f"For another number of classes, start a new run with init={display_path}."
    elif saved_info.domains and _get_label_classes(saved_info) != _get_label_classes(current_info):
        raise UserError(
            "The label maps have other classes than those that the run was trained on. Restore "
            f"the original data, or start a new run with init={display_path}."
        )
    elif saved_info.sample_shape != current_info.sample_shape:
        fix = f"For another size or number of channels, start a new run with init={display_path}."
    elif start.allow_new_data:
        return
    else:
        overrides = _get_new_data_overrides(checkpoint, start.raw_config, is_finished)
        command = format_train_command(
            f"resume={display_path}", "new_data=true", *overrides, object_names=user_objects.names
        )
        fix = f"Restore the original data, or resume on this data in a new directory:\n{command}"
    change = describe_dataset_change(
        saved_info,
        current_info,
        saved_digests=start.source_run.read_file_digests() if start.source_run else {},
        current_digests=data_module.file_digests,
        compare_labels=is_conditional,
    )
    if change:
        raise UserError(f"This is not the data that the run was trained on: {change}.\n{fix}")


def _get_new_data_overrides(
    checkpoint: Checkpoint, raw_config: RawConfig, is_finished: bool
) -> list[str]:
    """Return the overrides that repeat the data source, paths and duration of `raw_config`."""
    changed_values = {
        key: new_value
        for key, (_, new_value) in diff_configs(checkpoint.raw_config, raw_config).items()
        if new_value
    }
    keys = ["data.name", *sorted(get_marked_keys(Marker.PATH))]
    if is_finished:
        changed_values["steps"] = 2 * checkpoint.step
        keys.append("steps")
    else:
        keys += DURATION_KEYS
    overrides = [
        f"{key.removesuffix('.name')}={changed_values[key]}"
        for key in keys
        if key in changed_values
    ]
    return overrides + format_plugin_overrides(raw_config["plugins"])


def _get_label_classes(info: DatasetInfo) -> dict[str, object]:
    """Return the class values of each domain of `info` that consists of label maps."""
    return {
        name: domain.class_values for name, domain in info.domains.items() if domain.class_values
    }
