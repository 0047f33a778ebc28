"""Parsing gan-train's arguments into a typed command, without executing it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from gan_cli.config.field_types import AUTO, Marker
from gan_cli.config.hydra_keys import is_sweep_setting
from gan_cli.config.keys import get_active_options, get_marked_keys
from gan_cli.config.overrides import Overrides, OverrideValues, parse_overrides
from gan_cli.config.raw_config import RawConfig
from gan_cli.config.registry import GROUPS
from gan_cli.launch.command_line import CommandLine, read_command_line
from gan_cli.launch.commands import Command, PrintCompletion, PrintConfig, PrintHydraInfo
from gan_cli.launch.flags import Flags, parse_flags
from gan_cli.launch.locations import (
    OutputLocation,
    ResumeSource,
    find_auto_resume_source,
    find_resume_source,
    resolve_run_output,
    resolve_sweep_output,
)
from gan_cli.runs.job import TrainJob
from gan_cli.utils.environment import is_under_torchrun
from gan_cli.utils.errors import UserError

if TYPE_CHECKING:
    from gan_cli.sweeps.job import SweepJob

SWEEP_ONLY_LAUNCH_KEYS = ("objective", "prune")


def parse_command(argv: Sequence[str], default_overrides: OverrideValues | None = None) -> Command:
    """Return the command that `argv` describes, or raise UserError if the arguments are invalid.

    This imports the requested plug-ins and reads config files, but writes and trains nothing. It
    imports torch only to read a checkpoint that resume= names.

    Args:
        argv: The arguments of gan-train, without the program name.
        default_overrides: Overrides that rank below those in `argv`. They do not apply to a launch
            that starts from a saved config, except for None. That value sets any launch's key to
            null, and is ignored for a key that does not exist, cannot be null, or is fixed by the
            run that resumes.
    """
    flags, override_args = parse_flags(argv)
    if flags.shell_completion:
        return PrintCompletion(override_args)
    command_line = read_command_line(flags, override_args)
    if flags.info:
        files = command_line.composer.files
        overrides = command_line.overrides
        group_args = files.format_group_overrides(overrides.get_first_job_values())
        return PrintHydraInfo(files, flags.info, group_args + overrides.hydra_args)

    source = find_resume_source(command_line)
    is_multirun = source.path is None and _is_multirun(command_line)
    if flags.cfg == "hydra" or (
        flags.cfg == "all" and _is_hydra_package_selected(flags) and not is_multirun
    ):
        return PrintConfig(hydra_config=_get_hydra_config(command_line), package=flags.package)
    return _parse_job(command_line, source, is_multirun, default_overrides or {})


def _parse_job(
    command_line: CommandLine,
    source: ResumeSource,
    is_multirun: bool,
    default_overrides: OverrideValues,
) -> Command:
    """Return the run or sweep to launch or, with --cfg, the command that prints its config."""
    _validate_launch_keys(command_line, is_sweep=is_multirun or source.is_sweep)
    hydra_config = None
    if is_multirun:
        hydra_config = _compose_hydra_config(command_line)
        command_line = _add_sweeper_params(command_line, hydra_config)
        output = resolve_sweep_output(command_line)
    else:
        output = resolve_run_output(command_line, source)
    if command_line.launch_values["resume"] == AUTO:
        source = find_auto_resume_source(output.directory)
    _validate_new_data(command_line.launch_values["new_data"], source)
    applicable_overrides = _select_default_overrides(command_line, source, default_overrides)
    command_line = _add_default_overrides(command_line, applicable_overrides)

    if source.is_sweep or (is_multirun and source.path is None):
        return _create_sweep_job(command_line, source, output, hydra_config)
    job = _create_train_job(command_line, source, output)
    if command_line.flags.cfg:
        return _create_print_config(command_line, job.raw_config)
    return job


def _is_multirun(command_line: CommandLine) -> bool:
    """Return whether --multirun or an experiment's hydra.mode requests a sweep."""
    if command_line.flags.run:
        return False
    if command_line.flags.multirun:
        return True
    config = command_line.composer.files.compose(command_line.overrides.get_first_job_values())
    return config.hydra.mode == RunMode.MULTIRUN


