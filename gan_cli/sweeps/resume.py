"""Applying the overrides of a resume to a saved sweep plan."""

import contextlib
import functools
from typing import TYPE_CHECKING

from gan_cli.config.changes import check_resume_compatibility, diff_configs, inherit_auto_values
from gan_cli.config.compose import Composer
from gan_cli.config.field_types import Marker
from gan_cli.config.keys import get_active_marked_keys
from gan_cli.config.overrides import Overrides, OverrideValues
from gan_cli.config.raw_config import InvalidConfigFileError, RawConfig, flatten_config
from gan_cli.config.schema import DURATION_KEYS, NETWORK_LR_KEYS
from gan_cli.runs.directory import RunDirectory, get_quarantine_path
from gan_cli.runs.locking import lock_directory
from gan_cli.runs.redaction import restore_paths
from gan_cli.sweeps.directory import SweepDirectory, find_changed_overrides
from gan_cli.sweeps.plan import PlannedJob, SearchState, SweepPlan
from gan_cli.sweeps.planning import JobPlanner
from gan_cli.utils.errors import UserError
from gan_cli.utils.files import copy_file
from gan_cli.utils.formatting import format_path
from gan_cli.utils.log import logger
from gan_cli.utils.user_objects import UserObjects

if TYPE_CHECKING:
    from gan_cli.runs.checkpoint import Checkpoint


def check_axes_unchanged(overrides: Overrides, plan: SweepPlan) -> None:
    """Raise UserError if `overrides` would add, remove or alter an axis of the sweep.

    Repeating the original command line, as with resume=auto, is allowed.
    """
    for key, values in overrides.values.items():
        if plan.search and _matches_search(overrides, key, plan.search):
            continue
        planned_values = {repr(job.overrides[key]) for job in plan.jobs if key in job.overrides}
        is_axis = key in overrides.sweep_expressions or len(planned_values) > 1
        if is_axis and planned_values != set(map(repr, values)):
            raise UserError(
                f"The jobs of a sweep cannot change when it is resumed, but these values of {key} "
                "would change them. Start a new sweep, or resume a single job's directory."
            )


def _matches_search(overrides: Overrides, key: str, search: SearchState) -> bool:
    """Return whether the override of `key` leaves the search space and its seeds unchanged."""
    if key == "seed" and overrides.values[key] == search.seeds:
        return True
    return overrides.sweep_expressions.get(key) == search.search_space.get(key)


def amend_jobs(
    plan: SweepPlan,
    overrides: OverrideValues,
    *,
    composer: Composer,
    sweep: SweepDirectory,
    user_objects: UserObjects,
) -> list[int]:
    """Apply `overrides` to every job of `plan` in place, and return the unfinished jobs' indices.

    This raises UserError if an override is incompatible with a job's checkpoint, or if the data of
    a finished job has changed.
    """
    amender = _JobAmender(composer, plan, overrides)
    validated_data_configs = []
    unfinished_indices = []
    for job_index, job in enumerate(plan.jobs):
        run = sweep.get_run(job_index, job)
        amender.amend_job(job, _read_or_restore_config(run, job, job_index))
        status = run.read_status()
        if status == "pruned":
            continue
        if job.superseded_config or status != "done":
            unfinished_indices.append(job_index)
        elif job.raw_config["data"] not in validated_data_configs:
            validated_data_configs.append(job.raw_config["data"])
            _check_data_unchanged(run, job.raw_config, user_objects)
    amender.planner.check_overrides_applied()
    for job_index in set(range(len(plan.jobs))) - set(unfinished_indices):
        sweep.get_error_path(job_index).unlink(missing_ok=True)
    return unfinished_indices


