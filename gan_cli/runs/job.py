"""The description of one training job. This module does not import torch."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from gan_cli.config.raw_config import RawConfig
from gan_cli.metrics.objective import Pruning


@dataclass(frozen=True)
class SweepMember:
    """The sweep that a run belongs to, and the run's index and label in it."""

    sweep_directory: Path
    job_index: int
    label: str  # the overrides that distinguish this job from the others


@dataclass(frozen=True)
class TrainJob:
    """A request to start or resume one run.

    Attributes:
        raw_config: The composed config, which may still contain `auto` values.
        output_directory: The value of `out=`. If it is None, a resumed run continues in its own
            directory where possible, and any other run gets a new directory under ./outputs.
        resume_path: The run directory or checkpoint file to resume from.
        allow_new_data: Whether the run may resume on a different dataset (`new_data=true`).
        hide_commands: Whether to omit the suggested commands, which a sweep or outer run prints.
        outer_run_path: The run whose first stage this job is, if any. They share one holdout set.
        worker_index: The index of this job among those that run in parallel on this machine.
        worker_count: The number of jobs that run in parallel on this machine.
        get_stop_signal: Returns the number of a signal that another process received, or 0.
        on_start: Called with the resolved config, the run directory and the job index, before
            the first step.
        sweep_member: The job's sweep, if it has one.
        pruning: The thresholds at which a hyperparameter search stops this trial early.
        required_metric: The name of a metric without which the job fails in its first steps.
        callbacks: The resolved `hydra.callbacks` section, which the launcher instantiates.
    """

    raw_config: RawConfig
    _: KW_ONLY
    output_directory: Path | None = None
    resume_path: Path | None = None
    allow_new_data: bool = False
    hide_commands: bool = False
    outer_run_path: Path | None = None
    worker_index: int = 0
    worker_count: int = 1
    get_stop_signal: Callable[[], int] | None = None
    on_start: Callable[[RawConfig, Path, int], None] | None = None
    sweep_member: SweepMember | None = None
    pruning: Pruning | None = None
    required_metric: str | None = None
    callbacks: dict[str, Any] = field(default_factory=dict)