def _is_hydra_package_selected(flags: Flags) -> bool:
    return flags.package is not None and flags.package.startswith("hydra")


def _compose_hydra_config(command_line: CommandLine) -> DictConfig:
    """Return Hydra's own config, including the overrides of its launcher and sweeper."""
    overrides = command_line.overrides
    sweep_args = [arg for arg in overrides.hydra_args if is_sweep_setting(arg)]
    return command_line.composer.files.compose(overrides.get_first_job_values(), sweep_args).hydra


def _get_hydra_config(command_line: CommandLine) -> dict[str, Any]:
    """Return Hydra's own config as a dict, with `run` and `sweep` resolved under --resolve."""
    config: Any = OmegaConf.to_container(_compose_hydra_config(command_line), enum_to_str=True)
    if command_line.flags.resolve:
        for section in ("run", "sweep"):
            config[section] = command_line.resolve_value(section, config[section])
    return config


def _add_sweeper_params(command_line: CommandLine, hydra_config: DictConfig) -> CommandLine:
    """Return `command_line` with hydra.sweeper.params added. Explicit overrides take precedence."""
    params: Any = {}
    if hydra_config.sweeper.params:
        params = OmegaConf.to_container(hydra_config.sweeper.params)
    param_args = [f"{key}={value}" for key, value in params.items()]
    param_overrides = parse_overrides(param_args, command_line.composer.files.parser)
    explicit_overrides = command_line.overrides
    param_expressions = {
        key: expression
        for key, expression in param_overrides.sweep_expressions.items()
        if key not in explicit_overrides.values
    }
    merged_overrides = Overrides(
        values=param_overrides.values | explicit_overrides.values,
        sweep_expressions=param_expressions | explicit_overrides.sweep_expressions,
        hydra_args=explicit_overrides.hydra_args,
    )
    return replace(command_line, overrides=merged_overrides)


def _select_default_overrides(
    command_line: CommandLine, source: ResumeSource, default_overrides: OverrideValues
) -> OverrideValues:
    """Return those of `default_overrides` that apply to this launch; see `parse_command`."""
    saved_config = source.saved_config or command_line.composer.base_config
    selected_overrides = {}
    if source.path is None and saved_config is None:
        selected_overrides = {
            key: value for key, value in default_overrides.items() if value is not None
        }
    null_keys = [key for key, value in default_overrides.items() if value is None]
    if not null_keys:
        return selected_overrides
    values = selected_overrides | command_line.overrides.get_first_job_values()
    nullable_keys = _find_nullable_keys(command_line, source, values)
    return selected_overrides | {key: None for key in null_keys if key in nullable_keys}


def _find_nullable_keys(
    command_line: CommandLine, source: ResumeSource, values: OverrideValues
) -> set[str]:
    """Return the keys that a launch with the overrides `values` may set to null."""
    saved_config = source.saved_config or command_line.composer.base_config
    file_config = command_line.composer.files.compose_raw(values)
    explicit_sections = {group: file_config[group] for group in GROUPS if group in values}
    options = get_active_options((saved_config or file_config) | explicit_sections)
    nullable_keys = {key for key in options if options[key].is_nullable}
    nullable_keys.discard("experiment")
    if source.path is not None:
        nullable_keys -= {key for key in options if Marker.FIXED in options[key].markers}
    return nullable_keys


def _add_default_overrides(
    command_line: CommandLine, default_overrides: OverrideValues
) -> CommandLine:
    default_values = {key: [value] for key, value in default_overrides.items()}
    overrides = command_line.overrides
    merged_overrides = replace(overrides, values=default_values | overrides.values)
    return replace(command_line, overrides=merged_overrides)


