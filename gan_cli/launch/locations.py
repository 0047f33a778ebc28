"""Resolving resume= and out= to the path that a launch continues from and the one it writes to."""

from dataclasses import dataclass
from pathlib import Path

from gan_cli.config.field_types import AUTO
from gan_cli.config.raw_config import RawConfig
from gan_cli.launch.command_line import CommandLine
from gan_cli.runs.directory import RunDirectory, find_latest_directory, is_sweep_directory
from gan_cli.utils.errors import UserError
from gan_cli.utils.files import to_absolute_path
from gan_cli.utils.formatting import format_path
from gan_cli.utils.log import logger


@dataclass(frozen=True)
class ResumeSource:
    """The run, checkpoint or sweep that a launch continues. Both fields are None for a new one."""

    path: Path | None = None
    saved_config: RawConfig | None = None  # None for a sweep

    @property
    def is_sweep(self) -> bool:
        return self.path is not None and self.saved_config is None


@dataclass(frozen=True)
class OutputLocation:
    """The directory that a launch writes to, and the pattern of a new sweep's job directories."""

    directory: Path | None  # None means the resumed directory, or else a new one in ./outputs
    job_directory_pattern: str | None = None


def find_resume_source(command_line: CommandLine) -> ResumeSource:
    """Return the source that resume= names, or an empty one if resume= is null or auto."""
    resume = command_line.resolve_value("resume", command_line.launch_values["resume"])
    if resume in (None, AUTO):
        return ResumeSource()
    if resume == "latest":
        path = find_latest_directory()
        logger.info(f"resume=latest selects {format_path(path)}")
        return _read_resume_source(path)
    path = to_absolute_path(str(resume))
    if not path.exists():
        raise UserError(f"resume={resume} does not exist.")
    if not (path.is_file() or _is_run_or_sweep(path)):
        raise UserError(
            f"resume={resume} is not a run directory, a checkpoint or a sweep directory."
        )
    return _read_resume_source(path)


def find_auto_resume_source(output_directory: Path | None) -> ResumeSource:
    """Return the source for resume=auto: the run or sweep in `output_directory`, if any."""
    if output_directory is None:
        raise UserError("resume=auto requires out=DIR, the run directory to create or resume.")
    if _is_run_or_sweep(output_directory):
        return _read_resume_source(output_directory)
    return ResumeSource()


def _is_run_or_sweep(path: Path) -> bool:
    return RunDirectory(path).exists or is_sweep_directory(path)


def _read_resume_source(path: Path) -> ResumeSource:
    if is_sweep_directory(path):
        return ResumeSource(path)
    if path.is_dir():
        return ResumeSource(path, RunDirectory(path).read_config())
    from gan_cli.runs.checkpoint_manager import load_resumable_checkpoint

    return ResumeSource(path, load_resumable_checkpoint(path).raw_config)


def resolve_run_output(command_line: CommandLine, source: ResumeSource) -> OutputLocation:
    """Return the output location of any launch other than a new sweep."""
    pattern = command_line.launch_values["out"]
    if not pattern and source.path is None:
        pattern = command_line.hydra_settings.run_directory
    directory = command_line.resolve_value("out", pattern, source.saved_config)
    return OutputLocation(_to_optional_path(directory))


def resolve_sweep_output(command_line: CommandLine) -> OutputLocation:
    """Return the output location of a new sweep, from out= or hydra.sweep.dir."""
    from gan_cli.sweeps.paths import split_output_pattern

    hydra_settings = command_line.hydra_settings
    directory, job_directory_pattern = split_output_pattern(
        command_line.composer,
        command_line.overrides,
        output_pattern=command_line.launch_values["out"] or hydra_settings.sweep_directory,
        subdirectory_pattern=hydra_settings.job_subdirectory,
    )
    return OutputLocation(_to_optional_path(directory), job_directory_pattern)


def _to_optional_path(value: object) -> Path | None:
    return to_absolute_path(str(value)) if value else None
