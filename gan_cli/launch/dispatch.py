"""Executing a parsed gan-train command: printing, training a single run, or running a sweep."""

import contextlib
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gan_cli.config.callbacks import HydraCallbacks
from gan_cli.config.overrides import OverrideValues
from gan_cli.config.plugins import import_plugins
from gan_cli.launch.commands import PrintCompletion, PrintConfig, PrintHydraInfo
from gan_cli.launch.parser import parse_command
from gan_cli.runs.directory import is_sweep_directory
from gan_cli.runs.job import SweepMember, TrainJob
from gan_cli.utils.environment import is_under_torchrun
from gan_cli.utils.user_objects import NO_USER_OBJECTS, UserObjects

if TYPE_CHECKING:
    from gan_cli.training.distributed import DistributedContext


def run_command_line(
    argv: Sequence[str],
    default_overrides: OverrideValues | None = None,
    user_objects: UserObjects = NO_USER_OBJECTS,
) -> Path | None:
    """Execute `argv`, and return the run or sweep directory, or None if it only printed text.

    `parse_command` describes `default_overrides`.
    """
    if is_under_torchrun():
        return _run_distributed(argv, default_overrides, user_objects)
    # Parsing comes first, so that invalid arguments are reported before torch's slow import.
    command = parse_command(argv, default_overrides)
    if isinstance(command, PrintConfig | PrintHydraInfo | PrintCompletion):
        from gan_cli.launch.printing import run_print_command

        run_print_command(command, user_objects)
        return None
    if isinstance(command, TrainJob):
        from gan_cli.training.distributed import DistributedContext

        return _run_train_job(command, user_objects, DistributedContext())
    from gan_cli.sweeps.runner import run_sweep

    return run_sweep(command, user_objects)


def _run_distributed(
    argv: Sequence[str], default_overrides: OverrideValues | None, user_objects: UserObjects
) -> Path | None:
    """Execute `argv` as one rank of a torchrun launch.

    Rank 0 parses the command for all ranks, because other nodes may not see the run directory.
    """
    from gan_cli.launch.printing import run_print_command
    from gan_cli.training.distributed import init_distributed

    def parse_train_job() -> TrainJob | None:
        command = parse_command(argv, default_overrides)
        if isinstance(command, PrintConfig | PrintHydraInfo | PrintCompletion):
            run_print_command(command, user_objects)
            return None
        assert isinstance(command, TrainJob)  # parse_command rejects a sweep under torchrun
        return command

    with init_distributed() as distributed:
        job = distributed.run_on_main(parse_train_job)
        if job is None:
            return None
        if not distributed.is_main_process:  # rank 0 has checked that the user requested these
            import_plugins(job.raw_config["plugins"])
        return _run_train_job(job, user_objects, distributed)


def _run_train_job(
    job: TrainJob, user_objects: UserObjects, distributed: "DistributedContext"
) -> Path:
    """Train `job`, and return its run directory. Only rank 0 calls Hydra's callbacks."""
    from gan_cli.training.run import run_training

    if not distributed.is_main_process:
        return run_training(job, user_objects, distributed)
    callbacks = HydraCallbacks(job.callbacks)
    with (
        _track_parent_sweep(job.resume_path) as sweep_member,
        callbacks.wrap_job(job.raw_config, is_single_run=True),
    ):
        job = replace(job, on_start=callbacks.notify_job_start, sweep_member=sweep_member)
        return run_training(job, user_objects, distributed)


def _track_parent_sweep(resume_path: Path | None) -> AbstractContextManager[SweepMember | None]:
    """Return a context that, on exit, updates the summary of the sweep around `resume_path`."""
    if resume_path is None or not any(map(is_sweep_directory, resume_path.parents)):
        return contextlib.nullcontext()
    from gan_cli.sweeps.summary import track_resumed_job

    run_path = resume_path if resume_path.is_dir() else resume_path.parent.parent
    return track_resumed_job(run_path)
