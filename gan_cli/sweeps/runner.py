"""Starting or resuming a sweep. Jobs are saved in a plan first, so a resume can finish them."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from omegaconf import DictConfig

from gan_cli.config.callbacks import HydraCallbacks
from gan_cli.config.hydra_keys import is_sweep_setting
from gan_cli.metrics.descriptions import METRIC_DESCRIPTIONS, get_metric_description
from gan_cli.metrics.objective import Objective
from gan_cli.runs.locking import acquire_output_directory, lock_directory, validate_output_directory
from gan_cli.sweeps.directory import JobRecord, SweepDirectory
from gan_cli.sweeps.job import SweepJob
from gan_cli.sweeps.launcher import SweepLauncher, filter_safe_launcher_args, save_launcher_config
from gan_cli.sweeps.objective import validate_finished_jobs
from gan_cli.sweeps.plan import SweepPlan
from gan_cli.sweeps.planning import plan_grid
from gan_cli.sweeps.ranking import find_varying_keys, format_job_label, format_ranking_table
from gan_cli.sweeps.resume import amend_jobs, check_axes_unchanged
from gan_cli.sweeps.search import run_search
from gan_cli.sweeps.search_state import (
    amend_search_state,
    create_search_state,
    filter_safe_sweeper_args,
)
from gan_cli.sweeps.summary import FINISHED_STATUSES, get_continue_args, refresh_summary
from gan_cli.utils.errors import Interrupted, TrainingError, UserError, suggest_names
from gan_cli.utils.formatting import format_command, format_path
from gan_cli.utils.log import logger
from gan_cli.utils.user_objects import NO_USER_OBJECTS, UserObjects


def run_sweep(job: SweepJob, user_objects: UserObjects = NO_USER_OBJECTS) -> Path:
    """Start or resume the sweep that `job` describes, and return its directory.

    Raises:
        UserError: The overrides are invalid, or no job of a new sweep could start.
        TrainingError: At least one job did not finish.
        Interrupted: A signal stopped the sweep.
    """
    callbacks = HydraCallbacks(job.callbacks)
    if job.resume_path is None:
        return _start_sweep(job, callbacks, user_objects)
    _resume_sweep(job, SweepDirectory(job.resume_path), callbacks, user_objects)
    return job.resume_path


def _start_sweep(job: SweepJob, callbacks: HydraCallbacks, user_objects: UserObjects) -> Path:
    hydra_config = job.hydra_config
    assert hydra_config is not None
    if job.output_directory:
        validate_output_directory(job.output_directory, user_objects)
    plan = SweepPlan()
    save_launcher_config(plan, job.composer, hydra_config)
    if hydra_config.runtime.choices["hydra/sweeper"] == "basic":
        plan.jobs = plan_grid(job.composer, job.overrides, job.job_directory_pattern)
    else:
        plan.search = create_search_state(job, hydra_config)
    _apply_sweep_options(plan, job, hydra_config)

    with acquire_output_directory(job.output_directory, "sweep", user_objects) as path:
        sweep = SweepDirectory(path)
        sweep.write_plan(plan)
        first_config = plan.jobs[0].raw_config if plan.jobs else {}
        with callbacks.wrap_sweep(first_config, path), _report_outcome(sweep, is_new=True):
            launcher = SweepLauncher(sweep, job, hydra_config, callbacks, user_objects)
            if plan.search:
                run_search(plan, job.composer, launcher)
            else:
                launcher.launch_jobs(list(range(len(plan.jobs))))
    return path


def _resume_sweep(
    job: SweepJob, sweep: SweepDirectory, callbacks: HydraCallbacks, user_objects: UserObjects
) -> None:
    if job.output_directory and job.output_directory.resolve() != sweep.path.resolve():
        raise UserError("A sweep resumes in its own directory. Remove out=, or copy the directory.")
    overrides = job.overrides.get_fixed_values()
    with lock_directory(sweep.path):
        plan = sweep.read_plan()
        check_axes_unchanged(job.overrides, plan)
        unfinished_indices = amend_jobs(
            plan, overrides, composer=job.composer, sweep=sweep, user_objects=user_objects
        )
        will_launch = bool(unfinished_indices) or plan.search is not None
        hydra_config = _restore_hydra_config(plan, job, will_launch)
        if plan.search:
            amend_search_state(plan.search, job, hydra_config)
        _apply_sweep_options(plan, job, hydra_config)
        if job.objective and not unfinished_indices:
            validate_finished_jobs(sweep.read_jobs(), Objective(plan.objective))
        if plan.had_callbacks and not job.callbacks:
            logger.warning("This sweep had hydra.callbacks. They run only if you pass them again.")
        sweep.write_plan(plan)

        job_count = len(plan.jobs)
        logger.info(f"{job_count - len(unfinished_indices)} of {job_count} jobs are done.")
        first_config = plan.jobs[0].raw_config if plan.jobs else {}
        with callbacks.wrap_sweep(first_config, sweep.path), _report_outcome(sweep, is_new=False):
            launcher = SweepLauncher(sweep, job, hydra_config, callbacks, user_objects)
            launcher.launch_jobs(unfinished_indices)
            if plan.search:
                run_search(plan, job.composer, launcher)


def _restore_hydra_config(plan: SweepPlan, job: SweepJob, will_launch: bool) -> DictConfig:
    """Return Hydra's config for a resume, and store its launcher settings in `plan`.

    The overrides of `job` take precedence over the saved launcher and sweeper settings. If
    `will_launch`, they must repeat each launcher key that was unsafe to save.
    """
    hydra_args = job.overrides.hydra_args
    saved_args = []
    missing_keys = []
    if not any(arg.startswith("hydra/launcher=") for arg in hydra_args):
        saved_args = filter_safe_launcher_args(plan.launcher_args)
        missing_keys = _find_missing_keys(plan.unsaved_launcher_keys, hydra_args)
    if plan.search:
        saved_args += filter_safe_sweeper_args(plan.search.sweeper_args)
    explicit_args = [arg for arg in hydra_args if is_sweep_setting(arg)]
    hydra_config = job.composer.files.load(None, saved_args + explicit_args).hydra
    if missing_keys and will_launch:
        raise UserError(
            f"This sweep was launched with {' and '.join(missing_keys)}, which can execute code "
            "and is therefore not saved. Pass it again, or select a launcher with hydra/launcher=."
        )
    save_launcher_config(plan, job.composer, hydra_config)
    plan.unsaved_launcher_keys = sorted({*plan.unsaved_launcher_keys, *missing_keys})
    return hydra_config


def _find_missing_keys(required_keys: list[str], args: list[str]) -> list[str]:
    """Return the `required_keys` for which `args` set neither the key nor one of its subkeys."""
    explicit_keys = {arg.lstrip("+").partition("=")[0] for arg in args}
    return [
        required_key
        for required_key in required_keys
        if not any(key.startswith(required_key) for key in explicit_keys)
    ]


def _apply_sweep_options(plan: SweepPlan, job: SweepJob, hydra_config: DictConfig) -> None:
    """Validate the objective, pruning and callback options of `job`, and store them in `plan`."""
    plan.had_callbacks |= bool(job.callbacks)
    objective = Objective(str(job.objective or plan.objective))
    # A plug-in may log a metric of any name, which the jobs check in their first steps.
    is_builtin = get_metric_description(objective.name).title != objective.name
    if job.objective and not job.plugins and not is_builtin:
        suggestion = suggest_names(objective.name, METRIC_DESCRIPTIONS)
        raise UserError(f"objective={job.objective}: no run logs {objective.name}. {suggestion}")
    if plan.search:
        objective = _apply_sweeper_direction(objective, hydra_config)
        if plan.search.trial_costs and objective.spec != plan.objective:
            raise UserError(
                f"objective cannot change from {plan.objective} to {objective.spec} after a search "
                "has started. Start a new search."
            )
    plan.objective = objective.spec
    if job.prune is not None:
        if plan.search is None or not isinstance(job.prune, bool):
            raise UserError("prune must be true or false, and requires hydra/sweeper=optuna.")
        plan.search.prune = job.prune


def _apply_sweeper_direction(objective: Objective, hydra_config: DictConfig) -> Objective:
    """Return `objective`, with a minus sign if hydra.sweeper.direction is maximize."""
    # A multi-objective search has a list of directions, which has no name.
    direction = getattr(hydra_config.sweeper.direction, "name", None)
    if direction == "minimize":
        return objective
    if direction is None or objective.name == "score":
        raise UserError(
            "A search has one objective, and lower scores are better. To maximize another metric, "
            "prefix its name with a minus sign, as in objective=-modes."
        )
    return Objective(f"-{objective.name}")


@contextlib.contextmanager
def _report_outcome(sweep: SweepDirectory, is_new: bool) -> Iterator[None]:
    """Log the ranking when the block finishes or is interrupted, and raise if jobs are unfinished.

    A new sweep in which no job could start is deleted, and the first job's error is raised.
    """
    logger.info(f"Sweep    {format_path(sweep.path)}")
    try:
        yield
    except Interrupted:
        _log_outcome(sweep, sweep.read_jobs(), was_interrupted=True)
        raise
    jobs = sweep.read_jobs()
    if is_new and not any(job.run.path.exists() for job in jobs):
        sweep.delete_files()
        raise UserError(jobs[0].result.get("error", "No job could start."))
    _log_outcome(sweep, jobs, was_interrupted=False)
    unfinished_count = sum(job.status not in FINISHED_STATUSES for job in jobs)
    if unfinished_count:
        raise TrainingError(f"{unfinished_count} of {len(jobs)} jobs did not finish.")
    validate_finished_jobs(jobs, Objective(sweep.read_plan().objective))


def _log_outcome(sweep: SweepDirectory, jobs: list[JobRecord], was_interrupted: bool) -> None:
    """Write the final report, and log the ranking, the failures and the command to continue."""
    refresh_summary(sweep, force_report=True)
    logger.info(f"\n{format_ranking_table(jobs)}\n")
    label_keys = find_varying_keys(jobs)
    for job in jobs:
        if job.status == "failed":
            label = format_job_label(job, label_keys)
            logger.error(f"Job {job.index} ({label}): {job.result.get('error')}")
    if was_interrupted:
        logger.info("The sweep was interrupted. Its jobs are saved.")
    logger.info(f"Report   {format_path(sweep.report_path)}")
    continue_args = get_continue_args(sweep.read_plan(), jobs)
    if continue_args is not None:
        command = format_command("gan-train", f"resume={format_path(sweep.path)}", *continue_args)
        logger.info(f"Continue {command}")