def _validate_launch_keys(command_line: CommandLine, is_sweep: bool) -> None:
    """Raise UserError for an explicit key that conflicts with another or would have no effect.

    Only the arguments are checked, because a YAML file may configure both a run and a sweep.
    """
    hydra_keys = [arg.lstrip("+").partition("=")[0] for arg in command_line.overrides.hydra_args]
    if is_sweep and "hydra.run.dir" in hydra_keys:
        raise UserError("hydra.run.dir has no effect on a sweep. Use hydra.sweep.dir or out=.")
    for key in ("hydra.run.dir", "hydra.sweep.dir"):
        if key in hydra_keys and "out" in command_line.explicit_launch_keys:
            raise UserError(f"out and {key} both set the output directory. Remove one of them.")
    if is_sweep:
        return
    for key in [*hydra_keys, *command_line.explicit_launch_keys]:
        if is_sweep_setting(key) or key.startswith("hydra.sweep.") or key in SWEEP_ONLY_LAUNCH_KEYS:
            raise UserError(f"{key} has no effect on a single run. Add -m, or remove it.")


def _validate_new_data(new_data: object, source: ResumeSource) -> None:
    if not isinstance(new_data, bool):
        raise UserError(f"new_data={new_data} is not a Boolean. Use true or false.")
    if new_data and source.saved_config is None:
        raise UserError("new_data=true resumes a single run on different data. Add resume=RUN.")


def _create_sweep_job(
    command_line: CommandLine,
    source: ResumeSource,
    output: OutputLocation,
    hydra_config: DictConfig | None,
) -> "SweepJob":
    from gan_cli.sweeps.job import SweepJob

    if command_line.flags.cfg:
        raise UserError("--cfg job prints the config of a single run, but this is a sweep.")
    if is_under_torchrun():
        raise UserError("torchrun trains a single run. For a sweep, use hydra/launcher= instead.")
    return SweepJob(
        composer=command_line.composer,
        overrides=command_line.overrides,
        hydra_config=hydra_config,
        output_directory=output.directory,
        job_directory_pattern=output.job_directory_pattern,
        resume_path=source.path,
        objective=command_line.launch_values["objective"],
        prune=command_line.launch_values["prune"],
        callbacks=_resolve_callbacks(command_line, source),
    )


def _create_train_job(
    command_line: CommandLine, source: ResumeSource, output: OutputLocation
) -> TrainJob:
    callbacks = _resolve_callbacks(command_line, source)
    overrides = _get_single_run_overrides(command_line.overrides, source)
    if source.saved_config is None:
        raw_config = command_line.composer.compose_config(overrides)
    else:
        raw_config = command_line.composer.amend_config(source.saved_config, overrides)
    return TrainJob(
        raw_config,
        output_directory=output.directory,
        resume_path=source.path,
        allow_new_data=command_line.launch_values["new_data"],
        callbacks=callbacks,
    )


def _resolve_callbacks(command_line: CommandLine, source: ResumeSource) -> dict[str, Any]:
    callbacks = command_line.hydra_settings.callbacks
    return command_line.resolve_value("callbacks", callbacks, source.saved_config) or {}


def _get_single_run_overrides(overrides: Overrides, source: ResumeSource) -> OverrideValues:
    """Return the value of each override, or raise UserError if a key has several values."""
    if not overrides.sweep_expressions:
        return overrides.get_fixed_values()
    key, expression = next(iter(overrides.sweep_expressions.items()))
    if source.path is not None:
        raise UserError(
            f"{key}={expression}: a resumed run takes one value for each key. To start a sweep "
            "from its weights, use init=RUN."
        )
    cause = "this is a list of values"
    if key in get_marked_keys(Marker.PATH):
        cause = f"no such path exists, so {cause}"
    raise UserError(f"{key}={expression}: {cause}. Add -m for a sweep.")


def _create_print_config(command_line: CommandLine, job_config: RawConfig) -> PrintConfig:
    flags = command_line.flags
    includes_hydra = flags.cfg == "all" and not flags.package
    return PrintConfig(
        hydra_config=_get_hydra_config(command_line) if includes_hydra else None,
        job_config=job_config,
        resolve=flags.resolve,
        package=flags.package,
    )