def _read_or_restore_config(run: RunDirectory, job: PlannedJob, job_index: int) -> RawConfig | None:
    """Return the saved config of `job`, or None if it has not started.

    An invalid config.yaml is restored from the last checkpoint or, without one, from the plan.
    """
    if not run.exists:
        return None
    with contextlib.suppress(InvalidConfigFileError):
        return run.read_config()
    with lock_directory(run.path):
        checkpoint = _try_load_last_checkpoint(run)
        raw_config = checkpoint.raw_config if checkpoint else job.raw_config
        if checkpoint and checkpoint.is_redacted:
            raw_config = restore_paths(raw_config, job.raw_config)
        # A rename would leave a directory that is not a run, if the process were killed next.
        quarantine_path = get_quarantine_path(run.config_path)
        copy_file(run.config_path, quarantine_path)
        run.write_config(raw_config)
    logger.warning(
        f"Job {job_index}: {format_path(run.config_path)} was truncated or invalid, and is "
        f"restored from {'its last checkpoint' if checkpoint else 'the plan'}. The old content is "
        f"in {quarantine_path.name}."
    )
    return raw_config


def _try_load_last_checkpoint(run: RunDirectory) -> "Checkpoint | None":
    """Return the last checkpoint of `run`, or None if it has no intact one."""
    from gan_cli.runs.checkpoint import CorruptCheckpointError
    from gan_cli.runs.checkpoint_manager import CheckpointManager

    try:
        return CheckpointManager(run).load_last()
    except CorruptCheckpointError:
        return None


class _JobAmender:
    """Applies the same overrides to each job of a plan."""

    def __init__(self, composer: Composer, plan: SweepPlan, overrides: OverrideValues) -> None:
        self.composer = composer
        self.overrides = overrides
        self.planner = JobPlanner()
        # Overriding a duration or optim.lr resets these keys, which must not remove an axis.
        self.protected_keys = {
            key
            for key in (*DURATION_KEYS, *NETWORK_LR_KEYS)
            if len({repr(job.overrides.get(key)) for job in plan.jobs}) > 1
        }

    def amend_job(self, job: PlannedJob, saved_config: RawConfig | None) -> None:
        """Update `job` in place. `saved_config` is its config.yaml, if it has started."""
        # The plan takes precedence until the job applies its changes or is resumed on its own.
        base_config = job.raw_config
        if saved_config is not None and saved_config != job.superseded_config:
            base_config = saved_config
            # Planned values that the job never applied are discarded.
            job.overrides |= find_changed_overrides(job, saved_config)

        base_values = flatten_config(base_config)
        axis_values = {key: base_values[key] for key in self.protected_keys & job.overrides.keys()}
        amend_config = functools.partial(self.composer.amend_config, base_config)
        amended_job = self.planner.plan_job(amend_config, axis_values | self.overrides)

        job.raw_config = amended_job.raw_config
        job.superseded_config = None
        if saved_config is not None:
            job.raw_config = inherit_auto_values(job.raw_config, saved_config)
            check_resume_compatibility(saved_config, job.raw_config)
            if diff_configs(saved_config, job.raw_config):
                job.superseded_config = saved_config
        job.overrides = _drop_reset_overrides(job)
        for key, value in amended_job.overrides.items():
            if key in self.overrides:
                job.overrides[key] = value


def _drop_reset_overrides(job: PlannedJob) -> OverrideValues:
    """Return the overrides of `job` without those that a newer override has reset to None."""
    reset_keys = {key for key, value in flatten_config(job.raw_config).items() if value is None}
    return {
        key: value for key, value in job.overrides.items() if key not in reset_keys or value is None
    }


def _check_data_unchanged(
    run: RunDirectory, raw_config: RawConfig, user_objects: UserObjects
) -> None:
    """Raise UserError if the data files of the finished `run` have changed since training."""
    if not get_active_marked_keys(raw_config, Marker.DATA_SOURCE):
        return
    from gan_cli.training.resume import validate_finished_run_data

    checkpoint = _try_load_last_checkpoint(run)
    if checkpoint is not None:
        validate_finished_run_data(run, raw_config, checkpoint, user_objects)
